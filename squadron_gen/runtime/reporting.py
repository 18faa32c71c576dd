"""Who is told what a run is doing, as it happens."""

import logging

from prefect.exceptions import MissingContextError
from prefect.logging import get_run_logger

from squadron_gen.agents.protocol import Usage
from squadron_gen.runtime.result import Result

# Prefect Cloud cuts a log record at 25,000 characters.
RECORD_CHARACTERS = 20_000


class Reporter:
    """Hears of new work only, never of a replay. Any thread may call it."""

    # Whether a person sees what `working` is told.
    is_live = False

    def started(self, address: str, kind: str) -> None:
        """A step has begun."""

    def finished(self, address: str, kind: str, result: Result) -> None:
        """A step has ended, been skipped, or begun to wait."""

    def output(self, address: str, stream: str, line: str) -> None:
        """A step has printed a line."""

    def working(self, address: str, call: str | None, usage: Usage) -> None:
        """An agent has spent more, or begun or ended a call of a tool."""

    def note(self, level: int, message: str) -> None:
        """Something that belongs to no one step's output."""


def log(level: int, message: str) -> None:
    """Write to the log of the present task run or flow run, if there is one."""
    try:
        logger = get_run_logger()
    except MissingContextError:
        return
    message = storable(message)
    for start in range(0, len(message), RECORD_CHARACTERS):
        logger.log(level, "%s", message[start : start + RECORD_CHARACTERS])


def storable(text: str) -> str:
    """PostgreSQL refuses a NUL, and JSON a lone surrogate."""
    return text.replace("\0", "\\0").encode(errors="replace").decode()


class WithoutOurTracebacks(logging.Filter):
    """A failed step is no bug, so its traceback would only bury the cause."""

    def filter(self, record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        if type(error).__module__.startswith("squadron_gen."):
            record.exc_info = None
        return True
