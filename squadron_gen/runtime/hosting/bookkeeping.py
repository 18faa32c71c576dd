"""Flow runs that run nothing, and hold records which several processes share.

A flow run's inputs are the one store in which Prefect settles a race between writers, and
which needs no scope beyond those that a worker has.
"""

from collections.abc import Sequence

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import FlowRunCreate
from prefect.client.schemas.objects import FlowRun, State
from prefect.states import to_state_create

FLOW = "squadron-bookkeeping"


def open_record_run(
    client: SyncPrefectClient,
    key: str,
    name: str,
    state: State[object],
    tags: Sequence[str] = (),
) -> FlowRun:
    """The one with this key, which is made if there is none."""
    wanted = FlowRunCreate(
        flow_id=client.create_flow_from_name(FLOW),
        name=name,
        idempotency_key=key,
        state=to_state_create(state),
        tags=list(tags),
    )
    # The client's own method lacks the key.
    body = wanted.model_dump(mode="json", exclude_unset=True)
    return FlowRun.model_validate(
        client.request("POST", "/flow_runs/", json=body).json()
    )
