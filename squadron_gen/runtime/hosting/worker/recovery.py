"""See that a deployed run whose worker stops or dies is not left Running."""

import atexit
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.objects import FlowRun, State
from prefect.events import Event
from prefect.states import Crashed, Scheduled

from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.prefect_store import InputStore
from squadron_gen.runtime.journal.records import Records

# Events about a flow run, which the automations of its deployment wait for.
PASS_ENDED, MAY_RESUME = "squadron.pass.ended", "squadron.crash.may-resume"
HANDED_BACK = "HandedBack"
# How the messages start of the states that those automations set.
NO_HEARTBEAT = "Its worker has sent no heartbeat"
RESUMED = "It crashed, and is resumed."
_WATCH = Path(__file__).with_name("worker_watch.py")
# A run is not handed back after this many passes in a row that finished no step.
_IDLE_PASSES = 3


@contextmanager
def watching_the_worker(run: FlowRun, driver: int) -> Iterator[None]:
    about = run.id, run.state.id if run.state else "", driver, os.getppid()
    with subprocess.Popen(
        [sys.executable, "-P", _WATCH, *map(str, about)],
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watch:
        try:
            yield
        finally:
            watch.communicate(b"ended")


def after_kill(run: str, state: str, driver: int, *, was_stopped: bool) -> None:
    """Unless the worker or a person has given the run another state meanwhile."""
    with get_client(sync_client=True) as client:
        journal = Journal(InputStore(client, run_id := UUID(run)))
        # The next driver then need not wait for this one's claim to lapse.
        journal.put(Records.END, driver, cut_off=True)
        if str(client.read_flow_run(run_id).state_id) != state:
            return
        if was_stopped:
            hand_back(client, run_id, journal.refresh("driver").refresh("step"))
        else:
            killed: State[object] = Crashed(message="Its worker was killed.")
            client.set_flow_run_state(run_id, killed, force=True)


def hand_back(client: SyncPrefectClient, run_id: UUID, journal: Journal) -> None:
    """Have another worker go on with it."""
    passes = journal.every(Records.DRIVER)[-_IDLE_PASSES:]
    has_progress = any(r["at"] > passes[0]["at"] for r in journal.every(Records.STEP))
    state: State[object] = (
        Scheduled(name=HANDED_BACK, message="Its worker was stopped.")
        if has_progress or len(passes) < _IDLE_PASSES
        else Crashed(
            message=f"Its worker was stopped {_IDLE_PASSES} times in one step."
        )
    )
    client.set_flow_run_state(run_id, state, force=True)


def allow_resume(client: SyncPrefectClient, run: FlowRun, most: int) -> None:
    """Let the automation resume the next crash, unless there have been `most` already."""
    if most and sum(s.is_crashed() for s in client.read_flow_run_states(run.id)) < most:
        send_events(client, [event_of(run, MAY_RESUME)])


def announce_end_at_exit(run: FlowRun) -> None:
    """A heartbeat may follow the state that a pass sets, and would look like its last."""

    def announce() -> None:
        with suppress(httpx.HTTPError), get_client(sync_client=True) as client:
            send_events(client, [event_of(run, PASS_ENDED)])

    atexit.register(announce)


def event_of(run: FlowRun, name: str, **fields: object) -> Event:
    deployment = {
        "prefect.resource.id": f"prefect.deployment.{run.deployment_id}",
        "prefect.resource.role": "deployment",
    }
    resource = {"prefect.resource.id": f"prefect.flow-run.{run.id}"}
    return Event.model_validate(
        {"event": name, "resource": resource, "related": [deployment], **fields}
    )


def send_events(client: SyncPrefectClient, events: Sequence[Event]) -> None:
    """Not through `emit_event`, whose queue would be lost with the process."""
    client.request("POST", "/events", json=[e.model_dump(mode="json") for e in events])
