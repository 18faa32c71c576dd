"""Find and end all that a command started, in whatever group or session it now is.

Also a script, for the moment when the command's caller has died. So it imports
nothing of this package.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import lru_cache

import psutil

# Holds words that stay with a process when its parent has gone.
MARKS = "SQUADRON_PROCESS_MARKS"
_KILL_SECONDS = 5
# On macOS no system program's environment can be read, so more rests on tracking.
_TRACK_SECONDS = 0.25 if sys.platform == "darwin" else 1.0

# The marks of each live process that a Tracker has seen.
_tracked: dict[psutil.Process, Collection[str]] = {}
_lock = threading.Lock()


class Tracker:
    """Notes a command's processes, for those whose environment does not show the mark."""

    def __init__(self, leader: int, marks: Collection[str]) -> None:
        self._leader, self._marks = leader, marks
        self._seen: set[psutil.Process] = set()
        self._due = time.monotonic() + _TRACK_SECONDS

    def look(self) -> set[psutil.Process]:
        """Those that are new. It may be called often, and looks only now and then."""
        if (now := time.monotonic()) < self._due:
            return set()
        self._due = now + _TRACK_SECONDS
        with _lock:
            started_by = _process_table(int(now / _TRACK_SECONDS))
            self._seen = set(filter(_is_alive, self._seen))
            new = set[psutil.Process]()
            parents = [self._leader, *(process.pid for process in self._seen)]
            while parents:
                children = started_by.get(parents.pop(), set()) - self._seen - new
                new |= children
                parents += (child.pid for child in children)
            self._seen |= new
            _tracked.update(dict.fromkeys(new, self._marks))
        return new


@lru_cache(maxsize=1)
def _process_table(_moment: int) -> dict[int, set[psutil.Process]]:
    """By process id, its children and the members of its session. Trackers share it."""
    for process in [each for each in _tracked if not _is_alive(each)]:
        del _tracked[process]
    table: dict[int, set[psutil.Process]] = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            for origin in (process.ppid(), os.getsid(process.pid)):
                table.setdefault(origin, set()).add(process)
    return table


def find(mark: str, leader: int | None = None) -> list[psutil.Process]:
    """Those that have the mark or are `leader`, and their descendants."""
    with _lock:
        tracked = {process for process, marks in _tracked.items() if mark in marks}
    found: dict[psutil.Process, None] = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process not in found and (
                process.pid == leader
                or process in tracked
                or mark in process.environ().get(MARKS, "").split()
            ):
                found |= dict.fromkeys([process, *process.children(recursive=True)])
    return [each for each in found if each.pid != os.getpid() and _is_alive(each)]


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill(search: Callable[[], list[psutil.Process]]) -> list[psutil.Process]:
    """Search until none is left, since one may fork meanwhile. Returns the survivors."""
    give_up, alive = time.monotonic() + _KILL_SECONDS, search()
    while alive and time.monotonic() < give_up:
        for process in alive:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.02)
        alive = list({*filter(_is_alive, alive), *search()})
    return alive


def label(process: psutil.Process) -> str:
    """One word for a process, which a later one with its id does not share."""
    with suppress(psutil.Error):
        return f"{process.pid}:{process.create_time()}"
    return "gone"


def _main(mark: str, source: str = "") -> None:
    """With `-`, stdin has the labels of the processes that the caller had tracked."""
    wanted = set(sys.stdin.read().split() if source == "-" else ()) - {"gone"}
    for process in psutil.process_iter() if wanted else ():
        if label(process) in wanted:
            _tracked[process] = [mark]
    kill(lambda: find(mark, os.getpgrp()))


if __name__ == "__main__":
    _main(*sys.argv[1:])
