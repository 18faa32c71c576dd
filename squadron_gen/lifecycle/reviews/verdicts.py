"""Verdicts, and the rules that turn them into a pause or the end of a loop."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from squadron_gen.common.choices import WORDS
from squadron_gen.common.errors import UserError, require_known


class Verdict(StrEnum):
    """A review's result, from mildest to most severe.

    UNKNOWN means that the check could not be made.
    """

    PASS = "PASS"
    CONCERNS = "CONCERNS"
    FAIL = "FAIL"
    UNKNOWN = "UNKNOWN"

    @property
    def rank(self) -> int:
        return list(Verdict).index(self)


@dataclass(frozen=True)
class Thresholds:
    """A judge's floors. They are not clamped: above 100, nothing ever passes."""

    pass_floor: float = 75
    concerns_floor: float = 50

    def verdict(self, score: float | None) -> Verdict:
        if score is None or not 0 <= score <= 100:
            return Verdict.UNKNOWN
        if score >= self.pass_floor:
            return Verdict.PASS
        return Verdict.CONCERNS if score >= self.concerns_floor else Verdict.FAIL


# The mildest verdict at which each kind of checkpoint stops.
_PAUSES_AT = {"on-concerns": Verdict.CONCERNS, "on-fail": Verdict.FAIL}
_MISSED = {
    "review.pass": "No passing review",
    "review.concerns_or_better": "No review of CONCERNS or better",
    "action.success": "No round without a failure",
}
CONDITIONS = tuple(_MISSED)


def most_severe(verdicts: Iterable[Verdict | None]) -> Verdict:
    """The worst of them. A missing verdict is UNKNOWN, so it never lets one through."""
    known = [verdict or Verdict.UNKNOWN for verdict in verdicts]
    return max(known, key=lambda verdict: verdict.rank, default=Verdict.UNKNOWN)


def should_pause(trigger: str, verdict: Verdict | None) -> bool:
    """Whether a checkpoint stops for a person, given the run's latest verdict."""
    require_known("checkpoint", trigger, WORDS["checkpoint"])
    if trigger in _PAUSES_AT:
        return verdict is not None and verdict.rank >= _PAUSES_AT[trigger].rank
    return trigger == "always"


def check_rounds(most: int | str, *conditions: str | None) -> int:
    """A loop's `max` as a number. Refuses what a placeholder should not have put there."""
    if not (re.fullmatch(r"[0-9]{1,9}", str(most).strip()) and int(most)):
        raise UserError(f'"max" must be a whole number of 1 or more, not "{most}"')
    for condition in conditions:
        if condition is not None:
            require_known("condition", condition, CONDITIONS)
    return int(most)


def unmet_message(until: str, rounds: int) -> str:
    missed = _MISSED.get(until, f"`{until}` did not hold")
    return f"{missed} in {rounds} round{'s' * (rounds > 1)}."


def until_met(until: str, verdict: Verdict | None, succeeded: Sequence[bool]) -> bool:
    """Whether a loop ends, given its round's last verdict and each action's success."""
    require_known("condition", until, CONDITIONS)
    if until == "action.success":
        return bool(succeeded) and all(succeeded)
    if until == "review.pass":
        return verdict == Verdict.PASS
    return verdict in (Verdict.PASS, Verdict.CONCERNS)
