"""Rank the attempts at one job, for a `loop` with `best` and for a `fan_out`."""

from collections.abc import Mapping
from typing import Literal

Prefer = Literal["highest", "lowest", "first"]


def rank(scores: Mapping[int, float], prefer: Prefer) -> list[int]:
    """The positions of the attempts that can win, best first. A tie goes to the earlier."""
    positions = sorted(scores)
    if prefer == "first":
        return positions
    return sorted(positions, key=scores.__getitem__, reverse=prefer == "highest")
