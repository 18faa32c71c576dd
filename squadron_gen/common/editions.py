"""Number the sets of defaults that releases have had. Runs and modules store theirs."""

# What a run or a module has if it names none.
FIRST_EDITION = 1
# Goes up when the same pipeline comes to mean something else, or is no longer valid.
EDITION = 2
