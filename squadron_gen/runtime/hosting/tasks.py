"""Give each step its task run in Prefect. Branches use a Dask cluster, if there is one."""

import logging
import os
import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import partial
from typing import Any
from uuid import UUID, uuid5

from prefect import settings
from prefect import task as prefect_task
from prefect.cache_policies import NO_CACHE
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import RunInput, State, StateType, TaskRunResult
from prefect.context import FlowRunContext
from prefect.futures import PrefectTaskRunFuture
from prefect.task_engine import run_task_sync
from prefect.utilities.annotations import quote
from prefect.utilities.callables import get_call_parameters

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.errors import UserError
from squadron_gen.common.masking import without_references
from squadron_gen.common.values import Json, as_text
from squadron_gen.runtime.hosting import artifacts
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.prefect_store import InputStore
from squadron_gen.runtime.journal.records import MeterRecord, Records, usage_from_json
from squadron_gen.runtime.journal.stores import PrefectUnavailable
from squadron_gen.runtime.journal.tail import JournalTail
from squadron_gen.runtime.journal.transcripts import TranscriptStore
from squadron_gen.runtime.session.announcements import (
    Announcement,
    Shown,
    TaskReached,
    TaskRun,
)
from squadron_gen.runtime.session.executions import from_batches
from squadron_gen.runtime.session.mode import Leaf, Values
from squadron_gen.runtime.session.session import Session
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.output import Reporter, log
from squadron_gen.runtime.task.retries import worth_retrying
from squadron_gen.runtime.task.step import Step
from squadron_gen.runtime.values.control_flow import Interrupted
from squadron_gen.runtime.values.result import Result, shorten

_LOOK_SECONDS, _CLOUD_LOOK_SECONDS = 2, 8
# How the id of a step with no name ends.
_POSITION = re.compile(r"[a-z_]+-\d+( [a-z-]+)?")
ADDRESS = "SQUADRON_DASK_ADDRESS"
# Once a run is stopped: how long its tasks get to end their commands.
_STOP_SECONDS = 4


class Graph:
    """Names the task runs and joins them up, so that Prefect shows the pipeline."""

    def __init__(self, run_id: UUID, journal: Journal) -> None:
        self._run_id, self._journal = run_id, journal
        self._placed: dict[str, tuple[str, frozenset[str]]] = {}
        self._names: Counter[str] = Counter()
        self._lock = threading.Lock()

    def hear(self, announcement: Announcement) -> None:
        match announcement:
            case TaskReached(_, step_id, task_run, task_name):
                self._add(task_run, step_id, task_name)
            case Shown(address, step_id, task_run, outcome, value, is_new):
                self._add(task_run, step_id)
                if is_new:
                    self._show(address, step_id, outcome, value)

    def _add(self, task_run: TaskRun, step_id: str, task_name: str = "") -> None:
        """Replayed steps are placed too, so that a later pass takes no name twice."""
        name = task_name if task_name and _POSITION.fullmatch(step_id) else step_id
        name += task_run.suffix
        with self._lock:
            # A gate is shown again when it is answered in the pass that asked it.
            if task_run.address in self._placed:
                return
            self._names[name] += 1
            name += f" ({self._names[name]})" if self._names[name] > 1 else ""
            self._placed[task_run.address] = name, task_run.upstream

    def name(self, address: str) -> str:
        # Prefect reads it as a format string.
        return self._placed[address][0].replace("{", "{{").replace("}", "}}")

    def upstream(self, address: str) -> set[RunInput]:
        """Prefect takes these as further inputs of one of the task's parameters."""
        return {TaskRunResult(id=UUID(each)) for each in self._placed[address][1]}

    def id_of(self, address: str) -> UUID:
        """For a step that is no task. A gate keeps it from one pass to the next."""
        return uuid5(self._run_id, address)

    def _show(self, address: str, step_id: str, outcome: str, value: Json) -> None:
        """Prefect hears of a task run through events, so this makes no request."""
        named = _outcome.with_options(name=step_id, task_run_name=self.name(address))
        text = shorten(as_text(without_references(value)), 2000)
        with private_logs(self._journal):
            run_task_sync(
                named,
                task_run_id=self.id_of(address),
                parameters={"name": quote(outcome), "text": quote(text)},
                return_type="state",
                dependencies={"name": self.upstream(address)},
            )


def private_logs(journal: Journal) -> AbstractContextManager[object]:
    """Outputs that are kept out of the journal are kept out of the logs too."""
    unlogged: dict[Any, bool] = {settings.PREFECT_LOGGING_TO_API_ENABLED: False}
    is_private = journal.result_storage
    return settings.temporary_settings(unlogged) if is_private else nullcontext()


@prefect_task(cache_policy=NO_CACHE, persist_result=False)
def _outcome(name: str, text: str) -> State[None]:
    if text:
        log(logging.INFO, text)
    kind = StateType.PAUSED if name == "Waiting" else StateType.COMPLETED
    return State(type=kind, name=name)


class MeterWatch:
    """However many threads ask, it makes one request for all of them."""

    def __init__(self, store: InputStore, reporter: Reporter) -> None:
        self._reporter, self._journal = reporter, Journal(store)
        batches = TranscriptStore(store).batches()
        self._journal.lenient = batches.lenient = True
        self._tail = JournalTail(self._journal, batches)
        self._pause = _CLOUD_LOOK_SECONDS if store.is_rate_limited else _LOOK_SECONDS
        self._latest: dict[str, MeterRecord] = {}
        self._lock, self._due = threading.Lock(), 0.0

    def readings(self) -> dict[str, MeterRecord]:
        """By execution. Empty unless a person is watching."""
        with self._lock, suppress(PrefectUnavailable):
            if self._reporter.is_live and time.monotonic() >= self._due:
                self._due = time.monotonic() + self._pause
                self._tail.look()
                meters = self._journal.every(Records.METER)
                self._latest = {meter["execution"]: meter for meter in meters}
        return self._latest

    def report(self, execution: str) -> None:
        if meter := self.readings().get(execution):
            usage = usage_from_json(meter["usage"])
            self._reporter.working(meter["step"], meter["tool"], usage)


class TaskSubmitter:
    """The performer of a real run."""

    def __init__(self, client: SyncPrefectClient, graph: Graph) -> None:
        self._client, self._graph = client, graph

    def open(self, session: Session, stack: ExitStack) -> None:
        """Called in the flow's thread, whose own steps stay beside the working tree."""
        self._session = session
        self._flow_thread = threading.current_thread()
        context = FlowRunContext.get()
        assert context
        self._local = context.task_runner
        store = InputStore(self._client, UUID(session.run_id))
        self._meters = MeterWatch(store, session.mode.reporter)
        address = os.environ.get(ADDRESS)
        self._cluster = _connect(address, stack) if address else self._local

    def __call__(self, task: Leaf, context: TaskContext, values: Values) -> Result:
        session, address = self._session, context.address
        condition: Any = task.retry_condition_fn
        if task.retries:
            condition = worth_retrying(condition, context.step_env.deadline)
        task = task.with_options(
            task_run_name=self._graph.name(address),
            # The journal is the only memory: a cache is empty on a fresh worker.
            cache_policy=NO_CACHE,
            persist_result=False,
            retry_condition_fn=condition,
        )
        is_branch = threading.current_thread() is not self._flow_thread
        runner = self._cluster if is_branch else self._local
        given = dict(values)
        # Quoted, or Prefect would search each value for futures, and guess at edges.
        # Not for Dask, on the way to which a quote turns its value into nested lists.
        if runner is self._local:
            given = {name: quote(value) for name, value in values.items()}
        parameters = get_call_parameters(task.fn, (Step(context),), given)
        upstream = {next(iter(parameters)): self._graph.upstream(address)}
        transcripts = session.keep_transcript(context)
        with private_logs(session.journal):
            future = runner.submit(task, parameters, dependencies=upstream)
        session.task_runs[address] = frozenset([str(future.task_run_id)])
        kind = ActionKind(session.rows[address].kind)
        is_agent = kind.has(Trait.CALLS_MODEL)
        is_afar = is_agent and runner is not self._local
        look = partial(self._meters.report, context.execution) if is_afar else None
        try:
            result = _await(future, context.link.stop, look)
        finally:
            if is_agent and not context.link.stop.is_set():
                self._publish_transcript(address, transcripts)
        if found := result.review:
            in_full = not session.journal.result_storage
            report = artifacts.review(address, found, in_full=in_full)
            key = f"review {session.launch.pipeline} {address}"
            artifacts.publish(self._client, UUID(session.run_id), key, report)
        return result

    def _publish_transcript(self, address: str, transcripts: TranscriptStore) -> None:
        """Read back, so that it has what ran elsewhere, or before a pause or a kill."""
        session, found = self._session, None
        if not transcripts.result_storage:
            try:
                found = from_batches(transcripts.read(address))
            except UserError as error:
                log(logging.WARNING, f"No transcript artifact was made: {error}")
                return
            # Or each of a step's pauses would store all that came before it again.
            if found and found[-1].status == "paused":
                found = found[-1:]
        report = artifacts.transcript(session.run_id, address, found)
        key = f"transcript {session.launch.pipeline} {address}"
        artifacts.publish(self._client, UUID(session.run_id), key, report)


def _await(
    future: PrefectTaskRunFuture[Result],
    stop: threading.Event,
    look: Callable[[], None] | None,
) -> Result:
    ended, give_up = threading.Event(), None
    future.add_done_callback(lambda _: ended.set())
    try:
        while not ended.wait(0.2):
            if look:
                look()
            if stop.is_set():
                # A task that sleeps between retries cannot be woken.
                give_up = give_up or time.monotonic() + _STOP_SECONDS
                if time.monotonic() > give_up:
                    raise Interrupted
    except BaseException:
        stop.set()
        raise
    return future.result()


def _connect(address: str, stack: ExitStack) -> Any:
    try:
        from prefect_dask.task_runners import DaskTaskRunner
    except ImportError:
        raise UserError(
            f'{ADDRESS} is set, which needs the "dask" extra: pip install prefect-dask'
        ) from None
    runner = stack.enter_context(DaskTaskRunner(address=address))
    try:
        # Now, since branches that raced to connect would each make a client.
        _ = runner.client
    except (OSError, ValueError) as error:
        raise UserError(f"cannot use the Dask cluster at {address}: {error}") from None
    return runner
