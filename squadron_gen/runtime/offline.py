"""A session that needs no Prefect server: it calls each task's function itself."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from types import SimpleNamespace

from squadron_gen.common.values import Json
from squadron_gen.runtime.control_flow import StepFailed, Waiting
from squadron_gen.runtime.outcome import Outcome
from squadron_gen.runtime.result import Result
from squadron_gen.runtime.retries import Retry
from squadron_gen.runtime.session import Leaf, Session
from squadron_gen.runtime.step import Step
from squadron_gen.runtime.task_context import TaskContext


class OfflineSession(Session):
    mode: str | None = None
    checks_actions = False

    def play(self, function: Callable[..., object]) -> Outcome:
        """Take a flow's function from the top to wherever it stops."""
        with self.active(), suppress(StepFailed, Waiting):
            function(**self.parameters)
        assert self.outcome
        return self.outcome

    def execute(
        self, task: Leaf, context: TaskContext, arguments: Mapping[str, Json]
    ) -> Result:
        """Follows the task's own retry settings, as Prefect would."""
        delays: Json = task.retry_delay_seconds or 0
        retry = Retry(
            task.retries + 1, delays if isinstance(delays, Sequence) else [delays]
        )
        condition: Json = task.retry_condition_fn
        failures = 0
        while True:
            try:
                return self.attempt(task, context, arguments)
            except StepFailed as failure:
                failures += 1
                wanted = not condition or condition(
                    task, None, SimpleNamespace(data=failure)
                )
                if not (wanted and retry.allows(failures, failure.result)):
                    raise
            self.wait(retry.delay(failures))

    def attempt(
        self, task: Leaf, context: TaskContext, arguments: Mapping[str, Json]
    ) -> Result:
        result: Result = task.fn(Step(context), **arguments)
        return result
