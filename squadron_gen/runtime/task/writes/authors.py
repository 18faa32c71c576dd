"""Tell who made a change, which a snapshot does not say."""

import enum
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import psutil

from squadron_gen.common import descendants
from squadron_gen.common.folders import root_of
from squadron_gen.runtime.task.writes.activity import Activity, Call, Period

# What changes during so short a call is taken to be its doing.
BRIEF_SECONDS = 1.0


class Author(enum.Enum):
    AGENT = enum.auto()
    # A person, another step or another program.
    OTHER = enum.auto()
    UNKNOWN = enum.auto()


class Authors:
    """`is_private` is for a checkout of the run's own, in which no person works.

    `seen` is every change during the step, and `mark` that of the agent's processes.
    """

    def __init__(
        self,
        agent: Activity,
        seen: Iterable[tuple[Path, Period]],
        mark: str,
        *,
        is_private: bool,
    ) -> None:
        self._agent, self._seen, self._mark = agent, seen, mark
        self._is_private = is_private

    def of(self, path: Path, when: Period) -> Author:
        own = self._agent.calls_that_may_write(path, when)
        if not own:
            # An agent program may have told of the call much later.
            calls = self._agent.calls if self._agent.delay else ()
            is_named = any(call.names(path) for call in calls)
            return Author.UNKNOWN if is_named else Author.OTHER
        rivals = self._rivals(path, when)
        is_named_by_rival = any(c.names(path) for cs in rivals.values() for c in cs)
        if any(call.names(path) for call in own):
            return Author.UNKNOWN if is_named_by_rival else Author.AGENT
        if is_named_by_rival or any(rival.may_write(path) for rival in rivals):
            return Author.OTHER
        if str(path) in self._open_elsewhere:
            return Author.OTHER
        if rivals:
            return Author.UNKNOWN
        if self._is_private:
            return Author.AGENT
        is_brief = any(map(_is_brief, own))
        return Author.AGENT if is_brief and self._is_alone else Author.UNKNOWN

    def _rivals(self, path: Path, when: Period) -> dict[Activity, list[Call]]:
        """The other steps that may have written it, each with the calls that may have."""
        found = {
            other: other.calls_that_may_write(path, when) for other in self._neighbours
        }
        return {other: calls for other, calls in found.items() if calls}

    @cached_property
    def _neighbours(self) -> list[Activity]:
        root = root_of(self._agent.folder)
        others = self._agent.others or ()
        return [other for other in others if root_of(other.folder) == root]

    @cached_property
    def _is_alone(self) -> bool:
        """Whether no file has changed at a time when only a person can have done it."""
        return all(
            self._agent.calls_that_may_write(path, when)
            or self._rivals(path, when)
            or str(path) in self._open_elsewhere
            for path, when in self._seen
        )

    @cached_property
    def _open_elsewhere(self) -> set[str]:
        """Files that other processes write to, such as the one that has our output."""
        own, found = descendants.find(self._mark), set()
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                files = () if process in own else process.open_files()
                found |= {f.path for f in files if getattr(f, "mode", "w") != "r"}
        return found


def _is_brief(call: Call) -> bool:
    return not call.is_background and call.ended - call.began < BRIEF_SECONDS
