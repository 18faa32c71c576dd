"""Pass a step's output to Prefect's logs as it arrives: masked, batched and bounded."""

import codecs
import logging
import time
from collections.abc import Callable

from squadron_gen.common.masking import Masker
from squadron_gen.runtime.reporting import RECORD_CHARACTERS, log

# Prefect Cloud counts each record against a rate limit, so lines go in batches.
_BATCH_SECONDS = 2
_LOGGED_CHARACTERS = 1_000_000
LEVELS = {"stdout": logging.INFO, "stderr": logging.WARNING, "agent": logging.INFO}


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
    ) -> None:
        self._level, self._mask, self._echo, self._keep = level, mask, echo, keep
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._unfinished = ""
        self._batch: list[str] = []
        self._logged = 0
        self._sent_at = 0.0

    def feed(self, data: bytes) -> None:
        if self._logged > _LOGGED_CHARACTERS:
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
        if self._logged > _LOGGED_CHARACTERS:
            return
        text = self._mask(text)
        kept, text = (text + end)[:_LOGGED_CHARACTERS], text[:_LOGGED_CHARACTERS]
        self._logged += len(text) + 1
        self._keep(kept, self._logged > _LOGGED_CHARACTERS)
        if self._logged > _LOGGED_CHARACTERS:
            text += "\n[The rest is left out of the log. The step's result has it all.]"
        self._echo(text)
        self._batch.append(text)
        self.tick()

    def tick(self) -> None:
        if time.monotonic() - self._sent_at >= _BATCH_SECONDS:
            self._send()

    def close(self) -> None:
        if self._unfinished:
            self.write(self._unfinished, end="")
        self._send()

    def _send(self) -> None:
        if self._batch:
            batch, self._batch, self._sent_at = self._batch, [], time.monotonic()
            log(self._level, "\n".join(batch))
