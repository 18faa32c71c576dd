"""End the background processes that an agent program leaves behind when it exits."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

from squadron_gen.common import descendants


@contextmanager
def ending_leftovers(log: Callable[[str], None]) -> Iterator[dict[str, str]]:
    """Gives the variable to add to the program's environment."""
    mark = secrets.token_hex(8)

    def search() -> list[psutil.Process]:
        return list(filter(_has_lost_its_shell, descendants.find(mark)))

    try:
        yield {descendants.MARKS: f"{os.environ.get(descendants.MARKS, '')} {mark}"}
    finally:
        if left := search():
            log(f"Ending {len(left)} processes that its commands left running")
            descendants.kill(search)


def _has_lost_its_shell(process: psutil.Process) -> bool:
    """A program's own daemon, which other steps may be using, leads its session."""
    with suppress(OSError):
        return not psutil.pid_exists(os.getsid(process.pid))
    return False
