"""One pass through a flow: what `Run` is given to carry out steps and keep the journal.

The same generated module is run, replayed, tested and dry-run. Only the mode differs.
"""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path

from squadron_gen.common.editions import FIRST_EDITION
from squadron_gen.hooks.manifest import load_bindings
from squadron_gen.hooks.plugins import Binding
from squadron_gen.runtime.approvals.rejections import Rejections
from squadron_gen.runtime.approvals.versions import Version
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.drivers import last_driver
from squadron_gen.runtime.journal.finally_records import REQUESTED
from squadron_gen.runtime.journal.journal import Journal, PendingRecords
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import Ending, Records, TimedDecision
from squadron_gen.runtime.journal.transcripts import TranscriptStore
from squadron_gen.runtime.session.announcements import (
    Announcement,
    Ended,
    Retried,
    Started,
)
from squadron_gen.runtime.session.changes import Changes, TrackedChanges
from squadron_gen.runtime.session.checkout import Checkout, TrackedCheckout, last_state
from squadron_gen.runtime.session.events import EventEmitter
from squadron_gen.runtime.session.flagged_items import Batches
from squadron_gen.runtime.session.mode import (
    Mode,
    Values,
    recorded_decision,
)
from squadron_gen.runtime.session.outcome import (
    Outcome,
    Row,
    ending_to_json,
    last_ending,
    usage_by_address,
)
from squadron_gen.runtime.session.run_files import RunFiles
from squadron_gen.runtime.session.scheduler import Scheduler
from squadron_gen.runtime.task.context import RunChannel, TaskContext
from squadron_gen.runtime.task.output import log
from squadron_gen.runtime.values.budget import Ledger
from squadron_gen.runtime.values.control_flow import StepFailed, Waiting
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.runtime.values.gate_settings import GateSettings
from squadron_gen.runtime.values.result import WAITING

CURRENT: ContextVar["Session | None"] = ContextVar("squadron_session", default=None)


class Session:
    """The state of one pass. All that is settled before it begins is in `mode`."""

    def __init__(
        self,
        run_id: str,
        journal: Journal,
        launch: Launch,
        parameters: Values,
        mode: Mode,
    ) -> None:
        self.run_id, self.journal, self.launch = run_id, journal, launch
        self.parameters, self.mode = parameters, mode
        self._warned: dict[str, object] = {}
        self.pending = PendingRecords(journal)
        self.rejections = Rejections(journal, self.pending)
        # Only a session that can be resumed has these; see `track`.
        self.version: Version | None = None
        self.checkout, self.changes = Checkout(), Changes()
        self.rows: dict[str, Row] = {}
        # By address, the ids of the Prefect task runs that each step ended with.
        self.task_runs: dict[str, frozenset[str]] = {}
        self.events = EventEmitter(run_id, launch, journal, self.rows, mode.name)
        self._listeners = (self._report, self.events.hear, *mode.listeners)
        ledger = Ledger(usage_by_address(journal).items())
        self.link = RunChannel(ledger, mode.reporter, retries=self._announce_retry)
        self.scheduler = Scheduler(journal, self.link.stop)
        driver = last_driver(journal)
        self._driver = driver["address"] if driver else 0
        self.outcome: Outcome | None = None
        self.error: BaseException | None = None
        self.redo: Sequence[str] = ()
        # A cancelled run has one more pass, in which only `finally` does anything new.
        self.is_cancelled = bool(journal.get(Records.CANCEL, REQUESTED))
        self.has_finally = False
        # The address of the step that `--until` named, once this pass has come to its end.
        self.stopped_after: str | None = None
        # By address, when each `wait` that has suspended its branch is to go on.
        self.wakeups: dict[str, float] = {}
        # By path, the `finally` of each sub-pipeline that waits, innermost first.
        self.unended: dict[str, Callable[[], object]] = {}
        # The status that the steps came to, whatever `finally` then did.
        self.own_status = ""
        self.batches = Batches(journal)
        ending = last_ending(journal)
        # The flow states them as it opens its `Run`.
        self.gate_settings = GateSettings()
        rows, duration = (ending["rows"], ending["duration"]) if ending else ([], 0)
        # Steps that leave no record of their own, such as transforms, are known by this.
        self.seen = {row[0] for row in rows if row[3]["status"] != WAITING}
        self.began = time.time() - duration / 1000

    def track(self, version: Version, *, is_own_clone: bool = False) -> None:
        """Bind this pass's gates to the pipeline's version, and its steps to the checkout.

        Nobody else touches a clone of the run's own, so that is taken as it is.
        """
        state = None if is_own_clone else last_state(self.journal)
        self.version = version
        self.checkout = TrackedCheckout(
            self.run_id, state, version.facts, self.warn, self.mode.host.is_waiting
        )
        if self.launch.edition > FIRST_EDITION:
            about = self.run_id, self.journal, self.link, self.warn
            self.changes = TrackedChanges(*about, is_own_clone=is_own_clone)

    @property
    def duration(self) -> int:
        """In milliseconds, over all the passes so far."""
        return round((time.time() - self.began) * 1000)

    @property
    def failed_step(self) -> str:
        """The address of the innermost step whose error ended the run, if one did."""
        error = self.outcome.error if self.outcome else None
        failed = [a for a, row in self.rows.items() if row.result.error == error]
        return failed[-1] if failed else ""

    @property
    def missed_until(self) -> str | None:
        until = self.launch.until
        return until if until and not choices.has_reached_until(self.journal) else None

    @cached_property
    def run_files(self) -> RunFiles:
        return RunFiles(self.launch, self.version)

    @cached_property
    def post_actions(self) -> list[Binding]:
        bindings = (
            load_bindings(Path(self.launch.cwd)) if self.mode.checks_actions else []
        )
        return [each for each in bindings if each.event == "post-action"]

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make this the session of any flow that is called meanwhile."""
        token = CURRENT.set(self)
        try:
            yield
        finally:
            CURRENT.reset(token)

    def play(self, function: Callable[..., object]) -> Outcome:
        """Without Prefect, take a flow's function from the top to wherever it stops."""
        with self.active(), suppress(StepFailed, Waiting):
            function(**self.parameters)
        assert self.outcome
        return self.outcome

    def announce(self, announcement: Announcement) -> None:
        for listener in self._listeners:
            listener(announcement)

    def _announce_retry(self, address: str, attempt: int) -> None:
        self.announce(Retried(address, attempt))

    def _report(self, announcement: Announcement) -> None:
        """The terminal's listener."""
        match announcement:
            case Started(address, kind):
                self.mode.reporter.started(address, kind)
            case Ended(address, kind, result):
                self.mode.reporter.finished(address, kind, result)

    def decision(self, gate: Gate) -> TimedDecision | None:
        """None leaves the gate waiting."""
        if self.mode.approver:
            return self.mode.approver(gate)
        return recorded_decision(self.journal, gate)

    def changed(self, kind: str, address: str, why: str) -> bool:
        """A record no longer fits the pipeline. True if it has been voided."""
        if kind != "container" and self.batches.keeps(address):
            return False
        if excused := self.journal.key(kind, address) in self.pending.provisional:
            self.journal.void([address])
        else:
            self.mode.edits.record_changed(address, why)
        return excused

    def outdated(self, gate_address: str) -> bool:
        """The work before a gate is not what it asked about. True if it has been voided."""
        if self.mode.edits.asks_again:
            self.journal.void([gate_address])
            self.warn(f'the work before "{gate_address}" has changed, so it asks again')
        return self.mode.edits.asks_again

    def keep_transcript(self, context: TaskContext) -> TranscriptStore:
        """Have a step that is about to run store what it does beside the journal."""
        journal = self.journal
        store = TranscriptStore(journal.store, journal.result_storage, self._driver)
        context.destination = store, self.rows[context.address].kind
        return store

    def warn(self, message: str) -> None:
        (self.mode.warn or self.report_warning)(message)

    def warn_once(self, message: str) -> None:
        """Once in a pass, however many branches say it."""
        if self._warned.setdefault(message, mine := object()) is mine:
            self.warn(message)

    def report_warning(self, message: str) -> None:
        log(logging.WARNING, message)
        self.mode.reporter.note(logging.WARNING, message)

    def ending(self) -> Ending:
        """The fields of the `end` record of a pass that came to an outcome."""
        assert self.outcome
        rows = {address: row for address, row in self.rows.items() if row.result.status}
        # Once met, a provisional record is guarded against edits like any other.
        confirmed = sorted(self.pending.provisional - self.pending.remaining.keys())
        ending = ending_to_json(self.outcome, rows, self.redo, self.journal)
        return {**ending, "confirmed": confirmed}

    def abandon(self, error: BaseException) -> None:
        """Something other than a step has gone wrong."""
        status = "failed" if isinstance(error, Exception) else "cancelled"
        self.events.run_ends(status, str(error), self.duration)
        self.checkout.close(status)
        self.error = error
        self.link.stop.set()
        self.mode.host.conclude(None)
