"""Host a pass in a Prefect flow run, and give that the state which the pass came to."""

import json
import logging
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import (
    ExitStack,
    contextmanager,
    suppress,
)
from pathlib import Path
from typing import Any, NoReturn, cast
from uuid import UUID

from opentelemetry import trace
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import State, StateType
from prefect.exceptions import Abort, ObjectNotFound, Pause, TerminationSignal
from prefect.input.run_input import keyset_from_paused_state
from prefect.states import Cancelled, Paused, Suspended
from prefect.utilities.urls import url_for
from pydantic import PrivateAttr

from squadron_gen import events
from squadron_gen.common.errors import UserError
from squadron_gen.common.masking import without_references
from squadron_gen.common.settings import get_setting
from squadron_gen.runtime.approvals import forms
from squadron_gen.runtime.approvals.gate import (
    approval_command,
    discard_unproven,
    needs_name,
    unchecked_rule,
)
from squadron_gen.runtime.approvals.trust import Trust
from squadron_gen.runtime.approvals.versions import Version
from squadron_gen.runtime.hosting import artifacts, audit_index
from squadron_gen.runtime.hosting.answers import AnswerWatch
from squadron_gen.runtime.hosting.events import (
    EventPublisher,
    command_to_approve,
    is_private_server,
)
from squadron_gen.runtime.hosting.flow_runs import (
    INTERRUPTED,
    SPENDING,
    STEP,
    ProgressLabels,
    flow_context,
    has_been_cancelled,
    is_being_cancelled,
    write_spending,
)
from squadron_gen.runtime.hosting.reminders import reminders_due
from squadron_gen.runtime.hosting.settings import Hosting, in_environment
from squadron_gen.runtime.hosting.tasks import Graph, TaskSubmitter
from squadron_gen.runtime.hosting.worker import recovery
from squadron_gen.runtime.hosting.worker.caps import CapWatch, budget_note
from squadron_gen.runtime.hosting.worker.deployed import DeployedPass
from squadron_gen.runtime.hosting.worker.outages import OutageWatch
from squadron_gen.runtime.hosting.worker.triggered import cause_of
from squadron_gen.runtime.hosting.worker.workspace import CloneSync
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.drivers import DriverClaim, mark_cut_off
from squadron_gen.runtime.journal.finally_records import (
    FINALLY,
    REQUESTED,
    SETTLED,
    owes_finally,
)
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.prefect_blocks import open_storage
from squadron_gen.runtime.journal.prefect_store import reaching
from squadron_gen.runtime.journal.records import Records, TimedDecision
from squadron_gen.runtime.journal.stores import PrefectUnavailable
from squadron_gen.runtime.session.announcements import (
    Announcement,
    Ended,
    Listener,
)
from squadron_gen.runtime.session.mode import (
    Clock,
    Host,
    Mode,
    Values,
    recorded_decision,
)
from squadron_gen.runtime.session.outcome import (
    Outcome,
    PipelineFailed,
    logs_of_failure,
    pause_note,
    spending_in,
)
from squadron_gen.runtime.session.replay import Plan
from squadron_gen.runtime.session.session import Session
from squadron_gen.runtime.steps.approvers import check_rerun
from squadron_gen.runtime.task.context import end_leftovers
from squadron_gen.runtime.task.output import Reporter, WithoutOurTracebacks, log
from squadron_gen.runtime.values.budget import SpentCap
from squadron_gen.runtime.values.gate import Gate

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_LONGEST_SLEEP = 300
# Long enough for a subscription's limit of five hours.
_LONGEST_LOCAL_SLEEP = 6 * 3600
_NO_SUBFLOW = (
    "and Prefect cannot pause a subflow; deploy the pipeline, and call it with"
    " squadron_gen.calling.run_pipeline"
)


def start_exporting() -> bool:
    """False if that is asked for and the extra is missing. A provider that is set stays."""
    is_unset = isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
    if not (is_unset and any(map(os.environ.get, _ENDPOINTS))):
        return True
    try:
        from opentelemetry.exporter.otlp.proto.http import trace_exporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider, export
    except ImportError:
        return False
    service = {"service.name": os.environ.get("OTEL_SERVICE_NAME", "squadron")}
    provider = TracerProvider(resource=Resource.create(service))
    exporter = trace_exporter.OTLPSpanExporter()
    provider.add_span_processor(export.BatchSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    return True


class _CompletedOutcome(State[Outcome]):
    """Prefect takes a message only from a state that the flow returns.

    Whoever calls the flow gets the outcome out of it. Code in the flow's own body gets
    this, so it has the outcome's attributes too.
    """

    _outcome: Outcome = PrivateAttr()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            return super().__getattr__(name)  # type: ignore[misc]
        return getattr(self._outcome, name)


def completed_with_message(outcome: Outcome) -> Outcome:
    state = _CompletedOutcome(
        type=StateType.COMPLETED,
        message=outcome.note,
        data=outcome,
    )
    state._outcome = outcome
    return cast(Outcome, state)


for _name in ("prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_name).addFilter(WithoutOurTracebacks())
# On import, since Prefect begins a flow's span before it calls the flow.
_TRACES = start_exporting()


def _where_stopped(session: Session) -> str:
    inside = tuple(f"{each}/" for each in choices.finally_addresses(session.journal))
    unfinished = [
        address
        for address, row in session.rows.items()
        if address.startswith(inside) and not row.result.status
    ]
    if not unfinished:
        return "before its end"
    return f'at "{unfinished[-1]}", so that step and those after it are not done'


class PrefectHost(Host, Clock):
    """`begin_pass` makes one."""

    keeps_time = True

    def __init__(
        self,
        client: SyncPrefectClient,
        run_id: UUID,
        driver: DriverClaim,
        parameters: Values,
        reporter: Reporter | None = None,
        deployed: DeployedPass | None = None,
    ) -> None:
        self._client, self._id, self._driver = client, run_id, driver
        self._journal, self._deployed = driver.journal, deployed
        self._graph = Graph(run_id, self._journal)
        self._submitter = TaskSubmitter(client, self._graph)
        listeners: list[Listener] = [self._graph.hear]
        if deployed:
            listeners.append(self._tell_labels)
        mode = Mode(
            name="run",
            performer=self._submitter,
            approver=self._verified_decision,
            host=self,
            saver=deployed,
            clock=self,
            reporter=reporter or Reporter(),
            listeners=listeners,
            concurrent=True,
            checks_actions=True,
        )
        launch = deployed.launch if deployed else Launch.read(self._journal)
        session = Session(str(run_id), self._journal, launch, parameters, mode)
        self.session = session
        self._initiator = session.launch.initiator
        self._refusals = forms.take_form_answers(self._journal, self._initiator)
        self._unchecked: set[str] = set()
        self._answers = AnswerWatch(self._journal, is_private=is_private_server(client))
        # Each gate that was told of while other branches worked: its token and reminder.
        self._told: set[tuple[str, int]] = set()
        session.scheduler.attend = self._attend_to_gates
        # A deployed pass is given one.
        self.outages: OutageWatch | None = None
        # Set once the flow's body has ended, though a task may still be winding down.
        self.concluded = threading.Event()
        self._progress = (
            ProgressLabels(client, run_id, session.link.ledger) if deployed else None
        )
        self._is_closed = False
        # Whether another flow waits for this pass, which then cannot pause.
        self.is_subflow = False
        # The steps that the last pass may have left half done.
        self._cut_off: Sequence[str] = ()
        if driver.number > 1:
            with reaching(client.api_url):
                client.update_flow_run_labels(run_id, {SPENDING: "", STEP: ""})
        driver.watch(self._is_to_stop, session.link.stop)

    def _is_to_stop(self) -> bool:
        """A run with a `finally` is cancelled by a record, since a worker would kill it."""
        session, journal = self.session, self._journal
        if self._progress:
            self._progress.keep_up()
        if session.is_cancelled:
            # Whoever ended the pass before may set Cancelled once more, and late.
            is_skipped = journal.fetch(Records.CANCEL, SETTLED)
            return bool(is_skipped) or is_being_cancelled(self._client, self._id)
        if has_been_cancelled(self._client, self._id):
            return True
        if not session.has_finally:
            return False
        # A run that has come to its own end is left to clean up.
        return not session.own_status and bool(journal.fetch(Records.CANCEL, REQUESTED))

    def begin(self, version: Version, plan: Plan | None) -> None:
        """`plan` is None unless this pass resumes the run."""
        session = self.session
        sync = self._deployed and self._deployed.sync
        session.track(version, is_own_clone=isinstance(sync, CloneSync))
        for address in plan.frontier if plan and self._driver.follows_crash else ():
            if end_leftovers(session.run_id, address):
                session.warn(f'"{address}" was still running from before, and is ended')
        if plan and self._driver.follows_crash and not session.is_cancelled:
            self._cut_off = plan.frontier
            mark_cut_off(self._journal, plan.frontier, self._driver.number)
        for reason in self._refusals.values() if plan else ():
            session.warn(f"the answer given in Prefect was not taken: {reason}")

    @contextmanager
    def in_flow(self, hosting: Hosting) -> Iterator[None]:
        """Take up what only the module knows. Entered in the flow, before any step."""
        session, run = self.session, flow_context().flow_run
        by = run.created_by.type if run.created_by else None
        unattended = run.auto_scheduled or by == "AUTOMATION" or bool(cause_of(run))
        self._trust = Trust(session.run_id, hosting.signers, unattended)
        self._trust.publish(self._journal)
        sync = self._deployed and self._deployed.sync
        hosting = in_environment(hosting, self._journal)
        self._saves_work = hosting.save_work or not isinstance(sync, CloneSync)
        if hosting.results:
            open_storage(hosting.results)
        self._journal.result_storage = hosting.results
        self._notices = EventPublisher(self._client, run, session)
        if not _TRACES:
            session.warn('spans are not exported: the "otel" extra is not installed')
        with ExitStack() as stack:
            stack.enter_context(events.listening(self._notices.forward))
            self._submitter.open(session, stack)
            yield

    def apply_gate_settings(self) -> None:
        """Call once the flow has stated them, and before any step."""
        check_rerun(self.session, self._cut_off, self._driver.number)
        self._require_answerable_gates()

    def _require_answerable_gates(self) -> None:
        """Refuse a new run whose gates could not wait, or could not tell who answers."""
        settings = self.session.gate_settings
        steps, gates = self._journal.every(Records.STEP), self._journal.every(
            Records.GATE
        )
        if steps or gates:
            return
        if self.is_subflow and settings.has_gates:
            raise UserError(f"this pipeline asks a person, {_NO_SUBFLOW}")
        needs_signers = settings.approvers and not settings.approvers.on_forge
        is_on_worker = bool(flow_context().flow_run.work_pool_name)
        if is_on_worker and needs_signers and not self._trust.signers:
            raise UserError(
                "this pipeline limits who may approve, and a deployed run cannot tell who"
                ' answers; add "signers", or ask on a pull request'
            )

    def _tell_labels(self, announcement: Announcement) -> None:
        if not self._progress:
            return
        self._progress.hear(announcement)
        if isinstance(announcement, Ended) and announcement.result.usage.output_tokens:
            self._progress.changed(self.session.changes.headline())

    def keep_to(self, caps: CapWatch) -> None:
        assert self._deployed
        self._deployed.caps = caps

    def spent_cap(self) -> SpentCap | None:
        caps = self._deployed.caps if self._deployed else None
        return caps.check() if caps else None

    def _attend_to_gates(self, gates: Sequence[Gate]) -> None:
        """They wait while other branches work."""
        # Those branches go on through an outage, and the next call tries again.
        with suppress(PrefectUnavailable):
            for gate in gates:
                notice = gate.token, reminders_due(self._journal, gate)
                if notice in self._told:
                    continue
                self._notices.gates_wait([gate])
                self._told.add(notice)
                command = command_to_approve(self._journal, gate)
                log(logging.INFO, f'"{gate.id}" is waiting. Answer it with: {command}')
            self._answers.look_if_due(gates)

    def _verified_decision(self, gate: Gate) -> TimedDecision | None:
        if gate.id not in self._unchecked and (
            warning := unchecked_rule(gate, self._initiator, self._trust)
        ):
            self._unchecked.add(gate.id)
            self.session.warn(warning)
        # Another process may have answered since the journal was read.
        self._answers.look([gate])
        if objection := discard_unproven(self._journal, gate, self._trust):
            self._refusals[gate.address] = objection
            self.session.warn(f"an answer was not taken: {objection}")
        return recorded_decision(self._journal, gate)

    def is_waiting(self, other_run: str) -> bool:
        with reaching(self._client.api_url), suppress(ValueError, ObjectNotFound):
            other = self._client.read_flow_run(UUID(other_run))
            return bool(other.state and not other.state.is_final())
        return False

    def publish_patch(self, gate: Gate, patch: str) -> str:
        page = artifacts.change(gate, patch)
        return artifacts.publish(
            self._client, self._id, f"change {gate.short_id}", page
        )

    def task_run_id(self, address: str) -> str:
        return str(self._graph.id_of(address))

    def wait(self, seconds: float) -> None:
        self.session.link.stop.wait(seconds)

    def suspends_for(self, seconds: float) -> bool:
        if not (self._deployed and self._deployed.can_suspend and self._saves_work):
            return False
        longest = get_setting("wait.suspend_after", Path(self.session.launch.cwd))
        return seconds > (_LONGEST_SLEEP if longest is None else int(longest))

    def pauses_for(self, seconds: float) -> bool:
        can_pause = not (self._deployed or self.is_subflow)
        return can_pause and seconds > _LONGEST_LOCAL_SLEEP

    def url(self) -> str:
        return url_for("flow-run", self._id) or ""

    def conclude(self, outcome: Outcome | None) -> None:
        try:
            if self.outages:
                self.outages.close()
            if outcome and not self._driver.superseded:
                audit_index.add_run(self._client, self._id, self.session)
            if self._deployed:
                session = self.session
                is_last = session.is_cancelled and not session.link.stop.is_set()
                self._deployed.save_work(outcome, session.warn, is_last=is_last)
            with reaching(self._client.api_url):
                if outcome:
                    self._raise_for(outcome)
                elif self._deployed and isinstance(
                    self.session.error, TerminationSignal
                ):
                    self._hand_back()
        finally:
            self.concluded.set()

    def _hand_back(self) -> None:
        """Unless the signal came because the run has been given another state."""
        if self._client.read_flow_run(self._id).state_type == StateType.RUNNING:
            self.close()
            recovery.hand_back(self._client, self._id, self._journal)
            raise Abort("the worker is stopping") from None

    def flow_result(self, outcome: Outcome) -> Outcome:
        return completed_with_message(outcome) if outcome.note else outcome

    def _raise_for(self, outcome: Outcome) -> None:
        if self._driver.superseded:
            outcome.status = "cancelled"
            outcome.error = "another process took over this run"
            raise Abort(outcome.error)
        if outcome.status == "failed":
            redone = (self._journal.get(Records.STEP, a) for a in self.session.redo)
            outcome.logs = logs_of_failure(outcome.run_id, redone)
            if self._progress:
                self._progress.changed(self.session.changes.headline())
                self._progress.at(self.session.failed_step)
                self._progress.send()
        if outcome.status in ("completed", "failed"):
            report = artifacts.summary(outcome, self.session.rows)
            artifacts.publish(
                self._client, self._id, f"summary {outcome.pipeline}", report
            )
        if outcome.status == "failed":
            raise PipelineFailed(outcome) from None
        if outcome.status == "completed":
            if outcome.problems:
                self._notices.problems_are_open(outcome)
            return
        by_request = has_been_cancelled(self._client, self._id) or bool(
            self.session.has_finally and self._journal.fetch(Records.CANCEL, REQUESTED)
        )
        if by_request or outcome.status == "cancelled":
            outcome.status, outcome.waiting = "cancelled", ()
            outcome.wakes_at = outcome.stopped_after = None
            # A run that had failed by then keeps its error.
            if end := choices.pipeline_end(self._journal, FINALLY):
                outcome.error = without_references(end.error)
            self._stop(outcome.error, for_good=by_request)
        if not self._deployed:
            if self.is_subflow:
                outcome.status, outcome.waiting = "failed", ()
                outcome.error = f"the run has to wait for a person, {_NO_SUBFLOW}"
                raise PipelineFailed(outcome) from None
            self._pause(outcome)
        with self._deployed.suspending(outcome):
            # All is put away first: the next pass may start the moment this one suspends.
            self.close()
            self._pause(outcome)

    def _stop(self, error: str | None, *, for_good: bool) -> NoReturn:
        session = self.session
        if session.is_cancelled and not session.link.stop.is_set():
            self._journal.put(Records.CANCEL, SETTLED)
        elif session.is_cancelled and owes_finally(self._journal):
            session.warn(
                f'"finally" was stopped {_where_stopped(session)}; to finish it:'
                f" squadron runs cancel {self._id}"
            )
        elif not for_good and owes_finally(self._journal):
            session.warn(
                '"finally" has not run, since the run can go on; to end it for good:'
                f" squadron runs cancel {self._id}"
            )
        name = "Cancelled" if for_good else INTERRUPTED
        state: State[object] = Cancelled(name=name, message=error)
        self._client.set_flow_run_state(self._id, state, force=True)
        raise Abort("the run was stopped") from None

    def _pause(self, outcome: Outcome) -> NoReturn:
        waiting, flow_run = outcome.waiting, self._client.read_flow_run(self._id)
        # No timeout: Prefect would fail the run at it, without running any of our code.
        paused = Suspended if flow_run.deployment_id else Paused
        if not waiting:
            why = pause_note(outcome.envelope(), is_deployed=bool(self._deployed))
            notes = why, budget_note(flow_run)
            log(logging.INFO, note := ". ".join(filter(None, notes)))
            idle: State[object] = paused(message=note)
            self._client.set_flow_run_state(self._id, idle)
            raise Pause(note, state=idle) from None
        gate = waiting[0]
        signed = self._trust.guards(gate)
        named = needs_name(gate, self._initiator)
        command = approval_command(gate, signed=signed, named=named)
        log(logging.INFO, f'"{gate.id}" is waiting. Answer it with: {command}')
        state: State[object] = paused(
            # A key that is used twice gives the old answer.
            pause_key=f"gate-{gate.short_id}-{self._driver.number}",
            message=f'Waiting for an answer to "{gate.id}" ({gate.short_id})',
        )
        keys = {str(name): key for name, key in keyset_from_paused_state(state).items()}
        state.state_details.run_input_keyset = keys
        self._client.set_flow_run_state(self._id, state)
        schema = forms.form_schema(gate, signed=signed, named=named)
        about = forms.form_description(
            gate, self._refusals.get(gate.address), signed=signed
        )
        self._journal.store.create(keys["schema"], json.dumps(schema))
        self._journal.store.create(keys["description"], json.dumps(about))
        self._notices.gates_wait(waiting)
        raise Pause(
            f'"{gate.id}" is waiting; answer it with: {command}', state=state
        ) from None

    def close(self) -> None:
        """Release the run, with its outcome if it came to one."""
        if self._deployed:
            with reaching(self._client.api_url):
                self._deployed.close(is_last=self.session.is_cancelled)
        # A step that was cut off has its cost in a meter, which only a reader sums.
        is_settled = self.session.outcome and not self.session.link.stop.is_set()
        if is_settled and not self._is_closed:
            write_spending(self._client, self._id, spending_in(self._journal))
        self._is_closed = True
        if self.session.outcome and not self._driver.superseded:
            self._driver.release(**self.session.ending())
        else:
            self._driver.release(cut_off=True)
