"""Prefect's side of a run: its flow run, with its tag, state and labels."""

import inspect
import json
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any, NamedTuple
from uuid import UUID

import httpx
from prefect import Flow
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.context import FlowRunContext

from squadron_gen.common.identity import user_identity
from squadron_gen.common.invisible import visible
from squadron_gen.common.values import Json
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.prefect_store import reaching
from squadron_gen.runtime.journal.records import usage_from_json
from squadron_gen.runtime.session.announcements import (
    Announcement,
    TaskReturned,
    WorkBegan,
)
from squadron_gen.runtime.session.outcome import Spend
from squadron_gen.runtime.session.replay import Invocation
from squadron_gen.runtime.task.output import storable
from squadron_gen.runtime.values.budget import Ledger
from squadron_gen.runtime.values.result import shorten

# Marks the flow runs that are ours.
TAG = "squadron"
# The name of the Cancelled state after Ctrl-C, from which a run can be resumed.
INTERRUPTED = "Interrupted"
# The name of the Cancelled state of a run that `maxWaiting` kept from starting.
SKIPPED = "Skipped"
# The run's spending as JSON, from the end of one pass to the start of the next.
SPENDING = "squadron.spending"
# For alerts: the step that a deployed run is at, its cost so far, and its change.
STEP, COST, CHANGE = "squadron.step", "squadron.cost-usd", "squadron.change"
# Prefect copies a flow run's labels to each of its task runs.
_MOST_CHARACTERS = 6_000
_PAUSE_SECONDS = 1
# A cost grows with each of an agent's turns, which would take a request each.
_COST_SECONDS = 60


class CurrentFlow(NamedTuple):
    """The flow run that Prefect's engine is in the middle of."""

    client: SyncPrefectClient
    flow: Flow[..., Any]
    flow_run: FlowRun
    parameters: dict[str, Json]

    @property
    def invocation(self) -> Invocation:
        return Invocation(self.flow.fn, self.parameters)


def flow_context() -> CurrentFlow:
    context = FlowRunContext.get()
    if not context or not context.flow or not context.flow_run:
        raise RuntimeError("a Run is opened inside a flow; call the flow, not its .fn")
    client, flow, flow_run = context.client, context.flow, context.flow_run
    assert isinstance(client, SyncPrefectClient)
    # Prefect has filled in the defaults, so a None cannot be told from one left out.
    optional = {
        n for n, p in inspect.signature(flow.fn).parameters.items() if p.default is None
    }
    given = (context.parameters or {}).items()
    parameters = {
        n: value for n, value in given if value is not None or n not in optional
    }
    return CurrentFlow(client, flow, flow_run, parameters)


def register_run(called: CurrentFlow, journal: Journal, name: str | None) -> None:
    """Make a flow run one of ours, unless the command line has."""
    client, flow, flow_run, parameters = called
    module, function = inspect.getfile(flow.fn), flow.fn.__name__
    # A worker's user did not start the run.
    identity = None if flow_run.deployment_id else user_identity()
    Launch(
        name or flow.name,
        module=module,
        function=function,
        args=parameters,
        initiator=identity,
        identity=identity,
    ).record(journal)
    if TAG not in flow_run.tags:
        client.update_flow_run(flow_run.id, tags=[*flow_run.tags, TAG])


def is_cancelled(flow_run: FlowRun) -> bool:
    """Whether someone has cancelled the run for good, here or in Prefect's UI."""
    state = flow_run.state
    stopped = state and (state.is_cancelling() or state.is_cancelled())
    return bool(stopped and flow_run.state_name != INTERRUPTED)


def has_been_cancelled(client: SyncPrefectClient, run_id: UUID) -> bool:
    with reaching(client.api_url):
        return is_cancelled(client.read_flow_run(run_id))


def is_being_cancelled(client: SyncPrefectClient, run_id: UUID) -> bool:
    with reaching(client.api_url):
        return client.read_flow_run(run_id).state_type == StateType.CANCELLING


def forget_step(client: SyncPrefectClient, run_id: UUID) -> None:
    """So that the alert of a pass which cannot begin blames no step of an earlier one."""
    with suppress(httpx.HTTPError):
        client.update_flow_run_labels(run_id, {STEP: ""})


def read_spending(labels: Mapping[str, object]) -> list[Spend] | None:
    """None if only the journal can tell."""
    if not (text := labels.get(SPENDING)):
        return None
    rows = json.loads(str(text))
    return [Spend(step, model, usage_from_json(usage)) for step, model, usage in rows]


def write_spending(
    client: SyncPrefectClient, run_id: UUID, spending: Sequence[Spend]
) -> None:
    rows = [(each.step, each.model, asdict(each.usage)) for each in spending]
    if len(text := json.dumps(rows, separators=(",", ":"))) <= _MOST_CHARACTERS:
        # Without it a reader is only slower.
        with suppress(httpx.HTTPError):
            client.update_flow_run_labels(run_id, {SPENDING: text})


class ProgressLabels:
    """A run that is killed can say nothing more, so these are kept up as it goes."""

    def __init__(self, client: SyncPrefectClient, run_id: UUID, ledger: Ledger) -> None:
        self._client, self._id, self._ledger = client, run_id, ledger
        self._step, self._sent_at = "", 0.0
        self._sent: tuple[str, float, dict[str, str]] | None = None
        # Until this pass has looked, the label of an earlier one stands.
        self._change: dict[str, str] = {}
        self._running: list[str] = []

    def hear(self, announcement: Announcement) -> None:
        match announcement:
            case WorkBegan(address, is_task=True):
                self.at(address)
            case TaskReturned(address):
                self.ended(address)

    def at(self, address: str) -> None:
        self._running.append(address)
        self._step = storable(shorten(address, 200))
        if time.monotonic() - self._sent_at > _PAUSE_SECONDS:
            self.send()

    def ended(self, address: str) -> None:
        """Beside other steps, the run is at the latest of those that go on."""
        with suppress(ValueError, IndexError):
            self._running.remove(address)
            self._step = storable(shorten(self._running[-1], 200))

    def changed(self, headline: str) -> None:
        self._change = {CHANGE: storable(shorten(visible(headline), 400))}

    def keep_up(self) -> None:
        """Send a new step now, and a new cost now and then."""
        is_new_step = not self._sent or self._sent[0] != self._step
        if is_new_step or time.monotonic() - self._sent_at > _COST_SECONDS:
            self.send()

    def send(self) -> None:
        cost = round(self._ledger.total.cost_usd, 6)
        if (now := (self._step, cost, self._change)) != self._sent:
            with suppress(httpx.HTTPError):
                self._sent_at = time.monotonic()
                self._client.update_flow_run_labels(
                    self._id, {STEP: now[0], COST: cost, **now[2]}
                )
                self._sent = now
