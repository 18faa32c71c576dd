"""What `Run` is given to carry out steps and keep the journal.

The same generated module is run, replayed and dry-run; only its session differs.
"""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

from prefect import Task

from squadron_gen.common.values import ABSENT, Json
from squadron_gen.hooks.manifest import load_bindings
from squadron_gen.hooks.plugins import Binding
from squadron_gen.lifecycle.reviews.verdicts import Verdict
from squadron_gen.runtime.budget import Ledger
from squadron_gen.runtime.checkouts.state import last_state
from squadron_gen.runtime.checkouts.tracking import Checkout, TrackedCheckout
from squadron_gen.runtime.event_emitter import EventEmitter
from squadron_gen.runtime.gates.answers import Gate, expire
from squadron_gen.runtime.gates.rejections import Rejections
from squadron_gen.runtime.journal.backlog import PendingRecords
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import Records, TimedDecision
from squadron_gen.runtime.outcome import (
    Outcome,
    Row,
    ending_to_json,
    last_ending,
    usage_in,
)
from squadron_gen.runtime.reporting import Reporter, log
from squadron_gen.runtime.result import WAITING, Result
from squadron_gen.runtime.task_context import RunChannel, TaskContext
from squadron_gen.runtime.versions import Version

Leaf: TypeAlias = Task[Any, Result]

CURRENT: ContextVar["Session | None"] = ContextVar("squadron_session", default=None)


class TaskRun(NamedTuple):
    """A step's place in Prefect's graph."""

    address: str
    # What follows the step's name, such as " (round 2)".
    suffix: str
    upstream: frozenset[str]


class Session:
    """One pass through a flow, from the top."""

    # Whether branches get threads. Without them they run in written order.
    concurrent = False
    # What its events call this kind of run. With None it has no events.
    mode: str | None = "run"
    # Whether the project's post-action checks run, and whether git may be asked.
    checks_actions = True
    reads_repository = True
    # Variables that lie over the pipeline's own.
    env: Mapping[str, str] = MappingProxyType({})

    def __init__(
        self,
        run_id: str,
        journal: Journal,
        launch: Launch,
        parameters: Mapping[str, Json],
        reporter: Reporter | None = None,
    ) -> None:
        self.run_id, self.journal, self.launch = run_id, journal, launch
        self.parameters, self.reporter = parameters, reporter or Reporter()
        self.backlog = PendingRecords(journal)
        self.rejections = Rejections(journal, self.backlog)
        # Only a session that can be resumed has these; see `track`.
        self.version: Version | None = None
        self.checkout = Checkout()
        self.rows: dict[str, Row] = {}
        # By address, the ids of the Prefect task runs that each step ended with.
        self.task_runs: dict[str, frozenset[str]] = {}
        self.events = EventEmitter(run_id, launch, journal, self.rows, self.mode)
        ledger = Ledger(usage_in(journal))
        self.link = RunChannel(ledger, self.reporter, retries=self.events.retries)
        self.outcome: Outcome | None = None
        self.error: BaseException | None = None
        self.redo: Sequence[str] = ()
        ending = last_ending(journal) or {"rows": [], "duration": 0}
        # Steps that leave no record of their own, such as transforms, are known by this.
        self.seen = {row[0] for row in ending["rows"] if row[3]["status"] != WAITING}
        self.began = time.time() - ending["duration"] / 1000

    def track(self, version: Version, *, is_own_clone: bool = False) -> None:
        """Bind this pass's gates to the pipeline's version, and its steps to the checkout.

        Nobody else touches a clone of the run's own, so that is taken as it is.
        """
        state = None if is_own_clone else last_state(self.journal)
        self.version = version
        self.checkout = TrackedCheckout(
            self.run_id, state, version.facts, self.warn, self.is_waiting
        )

    def is_waiting(self, other_run: str) -> bool:
        """Whether a run that was left at a gate is still there."""
        return True

    @cached_property
    def post_actions(self) -> list[Binding]:
        bindings = load_bindings(Path(self.launch.cwd)) if self.checks_actions else []
        return [each for each in bindings if each.event == "post-action"]

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make this the session of any flow that is called meanwhile."""
        token = CURRENT.set(self)
        try:
            yield
        finally:
            CURRENT.reset(token)

    def execute(
        self, task: Leaf, context: TaskContext, arguments: Mapping[str, Json]
    ) -> Result:
        """Carry out a step that has no record. Raises StepFailed if it fails."""
        raise NotImplementedError

    def changed(self, kind: str, address: str, why: str) -> bool:
        """A record no longer fits the pipeline. True if it has been voided."""
        if excused := self.journal.key(kind, address) in self.backlog.provisional:
            self.journal.void([address])
        return excused

    def outdated(self, gate_address: str) -> bool:
        """The work before a gate is not what it asked about. True if it has been voided."""
        self.journal.void([gate_address])
        self.warn(f'the work before "{gate_address}" has changed, so it asks again')
        return True

    def decision(self, gate: Gate) -> TimedDecision | None:
        if gate.has_expired(time.time()):
            expire(self.journal, gate)
        return self.journal.get(Records.DECISION, gate.address)

    def enters(self, step_id: str, address: str) -> None:
        """Called before each step starts."""

    def meets_checkpoint(self, address: str, trigger: str) -> None:
        """Called at each checkpoint, whether or not it will pause."""

    def objected(self, error: str) -> None:
        """Called when a check objects, by a session that would rather record nothing."""

    def wait(self, seconds: float) -> None:
        """Let time pass between the attempts of a container."""

    def show(
        self, task_run: TaskRun, outcome: str, value: Json, *, is_new: bool
    ) -> frozenset[str]:
        """Make a step that is no task visible beside them. Returns what the next follows."""
        return task_run.upstream

    def name_task_run(self, task_run: TaskRun, task: Leaf) -> None:
        """Called for each task, whether it will be replayed or carried out."""

    def stand_in_for(
        self, child: Callable[..., None], args: Mapping[str, Json]
    ) -> Json:
        """An output to use without running a sub-pipeline, or ABSENT to run it."""
        return ABSENT

    def stand_in_for_list(self) -> list[Json] | None:
        """Items for a loop that was not given a list, or None to fail it."""
        return None

    def stand_in_for_verdict(self) -> Verdict | None:
        """A verdict for a step that judges nothing in this session."""
        return None

    def warn(self, message: str) -> None:
        log(logging.WARNING, message)
        self.reporter.note(logging.WARNING, message)

    def ending(self) -> dict[str, Json]:
        """The fields of the `end` record of a pass that came to an outcome."""
        assert self.outcome
        rows = {address: row for address, row in self.rows.items() if row.result.status}
        # Once met, a provisional record is guarded against edits like any other.
        confirmed = sorted(self.backlog.provisional - self.backlog.unmet.keys())
        ending = ending_to_json(self.outcome, rows, self.redo, self.journal)
        return {**ending, "confirmed": confirmed}

    def abandon(self, error: BaseException) -> None:
        """Called instead of `conclude` when something other than a step goes wrong."""
        self.error = error
        self.link.stop.set()

    def conclude(self, outcome: Outcome) -> None:
        """Called as the flow's body ends, to raise whatever Prefect should see."""

    def flow_result(self, outcome: Outcome) -> Outcome:
        """What the flow's function is to return."""
        return outcome
