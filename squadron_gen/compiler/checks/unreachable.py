"""Warn about a `when` that can never hold."""

from collections.abc import Iterator
from itertools import pairwise

from squadron_gen.common.comparisons import number
from squadron_gen.common.values import ABSENT, Json, as_text
from squadron_gen.compiler.checks.layout import Layout
from squadron_gen.compiler.folding import known_outcome, outcome_with
from squadron_gen.compiler.model import Condition, Const, Operation, Ref, terms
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
    constants = [each for p in parts if isinstance(p, Const) for each in _items(p)]
    if not refs[1:] or max(len(parts), len(constants)) > _MOST_TERMS:
        return False
    if any(map(_is_search, parts)):
        return False
    values = [*_USUAL, *_around(constants)]
    return any(
        all(outcome_with(test, ref, value) is False for value in values) for ref in refs
    )


def _items(constant: Const) -> list[Json]:
    return constant.value if isinstance(constant.value, list) else [constant.value]


def _is_search(term: Condition) -> bool:
    """Whether it may hold for a value that is near none of the test's constants."""
    match term:
        case Operation("in", (_, Const(list()))):
            return False
    return isinstance(term, Operation) and term.operator in ("in", "matches")


def _around(constants: list[Json]) -> Iterator[Json]:
    """A value on each side of each constant, and between any two."""
    numbers = sorted({0, *(n for n in map(number, constants) if abs(n) < 1e15)})
    numbers += [(low + high) / 2 for low, high in pairwise(numbers)]
    numbers += [min(numbers) - 1, max(numbers) + 1]
    yield from (*constants, *numbers, *map(as_text, numbers))
