"""Arrange a list's restart ranges as `while` loops."""

from typing import NamedTuple

from squadron_gen.compiler.model import StepNode, Steps, walk

# Python allows twenty nested loops in a function. Deeper ranges share one.
_MAX_NESTING = 6


class Jump(NamedTuple):
    """A way back from the step at `source` to the one at `target`."""

    target: int
    source: int
    # The step with the `restart` key: the source itself, or one inside it.
    carrier: StepNode


class Cycle(NamedTuple):
    """One `while` loop over the steps from `first` to `last`."""

    first: int
    last: int
    jumps: list[Jump]
    inner: list["Cycle"]


def carriers(step: StepNode) -> list[StepNode]:
    """The steps in or at `step` whose restart leaves it, inner ones first."""
    found = [s for s in walk((step,)) if s.restart and s.restart.target <= step.number]
    return sorted(found, key=lambda carrier: carrier is step)


def cycles(steps: Steps) -> list[Cycle]:
    positions = {step.number: position for position, step in enumerate(steps)}
    jumps = [
        Jump(positions[carrier.restart.target], source, carrier)
        for source, step in enumerate(steps)
        for carrier in carriers(step)
        if carrier.restart and carrier.restart.target in positions
    ]
    return _group(jumps, 1)


def _group(jumps: list[Jump], depth: int) -> list[Cycle]:
    groups: list[list[Jump]] = []
    end = -1
    for jump in sorted(jumps, key=lambda jump: jump.target):
        if jump.target > end:
            groups.append([])
        groups[-1].append(jump)
        end = max(end, jump.source)
    return [_cycle(group, depth) for group in groups]


def _cycle(jumps: list[Jump], depth: int) -> Cycle:
    first, last = jumps[0].target, max(jump.source for jump in jumps)
    outer = [jump for jump in jumps if jump.target == first]
    if depth < _MAX_NESTING:
        inner = _group([jump for jump in jumps if jump.target != first], depth + 1)
        # An inner loop cannot hold a jump that leaves it.
        if not any(c.first <= jump.source <= c.last for c in inner for jump in outer):
            return Cycle(first, last, outer, inner)
    return Cycle(first, last, jumps, [])
