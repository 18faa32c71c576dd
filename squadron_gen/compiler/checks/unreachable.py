"""Warn about a `when` that can never hold."""

from collections.abc import Iterator
from itertools import pairwise

from squadron_gen.common.comparisons import number
from squadron_gen.common.values import ABSENT, Json, as_text
from squadron_gen.compiler.checks.layout import Layout
from squadron_gen.compiler.folding import known_outcome, outcome_with
from squadron_gen.compiler.model import Condition, Const, Ref, terms
from squadron_gen.syntax.diagnostics import Report

# Each reference is tried with each value, so longer conditions are left alone.
_MOST_TERMS = 40
_USUAL: list[Json] = [ABSENT, None, True, False, "", "0", "?", [], {}]


def check(layout: Layout, report: Report) -> None:
    # A reference that is in error reads as null.
    for step in () if report.failed else layout.steps.values():
        if step.when is not None and never_holds(step.when):
            message = f'"{step.id}" never runs: its "when" cannot hold'
            report.warn(step.span, message, "correct the condition, or remove the step")


def never_holds(test: Condition) -> bool:
    """Whether it is false, or is so for every value of one of its references."""
    if (known := known_outcome(test)) is not None:
        return not known
    parts = list(terms(test))
    refs = [part for part in parts if isinstance(part, Ref)]
    if not refs[1:] or len(parts) > _MOST_TERMS:
        return False
    values = [*_USUAL, *_around([p.value for p in parts if isinstance(p, Const)])]
    return any(
        all(outcome_with(test, ref, value) is False for value in values) for ref in refs
    )


def _around(constants: list[Json]) -> Iterator[Json]:
    """A value on each side of each constant, and between any two."""
    numbers = sorted({0, *(n for n in map(number, constants) if abs(n) < 1e15)})
    numbers += [(low + high) / 2 for low, high in pairwise(numbers)]
    numbers += [min(numbers) - 1, max(numbers) + 1]
    yield from (*constants, *numbers, *map(as_text, numbers))
