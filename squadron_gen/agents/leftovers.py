"""End the background processes that an agent program leaves behind.

A program gives each command a session of its own, out of reach of our process group.
So they are found by a variable that they inherit.
"""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

_VARIABLE = "SQUADRON_AGENT_LAUNCH"
_GRACE_SECONDS = 1.0


@contextmanager
def ending_leftovers(log: Callable[[str], None]) -> Iterator[dict[str, str]]:
    """Gives the variable to add to the program's environment."""
    mark, earlier = uuid.uuid4().hex, set(psutil.pids())
    try:
        yield {_VARIABLE: mark}
    finally:
        if left := list(_marked(set(psutil.pids()) - earlier, mark)):
            log(f"Ending {len(left)} processes that its commands left running")
        for end in (psutil.Process.terminate, psutil.Process.kill):
            for process in left:
                with suppress(psutil.Error):
                    end(process)
            left = psutil.wait_procs(left, _GRACE_SECONDS)[1]


def _marked(pids: set[int], mark: str) -> Iterator[psutil.Process]:
    for pid in pids:
        with suppress(psutil.Error, OSError):
            # One whose session still has a leader was detached on purpose, by setsid.
            if not psutil.pid_exists(os.getsid(pid)):
                process = psutil.Process(pid)
                if process.environ().get(_VARIABLE) == mark:
                    yield process
