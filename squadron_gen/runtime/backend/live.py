"""The session that really runs: tasks on Prefect, the journal in the flow run."""

import logging
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import (
    AbstractContextManager,
    ExitStack,
    contextmanager,
    nullcontext,
    suppress,
)
from typing import TYPE_CHECKING, Any, NoReturn
from uuid import UUID

from prefect import settings
from prefect.cache_policies import NO_CACHE
from prefect.client.orchestration import SyncPrefectClient
from prefect.exceptions import Abort, ObjectNotFound, Pause
from prefect.states import Cancelled
from prefect.utilities.annotations import quote

from squadron_gen import events
from squadron_gen.common.values import Json
from squadron_gen.runtime.backend import artifacts, tracing
from squadron_gen.runtime.backend.clusters import Cluster
from squadron_gen.runtime.backend.event_publisher import EventPublisher
from squadron_gen.runtime.backend.flow_runs import (
    INTERRUPTED,
    flow_context,
    is_cancelled,
    register_run,
)
from squadron_gen.runtime.backend.graph import Graph
from squadron_gen.runtime.backend.states import completed_with_rejections
from squadron_gen.runtime.control_flow import Interrupted
from squadron_gen.runtime.gates import forms
from squadron_gen.runtime.gates.answers import (
    Gate,
    discard_unproven,
    needs_name,
    unchecked_rule,
)
from squadron_gen.runtime.gates.commands import approval_command
from squadron_gen.runtime.gates.trust import Trust
from squadron_gen.runtime.journal.driver_claims import DriverClaim
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import Record, Records
from squadron_gen.runtime.journal.result_storage import open_storage
from squadron_gen.runtime.journal.stores import InputStore, PrefectUnavailable, reaching
from squadron_gen.runtime.leftovers import end_leftovers
from squadron_gen.runtime.outcome import Outcome, PipelineFailed
from squadron_gen.runtime.planning import plan_unattended
from squadron_gen.runtime.replay import Changed, Invocation, Plan
from squadron_gen.runtime.reporting import Reporter, WithoutOurTracebacks, log
from squadron_gen.runtime.result import Result
from squadron_gen.runtime.retries import worth_retrying
from squadron_gen.runtime.session import Leaf, Session, TaskRun
from squadron_gen.runtime.step import Step
from squadron_gen.runtime.task_context import TaskContext
from squadron_gen.runtime.versions import Version, module_text

if TYPE_CHECKING:
    from squadron_gen.runtime.backend.hosting import Hosting

# Once a run is stopped: how long its tasks get to end their commands.
_STOP_SECONDS = 4

for _name in ("prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_name).addFilter(WithoutOurTracebacks())
# On import, since Prefect begins a flow's span before it calls the flow.
_TRACES = tracing.start_exporting()


class LiveSession(Session):
    concurrent = True

    def __init__(
        self,
        client: SyncPrefectClient,
        run_id: UUID,
        driver: DriverClaim,
        parameters: Mapping[str, Json],
        reporter: Reporter | None = None,
    ) -> None:
        journal = driver.journal
        super().__init__(
            str(run_id), journal, Launch.read(journal), parameters, reporter
        )
        self._client, self._id, self._driver = client, run_id, driver
        self._refusals = forms.take_form_answers(journal, self.launch.initiator)
        self._unchecked: set[str] = set()
        self._graph = Graph(run_id)
        # Set once the flow's body has ended, though a task may still be winding down.
        self.concluded = threading.Event()
        driver.watch(self._is_cancelled, self.link.stop)

    @contextmanager
    def hosted(self, hosting: "Hosting") -> Iterator[None]:
        """Take up what only the module knows. Entered in the flow, before any step."""
        run = flow_context().flow_run
        by = run.created_by.type if run.created_by else None
        unattended = run.auto_scheduled or by == "AUTOMATION"
        self._trust = Trust(self.run_id, hosting.signers, unattended)
        self._trust.publish(self.journal)
        if hosting.results:
            open_storage(hosting.results)
        self.journal.result_storage = hosting.results
        self._notices = EventPublisher(run, self.launch.pipeline)
        if not _TRACES:
            self.warn('spans are not exported: the "otel" extra is not installed')
        with ExitStack() as stack:
            stack.enter_context(events.listening(self._notices.forward))
            self._cluster = Cluster(stack)
            yield

    def _discreetly(self) -> AbstractContextManager[object]:
        """Outputs that are kept out of the journal are kept out of the logs too."""
        unlogged: dict[Any, bool] = {settings.PREFECT_LOGGING_TO_API_ENABLED: False}
        return (
            settings.temporary_settings(unlogged)
            if self.journal.result_storage
            else nullcontext()
        )

    def _is_cancelled(self) -> bool:
        with reaching(self._client.api_url):
            return is_cancelled(self._client.read_flow_run(self._id))

    def is_waiting(self, other_run: str) -> bool:
        with reaching(self._client.api_url), suppress(ValueError, ObjectNotFound):
            other = self._client.read_flow_run(UUID(other_run))
            return bool(other.state and not other.state.is_final())
        return False

    def decision(self, gate: Gate) -> Record | None:
        if gate.id not in self._unchecked and (
            warning := unchecked_rule(gate, self.launch.initiator, self._trust)
        ):
            self._unchecked.add(gate.id)
            self.warn(warning)
        # Another process may have answered since the journal was read.
        if not self.journal.get(Records.DECISION, gate.address):
            self.journal.fetch(Records.DECISION, gate.address)
        if objection := discard_unproven(self.journal, gate, self._trust):
            self._refusals[gate.address] = objection
            self.warn(f"an answer was not taken: {objection}")
        return super().decision(gate)

    def announce_resume(self, plan: Plan) -> None:
        for address in plan.frontier if self._driver.follows_crash else ():
            if end_leftovers(self.run_id, address):
                self.warn(f'"{address}" was still running from before, and is ended')
            self.warn(
                f'"{address}" may have been running when the run was cut off; it runs again'
            )
        for reason in self._refusals.values():
            self.warn(f"the answer given in Prefect was not taken: {reason}")

    def execute(
        self, task: Leaf, context: TaskContext, arguments: Mapping[str, Json]
    ) -> Result:
        # Quoted, or Prefect would search each large value for futures.
        values = {
            n: quote(v) if isinstance(v, dict | list) else v
            for n, v in arguments.items()
        }
        prepared = task.with_options(
            task_run_name=self._graph.name(context.address),
            # The journal is the only memory: a cache is empty on a fresh worker.
            cache_policy=NO_CACHE,
            persist_result=False,
            retry_condition_fn=worth_retrying(task.retry_condition_fn, context.place.deadline),  # type: ignore[arg-type]
        )
        upstream = self._graph.upstream(context.address)
        with self._discreetly():
            future = self._cluster.submit(prepared, Step(context), values, upstream)
        self.task_runs[context.address] = frozenset([str(future.task_run_id)])
        ended = threading.Event()
        future.add_done_callback(lambda _: ended.set())
        give_up = None
        try:
            while not ended.wait(0.2):
                if self.link.stop.is_set():
                    # A task that sleeps between retries cannot be woken.
                    give_up = give_up or time.monotonic() + _STOP_SECONDS
                    if time.monotonic() > give_up:
                        raise Interrupted
        except BaseException:
            self.link.stop.set()
            raise
        result: Result = future.result()
        if found := result.review:
            address, in_full = context.address, not self.journal.result_storage
            report = artifacts.review(address, found, in_full=in_full)
            key = f"review {self.launch.pipeline} {address}"
            artifacts.publish(self._client, self._id, key, report)
        return result

    def name_task_run(self, task_run: TaskRun, task: Leaf) -> None:
        self._graph.place(task_run, self.rows[task_run.address].id, task.name)

    def show(
        self, task_run: TaskRun, outcome: str, value: Json, *, is_new: bool
    ) -> frozenset[str]:
        address = task_run.address
        # The runtime's own gates, such as the budget's, are no steps.
        if not (row := self.rows.get(address)):
            return task_run.upstream
        self._graph.place(task_run, row.id)
        if is_new:
            with self._discreetly():
                self._graph.show(address, row.id, outcome, value)
        return frozenset([str(self._graph.id_of(address))])

    def changed(self, kind: str, address: str, why: str) -> bool:
        if not super().changed(kind, address, why):
            raise Changed({address: why})
        return True

    def wait(self, seconds: float) -> None:
        self.link.stop.wait(seconds)

    def abandon(self, error: BaseException) -> None:
        super().abandon(error)
        self.concluded.set()

    def conclude(self, outcome: Outcome) -> None:
        try:
            with reaching(self._client.api_url):
                self._raise_for(outcome)
        finally:
            self.concluded.set()

    def flow_result(self, outcome: Outcome) -> Outcome:
        return completed_with_rejections(outcome) if outcome.rejected else outcome

    def _raise_for(self, outcome: Outcome) -> None:
        if self._driver.superseded:
            outcome.status = "cancelled"
            outcome.error = "another process took over this run"
            raise Abort(outcome.error)
        if outcome.status in ("completed", "failed"):
            report = artifacts.summary(outcome, self.rows)
            artifacts.publish(
                self._client, self._id, f"summary {outcome.pipeline}", report
            )
        if outcome.status == "failed":
            raise PipelineFailed(outcome) from None
        if outcome.status == "completed":
            return
        if (by_request := self._is_cancelled()) or outcome.status == "cancelled":
            outcome.status, outcome.waiting = "cancelled", ()
            state: Json = Cancelled() if by_request else Cancelled(name=INTERRUPTED)
            self._client.set_flow_run_state(self._id, state, force=True)
            raise Abort("the run was stopped") from None
        self._pause(list(outcome.waiting))

    def _pause(self, waiting: list[Gate]) -> NoReturn:
        gate, flow_run = waiting[0], self._client.read_flow_run(self._id)
        signed = self._trust.guards(gate)
        named = needs_name(gate, self.launch.initiator)
        command = approval_command(gate, signed=signed, named=named)
        log(logging.INFO, f'"{gate.id}" is waiting. Answer it with: {command}')
        refusal, turn = self._refusals.get(gate.address), self._driver.number
        state = forms.pause(
            self._client,
            flow_run,
            self.journal,
            gate,
            turn=turn,
            refusal=refusal,
            signed=signed,
            named=named,
        )
        self._notices.gates_wait(self.journal, waiting)
        raise Pause(
            f'"{gate.id}" is waiting; answer it with: {command}', state=state
        ) from None

    def close(self) -> None:
        """Release the run, with its outcome if it came to one."""
        if self.outcome and not self._driver.superseded:
            self._driver.release(**self.ending())
        else:
            self._driver.release(cut_off=True)


@contextmanager
def own_session(name: str | None) -> Iterator[Session]:
    """The session of a flow that Python has called, not the command line or a worker."""
    client, flow, flow_run, parameters = called = flow_context()
    journal = Journal(InputStore(client, flow_run.id)).refresh()
    register_run(called, journal, name)
    forms.take_form_answers(journal, Launch.read(journal).initiator)
    version = Version(module_text(flow.fn))
    plan = (
        plan_unattended(
            journal,
            str(flow_run.id),
            Invocation(flow.fn, parameters, version),
            Launch.read(journal).cwd,
        )
        if journal.every(Records.DRIVER)
        else None
    )
    driver = DriverClaim(journal)
    if plan:
        plan.commit(journal)
    session = LiveSession(client, flow_run.id, driver, parameters)
    session.track(version)
    try:
        if plan:
            session.announce_resume(plan)
        yield session
    finally:
        with suppress(PrefectUnavailable):
            session.close()
