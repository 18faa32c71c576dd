"""Tell Prefect what a run is doing, as events that automations can act on."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.events import Event as PrefectEvent
from prefect.events import emit_event
from prefect.utilities.urls import url_for

from squadron_gen.common.durations import describe_duration
from squadron_gen.common.invisible import visible
from squadron_gen.common.values import Json
from squadron_gen.events import Event
from squadron_gen.runtime.approvals import change_text
from squadron_gen.runtime.approvals.gate import approval_command
from squadron_gen.runtime.approvals.trust import Trust
from squadron_gen.runtime.hosting.reminders import reminders_due
from squadron_gen.runtime.hosting.worker.recovery import send_events
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.prefect_store import reaching
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.session.outcome import Outcome
from squadron_gen.runtime.session.session import Session
from squadron_gen.runtime.task.output import storable
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.runtime.values.result import shorten

GATE_WAITING = "squadron.gate.waiting"
PROBLEMS_OPEN = "squadron.problems.open"
BUDGET_SPENT = "squadron.budget.spent"
RUN_SKIPPED = "squadron.run.skipped"
DEPLOYMENT_LABEL = "squadron.deployment"
# Far below the size at which Prefect refuses an event.
_TEXT_CHARACTERS = 4000
_LISTED_FILES = 10
_KEY_FOLDER = "~/.ssh"
# These say what a step's task run shows already.
_ROUTINE = ("step:start", "step:complete", "spawn:start", "spawn:complete")
# The API of each private server that this process uses.
PRIVATE_APIS: set[str] = set()


def is_private_server(client: SyncPrefectClient) -> bool:
    return str(client.api_url).rstrip("/") in PRIVATE_APIS


class EventPublisher:
    def __init__(
        self, client: SyncPrefectClient, run: FlowRun, session: Session
    ) -> None:
        self._run, self._session = run, session
        self._pipeline = session.launch.pipeline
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

    def gates_wait(self, gates: Iterable[Gate]) -> None:
        """Once for each gate and reminder: at a pause, or while other branches work."""
        journal = self._session.journal
        for gate in gates:
            is_first = journal.claim(Records.NOTICE, f"!{gate.token}")
            due = reminders_due(journal, gate)
            is_due = due and journal.claim(Records.NOTICE, f"!{gate.token}-{due}")
            if not (is_first or is_due):
                continue
            facts = _facts(self._run, journal, self._session)
            payload = {
                **facts,
                "stepId": gate.id,
                "address": gate.address,
                "prompt": gate.prompt,
                "changes": change_text.summary(gate, _LISTED_FILES) or facts["changes"],
                "differs": gate.differs,
                "patchUrl": gate.changes.url if gate.changes else "",
                "shortId": gate.short_id,
                "command": command_to_approve(journal, gate),
            }
            if not is_first:
                waited = describe_duration(due * (gate.remind or 0))
                payload |= {"reminder": due, "waited": waited}
            self._emit(GATE_WAITING, gate.address, payload)

    def problems_are_open(self, outcome: Outcome) -> None:
        """For a run that has completed all the same."""
        facts = _facts(self._run, self._session.journal, self._session)
        command = f"squadron runs show {self._run.id}"
        payload = {**facts, "message": outcome.note, "command": command}
        self._emit(PROBLEMS_OPEN, None, payload)

    def _emit(
        self, name: str, address: str | None, payload: Mapping[str, Json]
    ) -> None:
        resource = _resource(self._run, self._pipeline, address)
        emit_event(name, resource, payload=_payload(self._run, self._pipeline, payload))


class Notice(NamedTuple):
    """An alert about a whole deployment. `command` shows more."""

    event: str
    message: str
    command: str


def send_notice(
    client: SyncPrefectClient,
    run: FlowRun,
    journal: Journal,
    notice: Notice,
    session: Session | None = None,
) -> None:
    """At once, since no other run will send it. A skipped run has no `session`."""
    pipeline = Launch.read(journal).pipeline
    told = {"message": notice.message, "command": notice.command}
    event = {
        "event": notice.event,
        "resource": _resource(run, pipeline, None),
        "payload": _payload(run, pipeline, _facts(run, journal, session) | told),
    }
    with reaching(client.api_url):
        send_events(client, [PrefectEvent.model_validate(event)])


def _facts(run: FlowRun, journal: Journal, session: Session | None) -> dict[str, Json]:
    """What every alert names."""
    deployed = journal.get(Records.DEPLOYED, 1)
    return {
        "environment": deployed.get("environment") if deployed else None,
        "costUsd": round(session.link.ledger.total.cost_usd, 6) if session else 0,
        "changes": session.changes.headline() if session else "",
        "url": url_for(run),
    }


def _resource(run: FlowRun, pipeline: str, address: str | None) -> dict[str, str]:
    resource = {
        "prefect.resource.id": f"squadron.run.{run.id}"
        + (f".{address}" if address else ""),
        "prefect.resource.name": address or pipeline,
        "squadron.pipeline": pipeline,
        DEPLOYMENT_LABEL: str(run.deployment_id or ""),
    }
    return {key: _brief(value) for key, value in resource.items() if value}


def _payload(run: FlowRun, pipeline: str, own: Mapping[str, Json]) -> dict[str, Json]:
    whole = {"pipeline": pipeline, "runId": str(run.id), **own}
    return {
        key: _brief(value) if isinstance(value, str) else value
        for key, value in whole.items()
    }


def command_to_approve(journal: Journal, gate: Gate) -> str:
    """It works whether or not the run has paused, and for whoever may approve."""
    is_signed = Trust.read(journal).guards(gate)
    asked = replace(gate, token=gate.short_id)
    if is_signed:
        # The key tells the name.
        asked = replace(asked, approvers=(), required_approvers=())
    command = approval_command(asked, signed=False, named=False)
    needs_values = any(f.required and f.default is None for f in gate.input_fields)
    if needs_values and not gate.on_forge:
        # This asks for them. An example in their place would be taken as the answer.
        command = f"squadron resume --token {gate.short_id}"
    return f"{command} --key {_KEY_FOLDER}" if is_signed else command


def _brief(text: str) -> str:
    return storable(shorten(visible(text), _TEXT_CHARACTERS))
