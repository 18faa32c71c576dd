"""Note when each step of this process may have been writing files."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from squadron_gen.runtime.task.writes.targets import is_among


class Period(NamedTuple):
    """In seconds since the epoch."""

    began: float
    ended: float

    def meets(self, other: "Period") -> bool:
        return self.began <= other.ended and other.began <= self.ended


@dataclass(eq=False)
class Call:
    """A tool call or a command, or a process that one has left running."""

    folder: Path
    # Called only if there is a change to explain, so that a plain step pays nothing.
    find_targets: Callable[[], list[str]] = list
    # Whether it can write files besides its targets, as a shell can.
    is_unbounded: bool = True
    began: float = field(default_factory=time.time)
    ended: float = math.inf
    # It is not one call, so its length says nothing.
    is_background: bool = False

    @property
    def period(self) -> Period:
        return Period(self.began, self.ended)

    @cached_property
    def _targets(self) -> list[str]:
        return self.find_targets()

    def names(self, path: Path) -> bool:
        return is_among(path, self._targets, self.folder)


@dataclass(eq=False)
class Activity:
    """What one execution of a step does."""

    execution: str
    folder: Path
    calls: list[Call] = field(default_factory=list)
    # Whether writing this path is part of the step's ordinary work.
    may_write: Callable[[Path], bool] = lambda path: False
    # How long after a call an agent program may tell of it.
    delay: float = 0
    # For an agent: the other steps that have been at work beside it.
    others: "list[Activity] | None" = None

    def calls_that_may_write(self, path: Path, when: Period) -> list[Call]:
        late = Period(when.began, when.ended + self.delay)
        return [
            call
            for call in self.calls
            if (call.is_unbounded and call.period.meets(when))
            or (call.period.meets(late) and call.names(path))
        ]


_lock = threading.Lock()
_at_work: set[Activity] = set()
_agents: set[Activity] = set()


@contextmanager
def at_work(activity: Activity) -> Iterator[None]:
    """Make it known to every agent that works at the same time."""
    with _lock:
        for agent in _agents:
            _introduce(activity, agent)
        if activity.others is not None:
            for other in _at_work:
                _introduce(other, activity)
            _agents.add(activity)
        _at_work.add(activity)
    try:
        yield
    finally:
        for call in activity.calls:
            call.ended = min(call.ended, time.time())
        with _lock:
            _at_work.discard(activity)
            _agents.discard(activity)


def _introduce(other: Activity, agent: Activity) -> None:
    if agent.others is not None and other.execution != agent.execution:
        agent.others.append(other)
