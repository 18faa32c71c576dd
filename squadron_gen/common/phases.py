"""Name the phases that a pipeline gives by number."""

from enum import IntEnum


class Phase(IntEnum):
    """A phase of Squadron's lifecycle, by its name: `Phase.SLICE_DESIGN` is phase 4.

    The numbers are stored data: fingerprints and commit messages hold them.
    """

    CONCEPT = 0
    INITIATIVE_PLAN = 1
    ARCHITECTURE = 2
    SLICE_PLAN = 3
    SLICE_DESIGN = 4
    TASK_BREAKDOWN = 5
    IMPLEMENTATION = 6
    INTEGRATION = 7
