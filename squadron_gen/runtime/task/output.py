"""Pass on what a step prints: to the terminal, and to Prefect's logs."""

import codecs
import logging
import math
import time
from collections.abc import Callable

from prefect.exceptions import MissingContextError
from prefect.logging import get_run_logger

from squadron_gen.agents.protocol import Usage
from squadron_gen.common.limits import LOGGED_CHARACTERS
from squadron_gen.common.masking import Masker
from squadron_gen.runtime.values.result import Result

# Prefect Cloud cuts a log record at 25,000 characters.
RECORD_CHARACTERS = 20_000
# Prefect Cloud counts each record against a rate limit, so lines go in batches.
_BATCH_SECONDS = 2
# An agent logs a line for each call, which would double the requests of a turn.
AGENT_BATCH_SECONDS = 30
LEVELS = {"stdout": logging.INFO, "stderr": logging.WARNING, "agent": logging.INFO}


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


class OutputStream:
    """One stream of one step. `keep` is given its text with the line ends, and
    whether the rest is left out.
    """

    def __init__(
        self,
        level: int,
        mask: Masker,
        echo: Callable[[str], None],
        keep: Callable[[str, bool], None] = lambda text, is_cut: None,
        batch_seconds: float = _BATCH_SECONDS,
    ) -> None:
        self._batch_seconds = batch_seconds
        self._level, self._mask, self._echo, self._keep = level, mask, echo, keep
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._unfinished = ""
        self._batch: list[str] = []
        self._logged = 0
        self._sent_at = -math.inf

    def feed(self, data: bytes) -> None:
        if self._logged > LOGGED_CHARACTERS:
            return
        text = self._mask(self._unfinished + self._decoder.decode(data))
        whole, newline, self._unfinished = text.rpartition("\n")
        if newline:
            self.write(whole)
        # Enough of a long line is kept back to see a secret that the cut would split.
        ready = len(self._unfinished) - self._mask.longest
        if ready > RECORD_CHARACTERS:
            self.write(self._unfinished[:ready], end="")
            self._unfinished = self._unfinished[ready:]

    def write(self, text: str, end: str = "\n") -> None:
        if self._logged > LOGGED_CHARACTERS:
            return
        text = self._mask(text)
        kept, text = (text + end)[:LOGGED_CHARACTERS], text[:LOGGED_CHARACTERS]
        self._logged += len(text) + 1
        self._keep(kept, self._logged > LOGGED_CHARACTERS)
        if self._logged > LOGGED_CHARACTERS:
            text += "\n[The rest is left out of the log. The step's result has it all.]"
        self._echo(text)
        self._batch.append(text)
        self.tick()

    def tick(self) -> None:
        if time.monotonic() - self._sent_at >= self._batch_seconds:
            self._send()

    def close(self) -> None:
        if self._unfinished:
            self.write(self._unfinished, end="")
        self._send()

    def _send(self) -> None:
        if self._batch:
            batch, self._batch, self._sent_at = self._batch, [], time.monotonic()
            log(self._level, "\n".join(batch))
