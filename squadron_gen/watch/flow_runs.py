"""List a deployment's runs."""

from itertools import count
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import TERMINAL_STATES, FlowRun, StateType
from prefect.client.schemas.sorting import FlowRunSort

from squadron_gen.runtime.hosting.flow_runs import TAG

_PAGE = 200
_LIVE = [state for state in StateType if state not in TERMINAL_STATES]


def is_live(run: FlowRun) -> bool:
    return run.state_type in _LIVE


def live_runs(client: SyncPrefectClient, deployment: UUID) -> list[FlowRun]:
    """Without the alarms, which never get the tag."""
    return _runs(client, deployment, TAG, state={"type": {"any_": _LIVE}})


def runs_tagged(client: SyncPrefectClient, deployment: UUID, tag: str) -> list[FlowRun]:
    """The oldest first."""
    return sorted(_runs(client, deployment, tag), key=lambda run: run.created or 0)


def _runs(
    client: SyncPrefectClient, deployment: UUID, tag: str, **more: object
) -> list[FlowRun]:
    wanted = FlowRunFilter.model_validate(
        {"deployment_id": {"any_": [deployment]}, "tags": {"all_": [tag]}, **more}
    )
    found: list[FlowRun] = []
    for offset in count(0, _PAGE):
        found += client.read_flow_runs(
            flow_run_filter=wanted, sort=FlowRunSort.ID_DESC, limit=_PAGE, offset=offset
        )
        if len(found) < offset + _PAGE:
            break
    return found
