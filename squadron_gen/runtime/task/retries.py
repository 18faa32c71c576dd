"""When to try again: for a task through Prefect, for a container by ourselves."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from prefect.utilities.math import clamped_poisson_interval

from squadron_gen.runtime.values.control_flow import StepFailed
from squadron_gen.runtime.values.result import Result

# Prefect's `retry_condition_fn`, which is given the task, its run and its state.
Condition = Callable[[Any, Any, Any], bool]
# In the notes of a failure that no retry and no `onError` may carry the run past.
STOPS_RUN = "stops_run"


def _mentions(result: Result, texts: Sequence[str]) -> bool:
    # The error holds only the ends of a long stderr.
    return any(
        text in (part or "") for text in texts for part in (result.error, result.stderr)
    )


def retry_on(*texts: str) -> Condition:
    """Retry a task only if its error holds one of these texts."""

    def condition(task: Any, task_run: Any, state: Any) -> bool:
        return isinstance(state.data, StepFailed) and _mentions(
            state.data.result, texts
        )

    return condition


def worth_retrying(own: Condition | None, deadline: float) -> Condition:
    """A task's own condition, for failures only, while its containers have time."""

    def condition(task: Any, task_run: Any, state: Any) -> bool:
        delays = task.retry_delay_seconds or 0
        delay = (
            _nth(delays, task_run.run_count) if isinstance(delays, Sequence) else delays
        )
        if not isinstance(state.data, StepFailed) or time.time() + delay >= deadline:
            return False
        if STOPS_RUN in state.data.result.notes:
            return False
        return own is None or own(task, task_run, state)

    return condition


def _nth(delays: Sequence[float], failures: int) -> float:
    return delays[min(failures, len(delays)) - 1] if delays else 0


@dataclass(frozen=True)
class Retry:
    """How a whole container is retried. The last of `delays` is used for any further tries."""

    attempts: int = 1
    delays: Sequence[float] = ()
    jitter: float = 0
    on: Sequence[str] = ()

    def allows(self, failures: int, result: Result) -> bool:
        if STOPS_RUN in result.notes:
            return False
        return failures < self.attempts and (not self.on or _mentions(result, self.on))

    def delay(self, failures: int) -> float:
        delay = _nth(self.delays, failures)
        return (
            clamped_poisson_interval(delay, self.jitter)
            if delay and self.jitter
            else delay
        )
