"""One Jinja template for each construct, laid out as the Python that it becomes.

`compiler/emit/views.py` lists what each is given. A line that ends in "(" or "," is
joined to the next, and black then wraps whatever is too long.
"""
