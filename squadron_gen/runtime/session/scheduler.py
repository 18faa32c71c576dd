"""Give each branch a thread and a slot, and hold one at its gate while others work.

A branch that is held gives up its slot. So does a branch all of whose own branches are
held. When no branch of the run has a slot, the gates are let go unanswered: their
branches unwind, and the run pauses.
"""

import contextvars
import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.values.gate import Gate

_TICK_SECONDS = 0.1
# Branches that reach their gates together are about to pause, which tells of them all.
_SETTLING_SECONDS = 0.3
# Each keeps a thread. Any further gate is answered when the run pauses.
_MOST_HELD = 1000
_LOOK_SECONDS, _GATES_A_LOOK = 15.0, 10


class Container(Protocol):
    """One attempt of a container."""

    @property
    def is_ending(self) -> bool:
        """Whether it, or one around it, has failed or timed out."""

    def outwards(self) -> Iterator["Container"]: ...

    def stop_clock(self) -> None: ...

    def restart_clock(self) -> None: ...


@dataclass(eq=False)
class _Group:
    """The branches of one container. `parent` is None in the flow's own thread."""

    container: Container
    parent: "_Branch | None"
    limit: int
    unfinished: int
    working: int = 0
    unstarted: deque["_Branch"] = field(default_factory=deque)
    # These have been held, and go before those that have yet to start.
    returning: deque["_Branch"] = field(default_factory=deque)
    errors: list[BaseException] = field(default_factory=list)
    done: threading.Event = field(default_factory=threading.Event)


@dataclass(eq=False)
class _Branch:
    group: _Group
    work: Callable[[], None]
    has_slot: bool = False
    # Its own branches, while it waits for them.
    inner: _Group | None = None
    # The containers in it whose timeouts stand still while it has no slot.
    stopped: Sequence[Container] = ()
    goes_on: threading.Event = field(default_factory=threading.Event)


@dataclass(eq=False)
class _Hold:
    branch: _Branch
    gate: Gate
    container: Container
    since: float = field(default_factory=time.monotonic)
    is_answered: bool = False


class Scheduler:
    def __init__(self, journal: Journal, stop: threading.Event) -> None:
        self._journal, self._stop = journal, stop
        # Is called often with the gates that are held, to tell people of them and to
        # bring their answers into the journal. Without it no branch is held.
        self.attend: Callable[[Sequence[Gate]], None] | None = None
        self._holds: dict[_Branch, _Hold] = {}
        self._lock = threading.Lock()
        self._thread = threading.local()

    @property
    def waiting(self) -> list[Gate]:
        """The gates that wait beside working branches, oldest first."""
        settled = time.monotonic() - _SETTLING_SECONDS
        with self._lock:
            gates = [h.gate for h in self._holds.values() if h.since <= settled]
        return list({gate.token: gate for gate in gates}.values())

    def run(
        self, container: Container, works: Sequence[Callable[[], None]], limit: int
    ) -> None:
        """Returns when all have ended. At most `limit` of them work at once."""
        parent: _Branch | None = getattr(self._thread, "branch", None)
        group = _Group(container, parent, limit, len(works))
        for work in works:
            in_context = partial(contextvars.copy_context().run, work)
            group.unstarted.append(_Branch(group, in_context))
        with self._lock:
            if parent:
                parent.inner = group
            self._fill(group)
            self._pass_on_if_idle(group)
        try:
            # The flow's own thread has nothing else to do, so it is the run's watcher.
            while not group.done.wait(None if parent else _TICK_SECONDS):
                self._watch()
        except BaseException:
            self._stop.set()
            group.done.wait()
            raise
        if group.errors:
            raise group.errors[0]

    def hold(
        self, gate: Gate, container: Container, look: Callable[[], None] | None = None
    ) -> bool:
        """Keep this branch at its gate. True if that has been answered or has expired.

        `look` is called now and then, to bring an answer from a forge into the journal.
        """
        branch: _Branch | None = getattr(self._thread, "branch", None)
        if not (branch and self.attend):
            return False
        with self._lock:
            if container.is_ending or len(self._holds) >= _MOST_HELD:
                return False
            hold = self._holds[branch] = _Hold(branch, gate, container)
            branch.goes_on.clear()
            self._set_aside(branch, container)
        try:
            while look and not branch.goes_on.wait(self._pause_between_looks):
                look()
        finally:
            branch.goes_on.wait()
        return hold.is_answered

    @property
    def _pause_between_looks(self) -> float:
        """It grows with the gates, which share one rate limit."""
        return _LOOK_SECONDS * (1 + len(self._holds) // _GATES_A_LOOK)

    def _watch(self) -> None:
        if not self._holds:
            return
        if self.attend and (gates := self.waiting):
            self.attend(gates)
        with self._lock:
            self._let_go(self._answered(), is_answered=True)
            self._let_go(self._abandoned(), is_answered=False)

    def _work(self, branch: _Branch) -> None:
        self._thread.branch, group = branch, branch.group
        try:
            branch.work()
        except BaseException as error:  # noqa: BLE001 (raised again in `run`)
            self._stop.set()
            group.errors.append(error)
        with self._lock:
            group.unfinished -= 1
            if self._holds and group.container.is_ending:
                self._let_go(self._abandoned(), is_answered=False)
            self._free_slot(branch)

    # The rest is called with the lock held.

    def _answered(self) -> list[_Hold]:
        now = time.time()
        return [
            hold
            for hold in self._holds.values()
            if hold.gate.has_expired(now)
            or self._journal.get(Records.DECISION, hold.gate.address)
        ]

    def _abandoned(self) -> list[_Hold]:
        return [hold for hold in self._holds.values() if hold.container.is_ending]

    def _let_go(self, holds: Iterable[_Hold], *, is_answered: bool) -> None:
        for hold in list(holds):
            hold.is_answered = is_answered
            del self._holds[hold.branch]
            self._ask_for_slot(hold.branch)

    def _set_aside(self, branch: _Branch, innermost: Container) -> None:
        """Nothing works in this branch, so its containers are paused, as a run is."""
        own = branch.group.container
        inside = itertools.takewhile(lambda c: c is not own, innermost.outwards())
        branch.stopped = list(inside)
        for container in branch.stopped:
            container.stop_clock()
        self._free_slot(branch)

    def _free_slot(self, branch: _Branch) -> None:
        branch.has_slot = False
        branch.group.working -= 1
        self._fill(branch.group)
        self._pass_on_if_idle(branch.group)

    def _pass_on_if_idle(self, group: _Group) -> None:
        if group.working:
            return
        if not group.unfinished:
            if group.parent:
                group.parent.inner = None
            group.done.set()
        elif group.parent:
            self._set_aside(group.parent, group.container)
        elif answered := self._answered():
            self._let_go(answered, is_answered=True)
        else:
            self._let_go(self._holds.values(), is_answered=False)

    def _ask_for_slot(self, branch: _Branch) -> None:
        group = branch.group
        group.returning.append(branch)
        if not group.parent or group.parent.has_slot:
            self._fill(group)
        elif len(group.returning) == 1:
            self._ask_for_slot(group.parent)

    def _fill(self, group: _Group) -> None:
        while group.working < group.limit and (group.returning or group.unstarted):
            if group.returning:
                self._continue(group.returning.popleft())
            else:
                self._start(group.unstarted.popleft())

    def _continue(self, branch: _Branch) -> None:
        branch.has_slot = True
        branch.group.working += 1
        for container in branch.stopped:
            container.restart_clock()
        if branch.inner:
            self._fill(branch.inner)
        else:
            branch.goes_on.set()

    def _start(self, branch: _Branch) -> None:
        group = branch.group
        try:
            threading.Thread(target=self._work, args=[branch], name="branch").start()
        except RuntimeError as error:
            # The system allows no more threads.
            self._stop.set()
            group.errors.append(error)
            group.unfinished -= 1
        else:
            branch.has_slot = True
            group.working += 1
