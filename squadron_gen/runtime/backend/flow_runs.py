"""Prefect's side of a run: the flow run that is being called, its tag and its state."""

import inspect
from typing import Any, NamedTuple
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext

from squadron_gen.common.identity import user_identity
from squadron_gen.common.values import Json
from squadron_gen.runtime.backend.input_store import reaching
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.replay import Invocation

# Marks the flow runs that are ours.
TAG = "squadron"
# The name of the Cancelled state after Ctrl-C, from which a run can be resumed.
INTERRUPTED = "Interrupted"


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
