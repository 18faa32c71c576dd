"""Wake a suspended run: for an answer, at a gate's deadline, or when a `wait` is over.

Prefect's own pause timeout fails a run without running any of its code. An alarm is
a short run of the same deployment, scheduled for the deadline, that wakes the first.
An automation schedules it again if its worker does not see it through.
"""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import NoReturn
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentFlowRunCreate
from prefect.client.schemas.objects import FlowRun, State, StateType
from prefect.exceptions import Abort, ObjectNotFound
from prefect.states import Cancelled, Completed, Scheduled, to_state_create

from squadron_gen.runtime.hosting.flow_runs import is_cancelled
from squadron_gen.runtime.journal.drivers import live_driver
from squadron_gen.runtime.journal.finally_records import REQUESTED, owes_finally
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.prefect_store import InputStore
from squadron_gen.runtime.journal.records import Records

# How an alarm's name and idempotency key start.
ALARM_NAME, ALARM_KEY = "deadline-of-", "squadron-alarm-"
# The states that it ends in.
RANG, UNNEEDED = "Rang", "Unneeded"
_ALARM = re.compile(rf"{ALARM_KEY}([0-9a-f-]{{36}})-\d+")
# A worker that starts a run is sent the events of the last minute, an old cancel too.
_WORKER_SECONDS = 90
_LOOK_SECONDS, _CLOUD_LOOK_SECONDS = 2, 6


def wake(client: SyncPrefectClient, run_id: UUID) -> bool:
    """Have a worker take the run up again. False if it is not suspended."""
    if client.read_flow_run(run_id).state_type != StateType.PAUSED:
        return False
    state: State[object] = Scheduled(name="Resuming")
    client.set_flow_run_state(run_id, state)
    return True


def schedule_last_pass(
    client: SyncPrefectClient, run_id: UUID, journal: Journal
) -> None:
    """Have a worker take a cancelled run up once more, for its `finally`."""
    journal.put(Records.CANCEL, REQUESTED)
    client.set_flow_run_state(run_id, Scheduled(name="AwaitingFinally"), force=True)


def _see_last_pass_begin(
    client: SyncPrefectClient, run_id: UUID, journal: Journal
) -> None:
    """A worker that acts on a cancel sets Cancelled at a time of its own, over any state."""
    give_up = time.monotonic() + _WORKER_SECONDS
    pause = _CLOUD_LOOK_SECONDS if journal.store.is_rate_limited else _LOOK_SECONDS
    schedule_last_pass(client, run_id, journal)
    while time.monotonic() < give_up:
        time.sleep(pause)
        run = client.read_flow_run(run_id)
        if run.state_type in (StateType.SCHEDULED, StateType.PENDING):
            continue
        is_undone = is_cancelled(run) and owes_finally(journal.refresh())
        if not is_undone or live_driver(journal):
            return
        schedule_last_pass(client, run_id, journal)


def schedule_wakeup(
    client: SyncPrefectClient, run: FlowRun, journal: Journal, turn: int, at: float
) -> None:
    assert run.deployment_id
    due: State[object] = Scheduled(scheduled_time=datetime.fromtimestamp(at + 1, UTC))
    alarm = DeploymentFlowRunCreate(
        parameters=run.parameters,
        # A pinned run's arguments need not fit what is deployed now.
        enforce_parameter_schema=False,
        state=to_state_create(due),
        name=f"{ALARM_NAME}{run.name}",
        idempotency_key=f"{ALARM_KEY}{run.id}-{turn}",
        job_variables=run.job_variables,
        work_queue_name=run.work_queue_name,
    )
    created = create_run(client, run.deployment_id, alarm)
    journal.put(Records.ALARM, turn, id=str(created.id))


def create_run(
    client: SyncPrefectClient, deployment: UUID, wanted: DeploymentFlowRunCreate
) -> FlowRun:
    """The client's own method lacks a field, and sends a null that Cloud does not allow."""
    created = client.request(
        "POST",
        "/deployments/{id}/create_flow_run",
        path_params={"id": deployment},
        json=wanted.model_dump(mode="json", exclude_unset=True),
    )
    return FlowRun.model_validate(created.json())


def cancel_wakeup(client: SyncPrefectClient, journal: Journal) -> None:
    for record in journal.every(Records.ALARM)[-1:]:
        with suppress(ObjectNotFound):
            alarm = client.read_flow_run(UUID(record["id"]))
            if alarm.state_type == StateType.SCHEDULED:
                # To delete it, a worker would need the right to delete any run.
                state: State[object] = Cancelled(name=UNNEEDED)
                client.set_flow_run_state(alarm.id, state)


def run_to_wake(run: FlowRun) -> UUID | None:
    """The run to wake, if this one is an alarm."""
    found = _ALARM.fullmatch(run.idempotency_key or "")
    return UUID(found[1]) if found else None


def wake_and_exit(
    client: SyncPrefectClient, alarm: FlowRun, paused_run: UUID
) -> NoReturn:
    with suppress(ObjectNotFound):
        if not is_cancelled(client.read_flow_run(paused_run)):
            wake(client, paused_run)
        elif owes_finally(journal := Journal(InputStore(client, paused_run)).refresh()):
            _see_last_pass_begin(client, paused_run, journal)
    # Under a name of its own, so that nothing takes it for a run of the pipeline.
    state: State[object] = Completed(
        name=RANG, message=f"Run {paused_run} is due to go on"
    )
    client.set_flow_run_state(alarm.id, state, force=True)
    raise Abort("this run only wakes another run")
