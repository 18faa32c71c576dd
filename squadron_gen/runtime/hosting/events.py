"""Tell Prefect what a run is doing, as events that automations can act on."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.events import emit_event
from prefect.utilities.urls import url_for

from squadron_gen.common.invisible import visible
from squadron_gen.common.values import Json
from squadron_gen.events import Event
from squadron_gen.runtime.approvals import change_text
from squadron_gen.runtime.approvals.gate import approval_command, needs_name
from squadron_gen.runtime.approvals.trust import Trust
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.prefect_store import reaching
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.session.outcome import Outcome
from squadron_gen.runtime.task.output import storable
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.runtime.values.result import shorten

GATE_WAITING = "squadron.gate.waiting"
PROBLEMS_OPEN = "squadron.problems.open"
DEPLOYMENT_LABEL = "squadron.deployment"
# Far below the size at which Prefect refuses an event.
_TEXT_CHARACTERS = 4000
_LISTED_FILES = 10
# These say what a step's task run shows already.
_ROUTINE = ("step:start", "step:complete", "spawn:start", "spawn:complete")
# The API of each private server that this process uses.
PRIVATE_APIS: set[str] = set()


def is_private_server(client: SyncPrefectClient) -> bool:
    return str(client.api_url).rstrip("/") in PRIVATE_APIS


class EventPublisher:
    def __init__(self, client: SyncPrefectClient, run: FlowRun, pipeline: str) -> None:
        self._run, self._pipeline = run, pipeline
        # On the private server, only an automation would listen.
        with reaching(client.api_url):
            is_unheard = is_private_server(client) and not client.read_automations()
            self._unheard = _ROUTINE if is_unheard else ()

    def forward(self, event: Event) -> None:
        """A waiting gate is told of by `gates_wait`."""
        if event.run_id != str(self._run.id) or event.type in (
            "gate:waiting",
            *self._unheard,
        ):
            return
        payload = event.to_json()
        # The flow run has the arguments already, and they may be too large for an event.
        data = {k: v for k, v in payload.pop("data").items() if k != "args"}
        name = f"squadron.{event.type.replace(':', '.')}"
        self._emit(name, event.address, payload | data)

    def gates_wait(self, journal: Journal, gates: Iterable[Gate]) -> None:
        """Once for each gate: when the run has paused, or while other branches work."""
        for gate in gates:
            if journal.claim(Records.NOTICE, f"!{gate.token}"):
                payload = {
                    "stepId": gate.id,
                    "address": gate.address,
                    "prompt": gate.prompt,
                    "changes": change_text.summary(gate, _LISTED_FILES),
                    "differs": gate.differs,
                    "patchUrl": gate.changes.url if gate.changes else "",
                    "shortId": gate.short_id,
                    "command": command_to_approve(journal, gate),
                    "url": url_for(self._run),
                }
                self._emit(GATE_WAITING, gate.address, payload)

    def problems_are_open(self, outcome: Outcome) -> None:
        """For a run that has completed all the same."""
        payload = {"message": outcome.note, "url": url_for(self._run)}
        self._emit(PROBLEMS_OPEN, None, payload)

    def _emit(
        self, name: str, address: str | None, payload: Mapping[str, Json]
    ) -> None:
        run = self._run
        resource = {
            "prefect.resource.id": f"squadron.run.{run.id}"
            + (f".{address}" if address else ""),
            "prefect.resource.name": address or self._pipeline,
            "squadron.pipeline": self._pipeline,
            DEPLOYMENT_LABEL: str(run.deployment_id or ""),
        }
        payload = {"pipeline": self._pipeline, "runId": str(run.id), **payload}
        emit_event(
            name,
            {key: _brief(value) for key, value in resource.items() if value},
            payload={
                key: _brief(value) if isinstance(value, str) else value
                for key, value in payload.items()
            },
        )


def command_to_approve(journal: Journal, gate: Gate) -> str:
    """It works whether or not the run has paused."""
    signed = Trust.read(journal).guards(gate)
    named = needs_name(gate, Launch.read(journal).initiator)
    by_short_id = replace(gate, token=gate.short_id)
    return approval_command(by_short_id, signed=signed, named=named)


def _brief(text: str) -> str:
    return storable(shorten(visible(text), _TEXT_CHARACTERS))
