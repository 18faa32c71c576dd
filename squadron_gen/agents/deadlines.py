"""A step's deadline, and retries that stay within it."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from squadron_gen.agents.failures import (
    STOPPED,
    RateLimited,
    TransientError,
    Unavailable,
    timed_out,
)
from squadron_gen.agents.protocol import AgentError, Request, UsageLimit

POLL_SECONDS = 0.1
# How often a model is tried, and the longest wait for it, if another can take over.
TRIES_BEFORE_FALLBACK = 3
_LONGEST_WAIT_BEFORE_FALLBACK = 10.0
_LONGEST_WAIT = 30.0
# For a limit that resets later than this, the step pauses.
_LONGEST_WAIT_FOR_LIMIT = 60.0

T = TypeVar("T")


class Deadline:
    """The time that is left for one request."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._end = time.monotonic() + request.timeout
        self.last_fault = ""

    def seconds_left(self) -> float:
        return self._end - time.monotonic()

    def check(self) -> None:
        """Raise if the step was stopped or its time is up."""
        if self._request.should_stop():
            raise AgentError(STOPPED)
        if self.seconds_left() <= 0:
            raise AgentError(timed_out(self._request.timeout, self.last_fault))

    def is_too_long(self, wait: float) -> bool:
        """Whether a limit that resets in so many seconds is not to be waited for here."""
        is_brief = self._request.has_fallback
        longest = _LONGEST_WAIT_BEFORE_FALLBACK if is_brief else _LONGEST_WAIT_FOR_LIMIT
        return wait > min(longest, self.seconds_left())

    def retry(self, attempt: Callable[[], T]) -> T:
        """Call `attempt` until it raises no TransientError, or waiting cannot help."""
        failures = 0
        while True:
            self.check()
            try:
                result = attempt()
            except TransientError as fault:
                failures += 1
                self._wait_out(fault, failures)
            else:
                self.last_fault = ""
                return result

    def _wait_out(self, fault: TransientError, failures: int) -> None:
        self.last_fault = str(fault)
        backoff = min(2.0 ** (failures - 1), _LONGEST_WAIT) * random.uniform(0.5, 1)
        wait = backoff if fault.wait is None else fault.wait
        is_brief = self._request.has_fallback
        if isinstance(fault, RateLimited) and wait and self.is_too_long(wait):
            raise UsageLimit(str(fault), time.time() + wait)
        if failures >= fault.tries or (is_brief and failures >= TRIES_BEFORE_FALLBACK):
            raise Unavailable(f"{fault} (tried {failures} times)")
        if wait >= self.seconds_left():
            raise Unavailable(f"{fault} (the step's timeout leaves no time to retry)")
        if is_brief and wait > _LONGEST_WAIT_BEFORE_FALLBACK:
            raise Unavailable(f"{fault} (it asks for a wait of {wait:.0f} seconds)")
        self._request.log(f"{fault}; trying again in {wait:.1f} seconds")
        until = time.monotonic() + wait
        while time.monotonic() < until:
            self.check()
            time.sleep(POLL_SECONDS)
