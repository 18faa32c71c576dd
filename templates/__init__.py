"""One Jinja template for each construct, laid out as the Python that it becomes.

`compiler/emit/views.py` lists what each is given. A call stands on one line, and black
wraps whatever is too long. `arguments(...)` puts commas between its items: it writes a
map as keywords, and leaves out what is empty.
"""
