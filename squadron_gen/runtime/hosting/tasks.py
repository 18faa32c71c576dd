"""Run each step as a Prefect task: those of branches on a Dask cluster, if there is one."""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any
from uuid import UUID

from prefect.cache_policies import NO_CACHE
from prefect.client.orchestration import SyncPrefectClient
from prefect.context import FlowRunContext
from prefect.futures import PrefectTaskRunFuture
from prefect.utilities.annotations import quote
from prefect.utilities.callables import get_call_parameters

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.errors import UserError
from squadron_gen.runtime.hosting import artifacts
from squadron_gen.runtime.hosting.graph import Graph, private_logs
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.prefect_store import InputStore
from squadron_gen.runtime.journal.records import MeterRecord, Records, usage_from_json
from squadron_gen.runtime.journal.stores import PrefectUnavailable
from squadron_gen.runtime.journal.transcripts import TranscriptStore
from squadron_gen.runtime.session.executions import from_batches
from squadron_gen.runtime.session.mode import Leaf, Values
from squadron_gen.runtime.session.session import Session
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.output import Reporter, log
from squadron_gen.runtime.task.retries import worth_retrying
from squadron_gen.runtime.task.step import Step
from squadron_gen.runtime.values.control_flow import Interrupted
from squadron_gen.runtime.values.result import Result

_LOOK_SECONDS, _CLOUD_LOOK_SECONDS = 2, 8


class MeterWatch:
    """However many threads ask, it makes one request for all of them."""

    def __init__(self, store: InputStore, reporter: Reporter) -> None:
        self._store, self._reporter = store, reporter
        self._pause = _CLOUD_LOOK_SECONDS if store.is_rate_limited else _LOOK_SECONDS
        self._latest: dict[str, MeterRecord] = {}
        self._lock, self._due = threading.Lock(), 0.0

    def readings(self) -> dict[str, MeterRecord]:
        """By execution. Empty unless a person is watching."""
        with self._lock, suppress(PrefectUnavailable):
            if self._reporter.is_live and time.monotonic() >= self._due:
                self._due = time.monotonic() + self._pause
                fresh = Journal(self._store).refresh(Records.METER)
                self._store.known |= fresh.records.keys()
                self._latest = self._latest | {
                    meter["execution"]: meter for meter in fresh.every(Records.METER)
                }
        return self._latest

    def report(self, execution: str) -> None:
        if meter := self.readings().get(execution):
            usage = usage_from_json(meter["usage"])
            self._reporter.working(meter["step"], meter["tool"], usage)


ADDRESS = "SQUADRON_DASK_ADDRESS"
# Once a run is stopped: how long its tasks get to end their commands.
_STOP_SECONDS = 4


class TaskSubmitter:
    """Made in the flow's thread, whose own steps stay beside the working tree."""

    def __init__(
        self,
        session: Session,
        client: SyncPrefectClient,
        graph: Graph,
        stack: ExitStack,
    ) -> None:
        self._session, self._client, self._graph = session, client, graph
        self._flow_thread = threading.current_thread()
        context = FlowRunContext.get()
        assert context
        self._local = context.task_runner
        store = InputStore(client, UUID(session.run_id))
        self._meters = MeterWatch(store, session.mode.reporter)
        address = os.environ.get(ADDRESS)
        self._cluster = _connect(address, stack) if address else self._local

    def __call__(self, task: Leaf, context: TaskContext, values: Values) -> Result:
        session, address = self._session, context.address
        task = task.with_options(
            task_run_name=self._graph.name(address),
            # The journal is the only memory: a cache is empty on a fresh worker.
            cache_policy=NO_CACHE,
            persist_result=False,
            retry_condition_fn=worth_retrying(task.retry_condition_fn, context.step_env.deadline),  # type: ignore[arg-type]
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
