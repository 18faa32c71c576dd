"""`python -m squadron_gen` is the `squadron` command."""

from squadron_gen.cli import main

main()
