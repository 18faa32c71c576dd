"""What the tries of a live test came to, and how two versions compare on them."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Literal, NamedTuple

from squadron_gen.agents.protocol import Usage
from squadron_gen.testing.rates import SIGNIFICANCE, PassRate, paired_p_value, pass_rate

Change = Literal["better", "worse", "same"]
CHANGES: tuple[Change, ...] = ("better", "worse", "same")


class Try(NamedTuple):
    """One run of a case. It passed if it has no `problems`."""

    problems: Sequence[str]
    usage: Usage = Usage()
    transcript: Path | None = None
    # False if it says nothing of the version: the budget ended it, or no model answered.
    is_conclusive: bool = True


def passed(tries: Iterable[Try]) -> int:
    return sum(not each.problems for each in tries)


def usage_of(tries: Iterable[Try]) -> Usage:
    return sum((each.usage for each in tries), Usage())


def conclusive(tries: Iterable[Try]) -> list[Try]:
    return [each for each in tries if each.is_conclusive]


def score(tries: Sequence[Try]) -> Fraction:
    return Fraction(passed(tries), len(tries))


class TriedCase(NamedTuple):
    """`before` has the tries of the earlier version, if there is one to compare with."""

    # With the name of its test, and without. A test with no `cases` has no label.
    name: str
    label: str
    now: Sequence[Try]
    before: Sequence[Try] = ()
    # Why the earlier version could not be run on it.
    obstacle: str = ""

    @property
    def difference(self) -> Fraction | None:
        now, before = conclusive(self.now), conclusive(self.before)
        return score(now) - score(before) if now and before else None

    @property
    def change(self) -> Change | None:
        if (difference := self.difference) is None:
            return None
        if difference == 0:
            return "same"
        return "better" if difference > 0 else "worse"


def rate_of_test(cases: Sequence[TriedCase]) -> PassRate | None:
    """Over its cases, or over the tries of a test that has none."""
    if tried := [case for case in cases if case.now and case.label]:
        return pass_rate([float(score(case.now)) for case in tried])
    outcomes = [not each.problems for case in cases for each in case.now]
    return pass_rate(outcomes) if outcomes else None


class Comparison:
    """Of the cases on which both versions have a conclusive try."""

    def __init__(self, cases: Sequence[TriedCase]) -> None:
        self.cases = [case for case in cases if case.change]
        self.left_out = [case for case in cases if not case.change]
        self.usage_now = usage_of(each for case in cases for each in case.now)
        self.usage_before = usage_of(each for case in cases for each in case.before)
        self.rate_now = _rate([case.now for case in self.cases])
        self.rate_before = _rate([case.before for case in self.cases])
        repeats = max((len(case.now) for case in self.cases), default=1)
        steps = [
            _in_tries(case.difference or Fraction(), repeats) for case in self.cases
        ]
        self.p_value, self._gain = paired_p_value(steps), sum(steps)

    def having(self, change: Change) -> list[TriedCase]:
        return [case for case in self.cases if case.change == change]

    @property
    def verdict(self) -> Literal["better", "worse", "cannot tell"]:
        if self.p_value >= SIGNIFICANCE:
            return "cannot tell"
        return "better" if self._gain > 0 else "worse"


def _rate(cases: Sequence[Sequence[Try]]) -> PassRate | None:
    scores = [float(score(conclusive(tries))) for tries in cases]
    return pass_rate(scores) if scores else None


def _in_tries(difference: Fraction, repeats: int) -> int:
    """A difference of pass rates as a whole number. Only lost tries make it inexact."""
    size = math.ceil(abs(difference) * repeats)
    return size if difference > 0 else -size
