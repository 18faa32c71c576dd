"""The sizes past which input is refused."""

MIB = 1024 * 1024

FILE_BYTES = 5 * MIB
EXPANDED_CHARACTERS = 50 * MIB
STEPS = 10_000
NODES = 1_000_000
STEP_DEPTH = 20
# Twenty levels of steps take up to five levels of YAML each; the rest is for data.
VALUE_DEPTH = 150
OUTPUT_BYTES = 50 * MIB
