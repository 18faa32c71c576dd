"""Find and end all that a command started, in whatever group or session it now is.

Also a script, for the moment when the command's caller has died. So it imports
nothing of this package.
"""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

# Holds words that stay with a process when its parent has gone.
MARKS = "SQUADRON_PROCESS_MARKS"
_KILL_SECONDS = 5


def find(mark: str, leader: int | None = None) -> list[psutil.Process]:
    """Those that have the mark or are `leader`, and their descendants."""
    found: dict[psutil.Process, None] = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process not in found and (
                process.pid == leader
                or mark in process.environ().get(MARKS, "").split()
            ):
                found |= dict.fromkeys([process, *process.children(recursive=True)])
    return [each for each in found if each.pid != os.getpid() and _is_alive(each)]


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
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


if __name__ == "__main__":
    kill(lambda: find(sys.argv[1], os.getpgrp()))
