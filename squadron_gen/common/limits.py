"""The sizes past which input is refused. The reference lists those with a comment."""

MIB = 1024 * 1024

# The size of a pipeline file, or of a prompt's file.
FILE_BYTES = 5 * MIB
# The size of a file's text, with its aliases expanded.
EXPANDED_CHARACTERS = 50 * MIB
# The number of steps, with aliases and sub-pipelines expanded.
STEPS = 10_000
# The depth to which steps are nested.
STEP_DEPTH = 20
# The number of YAML values, with aliases expanded.
NODES = 1_000_000
# The depth to which YAML values are nested. Each level of steps takes up to five, and the
# rest is for data.
VALUE_DEPTH = 150
# The number of characters in a condition.
CONDITION_CHARACTERS = 5_000
# The depth to which a condition is nested.
CONDITION_DEPTH = 30
# The size of one step's output.
OUTPUT_BYTES = 50 * MIB
# The number of characters that reach the log, from the start of each stream of a step.
LOGGED_CHARACTERS = 1_000_000
