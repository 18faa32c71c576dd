"""What all the runs of a deployment may do together, and the tag that tells so on it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple, TypeAlias, assert_never, cast

from squadron_gen.common.values import tidy_number

Period: TypeAlias = Literal["day", "week", "month"]
PERIODS: tuple[Period, ...] = ("day", "week", "month")

_PREFIX = "squadron-caps:"
_TAG = re.compile(
    rf"{_PREFIX}usd=(\d+(?:\.\d+)?(?:e[+-]\d+)?),per=(day|week|month),waiting=(\d+)"
)


@dataclass(frozen=True, kw_only=True)
class Caps:
    """A deployment's `budget` and `maxWaiting`. A limit of 0 means that there is no limit."""

    usd: float = 0
    per: Period = "day"
    max_waiting: int = 0

    @property
    def tag(self) -> str:
        """Stored data. A run reads this, so a deploy reaches runs on older code too."""
        return f"{_PREFIX}usd={self.usd},per={self.per},waiting={self.max_waiting}"

    @property
    def budget(self) -> str:
        return f"${self.usd:,.10g} a {self.per}"


# For a deployment whose runs start with nobody there.
DEFAULT_CAPS = Caps(usd=250, per="day", max_waiting=25)


def is_caps_tag(tag: str) -> bool:
    return tag.startswith(_PREFIX)


def caps_in(tags: Iterable[str]) -> Caps | None:
    for found in filter(None, map(_TAG.fullmatch, tags)):
        usd, per, waiting = found.groups()
        return Caps(
            usd=tidy_number(float(usd)), per=cast(Period, per), max_waiting=int(waiting)
        )
    return None


class Span(NamedTuple):
    start: datetime
    end: datetime


def span_of(period: Period, at: float) -> Span:
    """The calendar period around a time, in UTC. A week begins on Monday."""
    moment = datetime.fromtimestamp(at, UTC)
    today = moment.replace(hour=0, minute=0, second=0, microsecond=0)
    match period:
        case "day":
            return Span(today, today + timedelta(days=1))
        case "week":
            monday = today - timedelta(days=today.weekday())
            return Span(monday, monday + timedelta(weeks=1))
        case "month":
            first = today.replace(day=1)
            return Span(first, (first + timedelta(days=31)).replace(day=1))
        case _:
            assert_never(period)
