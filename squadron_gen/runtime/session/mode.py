"""How a pass runs: the parts that tell a run from a replay, a test or a dry run.

The defaults here need no Prefect server.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from prefect import Task

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import ABSENT, Json
from squadron_gen.lifecycle.reviews.verdicts import Verdict
from squadron_gen.runtime.approvals.gate import expire
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Records, TimedDecision
from squadron_gen.runtime.session.announcements import (
    Listener,
)
from squadron_gen.runtime.session.outcome import Outcome
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.output import Reporter
from squadron_gen.runtime.task.retries import Retry
from squadron_gen.runtime.task.step import Step
from squadron_gen.runtime.values.budget import SpentCap
from squadron_gen.runtime.values.control_flow import StepFailed
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.runtime.values.result import Result

Leaf: TypeAlias = Task[Any, Result]
Values: TypeAlias = Mapping[str, Json]


class Performer(Protocol):
    def __call__(self, task: Leaf, context: TaskContext, values: Values, /) -> Result:
        """Carry out a step that has no record. Raises StepFailed if it fails."""


class Approver(Protocol):
    def __call__(self, gate: Gate, /) -> TimedDecision | None:
        """The gate's decision, or None to leave it waiting."""


class Saver(Protocol):
    """Keeps what steps do to the files, where those would be lost with their worker."""

    def watch(self, context: TaskContext, /) -> None:
        """Called with the surroundings of each task, before it is run or replayed."""

    def save_step(
        self, kind: ActionKind, result: Result, warn: Callable[[str], None], /
    ) -> dict[str, Json]:
        """Called before a task's record is written. Returns more fields for that."""


class DryRunValues(NamedTuple):
    """What takes the place of results that a dry run does not have."""

    # An output to use without running a sub-pipeline, or ABSENT to run it.
    pipeline: Callable[[Callable[..., None], Values], Json] = lambda *_: ABSENT
    # Items for a loop that was not given a list, or None to fail it.
    items: list[Json] | None = None
    # A verdict for a step that judges nothing.
    verdict: Verdict | None = None
    # Whether the results are a sandbox test's mocks, or all previews. What those lack
    # fails no step.
    made_up: Literal["mocks", "all"] | None = None


class Clock:
    """How time passes. With this one, none does."""

    # Whether a `wait` takes its time.
    keeps_time = False

    def wait(self, seconds: float) -> None:
        """Let time pass, in a `wait` or between the attempts of a container."""

    def suspends_for(self, seconds: float) -> bool:
        """Whether the run gives up its process for a wait of this length."""
        return False

    def pauses_for(self, seconds: float) -> bool:
        """Whether an agent's wait is so long that the run is left for a person to resume."""
        return False


class EditPolicy:
    """What a pass does about an edit to work that is done. This one refuses it."""

    # Whether a gate asks again when the work before it has changed.
    asks_again = True

    def record_changed(self, address: str, why: str) -> None:
        """A record no longer fits the pipeline. If this returns, it is used anyway."""
        raise Changed({address: why})


class Host:
    """What a pass runs in. This one is a plain function call."""

    def url(self) -> str:
        """That of the run's page, if it has one."""
        return ""

    def is_waiting(self, other_run: str) -> bool:
        """Whether a run that was left at a gate is still there."""
        return True

    def spent_cap(self) -> SpentCap | None:
        """Asked before an agent starts or goes on. Only a deployment has such a budget."""
        return None

    def task_run_id(self, address: str) -> str | None:
        """The id under which a step that is no task is shown, if it is shown."""
        return None

    def publish_patch(self, gate: Gate, patch: str) -> str:
        """Give the change that a gate shows a page. Returns its URL, if it has one."""
        return ""

    def conclude(self, outcome: Outcome | None) -> None:
        """Called as the flow's body ends: with None, for an error outside any step."""

    def flow_result(self, outcome: Outcome) -> Outcome:
        """What the flow's function is to return."""
        return outcome


class Changed(UserError):
    """The pipeline no longer fits what the run has done."""

    def __init__(self, changes: Mapping[str, str]) -> None:
        rows = [f'  "{address}" {why}' for address, why in changes.items()]
        if len(rows) > 10:
            rows[10:] = [f"  and {len(rows) - 10} more"]
        title = "the pipeline was edited after this run used it:"
        advice = "Undo the edit, or add --accept-changes to run what has changed again."
        super().__init__("\n".join([title, *rows, advice]))


def recorded_decision(journal: Journal, gate: Gate) -> TimedDecision | None:
    if gate.has_expired(time.time()):
        expire(journal, gate)
    return journal.get(Records.DECISION, gate.address)


def default_approval(gate: Gate) -> TimedDecision:
    """A yes that nobody gave, with each input field at its default."""
    defaults: dict[str, Json] = {
        f.name: f.default for f in gate.input_fields if f.default is not None
    }
    return {"approved": True, "by": None, "at": 0, "input": defaults or None}


def call_task(task: Leaf, context: TaskContext, values: Values) -> Result:
    return task.fn(Step(context), **values)


def with_retries(
    attempt: Performer, wait: Callable[[float], None] = lambda _: None
) -> Performer:
    """Follow each task's own retry settings, as Prefect would."""

    def perform(task: Leaf, context: TaskContext, values: Values) -> Result:
        delays: Any = task.retry_delay_seconds or 0
        delays = delays if isinstance(delays, Sequence) else [delays]
        retry, failures = Retry(task.retries + 1, delays), 0
        condition: Any = task.retry_condition_fn
        while True:
            try:
                return attempt(task, context, values)
            except StepFailed as failure:
                failures += 1
                state = SimpleNamespace(data=failure)
                wanted = not condition or condition(task, None, state)
                if not (wanted and retry.allows(failures, failure.result)):
                    raise
            wait(retry.delay(failures))

    return perform


@dataclass(frozen=True, kw_only=True)
class Mode:
    # What lifecycle events call this kind of run. With None there are no events.
    name: str | None = None
    performer: Performer = call_task
    # With None, only the journal's decisions count.
    approver: Approver | None = None
    host: Host = field(default_factory=Host)
    saver: Saver | None = None
    clock: Clock = field(default_factory=Clock)
    edits: EditPolicy = field(default_factory=EditPolicy)
    reporter: Reporter = field(default_factory=Reporter)
    # These hear each announcement, after the reporter and the lifecycle events.
    listeners: Sequence[Listener] = ()
    # With None, warnings go to the log and the reporter.
    warn: Callable[[str], None] | None = None
    dry_values: DryRunValues = field(default_factory=DryRunValues)
    # Unless this is set, branches run in written order.
    concurrent: bool = False
    # Whether the project's post-action checks run.
    checks_actions: bool = False
    reads_repository: bool = True
    # These override the pipeline's own variables.
    env: Mapping[str, str] = field(default_factory=dict)
