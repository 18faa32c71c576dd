"""Keep the steps that run at once within the process's limit on open files."""

import functools
import resource
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from squadron_gen.runtime.control_flow import Interrupted

# A command's pipes and files, its task's connections, and room for an agent's tools.
_FILES_A_STEP = 14
_FILES_KEPT_BACK = 100
_POLL_SECONDS = 0.1


@functools.cache
def _slots() -> tuple[int, threading.Semaphore]:
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = 2**20 if limit == resource.RLIM_INFINITY else limit
    most = max(1, (limit - _FILES_KEPT_BACK) // _FILES_A_STEP)
    return most, threading.Semaphore(most)


@contextmanager
def room_for_a_step(
    stop: threading.Event, warn: Callable[[str], None]
) -> Iterator[None]:
    """Wait until a step may start. `warn` is told if it has to."""
    most, slots = _slots()
    if not slots.acquire(blocking=False):
        warn(
            f"the limit on open files lets only {most} steps run at once, so others"
            " wait; raise it with `ulimit -n`"
        )
        while not slots.acquire(timeout=_POLL_SECONDS):
            if stop.is_set():
                raise Interrupted
    try:
        yield
    finally:
        slots.release()
