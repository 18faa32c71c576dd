"""Find a run by what a person knows of it, and tell how it stands."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache, cached_property
from itertools import count
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.exceptions import ObjectNotFound

from squadron_gen.common.errors import UserError
from squadron_gen.compiler.emit.module import flow_name
from squadron_gen.runs.projects import ProjectRuns
from squadron_gen.runs.summaries import refuse_removed
from squadron_gen.runtime.hosting.flow_runs import TAG, is_cancelled
from squadron_gen.runtime.journal.drivers import (
    BeingRemoved,
    look_for_driver,
    was_cut_off,
)
from squadron_gen.runtime.journal.finally_records import REQUESTED
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.prefect_store import InputStore
from squadron_gen.runtime.journal.records import OutcomeRecord, Records
from squadron_gen.runtime.session.outcome import Outcome, last_ending, outcome_from
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.gate import Gate

_PAGE = 200
# Marks a run from when `gc` has begun on it.
BEING_REMOVED = "squadron-being-removed"
_PART_OF_ID = re.compile(r"[0-9a-f-]{4,36}")
_TOKEN = re.compile(r"[0-9a-f]{56}")
_SHORT_ID = re.compile(r"[0-9a-f]{8}")
_SETTLED = {
    StateType.COMPLETED: "completed",
    StateType.FAILED: "failed",
    StateType.PAUSED: "halted",
    StateType.CANCELLED: "interrupted",
    StateType.CRASHED: "interrupted",
    StateType.SCHEDULED: "scheduled",
}


class RunHandle:
    """A flow run of ours. Its journal is read on first use."""

    def __init__(self, client: SyncPrefectClient, flow_run: FlowRun) -> None:
        self.client, self.flow_run, self.id = client, flow_run, flow_run.id

    @property
    def is_being_removed(self) -> bool:
        return BEING_REMOVED in self.flow_run.tags

    def blank_journal(self) -> Journal:
        journal = Journal(InputStore(self.client, self.id))
        # A gate can be answered from a machine that cannot reach the workers' storage.
        journal.lenient = self.flow_run.deployment_id is not None
        return journal

    @cached_property
    def journal(self) -> Journal:
        return self.blank_journal().refresh()

    @cached_property
    def launch(self) -> Launch:
        return Launch.read(self.journal)

    def refresh(self) -> None:
        self.journal.refresh()
        self.flow_run = self.client.read_flow_run(self.id)

    def outcome(self, ending: OutcomeRecord) -> Outcome:
        return outcome_from(ending, self.journal, self.launch.pipeline, str(self.id))

    def is_decided(self, gate: Gate) -> bool:
        return self.journal.get(Records.DECISION, gate.address) is not None

    def is_cancelled(self) -> bool:
        """For good, though its `finally` may have yet to run."""
        is_asked = self.journal.get(Records.CANCEL, REQUESTED)
        return is_cancelled(self.flow_run) or bool(is_asked)

    def status(self) -> str:
        """running, halted, completed, failed, cancelled, interrupted or scheduled."""
        if is_cancelled(self.flow_run):
            return "cancelled"
        if self.flow_run.state_type in _SETTLED:
            return _SETTLED[self.flow_run.state_type]
        if (
            self.flow_run.deployment_id
            and self.flow_run.state_type == StateType.PENDING
        ):
            return "scheduled"
        # Prefect says Running after a kill, and after its form has been sent.
        journal = self.blank_journal()
        if look_for_driver(journal):
            return "running"
        ending = last_ending(journal.refresh("end"))
        return (
            ending["status"] if ending and not was_cut_off(journal) else "interrupted"
        )


def recent_runs(
    client: SyncPrefectClient,
    pipeline: str | None = None,
    *,
    unfinished: bool = False,
    since: datetime | None = None,
) -> Iterator[RunHandle]:
    """Newest first."""
    state = {"state": {"type": {"not_any_": ["COMPLETED"]}}} if unfinished else {}
    for listed in listed_runs(client, run_filters(pipeline, since, **state)):
        yield RunHandle(client, FlowRun.model_validate(listed))


def run_filters(
    pipeline: str | None, since: datetime | None = None, **criteria: object
) -> dict[str, object]:
    """As Prefect's API takes them. `criteria` are more of a `FlowRunFilter`'s."""
    criteria = {"tags": {"all_": [TAG]}, **criteria}
    if since:
        criteria["expected_start_time"] = {"after_": since.isoformat()}
    flows = {"name": {"any_": [flow_name(pipeline)]}} if pipeline else {}
    return {"flows": flows, "flow_runs": criteria}


def listed_runs(
    client: SyncPrefectClient, filters: dict[str, object]
) -> Iterator[dict[str, Any]]:
    """Newest first, as Prefect's JSON. A `FlowRun` takes three times as long to read."""
    wanted = {**filters, "sort": "EXPECTED_START_TIME_DESC"}
    for offset in count(0, _PAGE):
        body = {**wanted, "limit": _PAGE, "offset": offset}
        page = client.request("POST", "/flow_runs/filter", json=body).json()
        yield from page
        if len(page) < _PAGE:
            return


def pipeline_names(client: SyncPrefectClient) -> Callable[[RunHandle], str]:
    """A function that names a run's pipeline, and asks once for each."""
    read_flow = cache(client.read_flow)
    return lambda run: read_flow(run.flow_run.flow_id).name


def latest_run(client: SyncPrefectClient, pipeline: str | None) -> RunHandle:
    """Of the project in the present folder."""
    project, newest = ProjectRuns(client, Path.cwd()), None
    for run in recent_runs(client, pipeline):
        if project.includes(run.flow_run):
            return _whole(run)
        newest = newest or run
    none = f'"{pipeline}" has no runs' if pipeline else "there are no runs yet"
    if not newest:
        raise UserError(none)
    raise UserError(
        f"{none} in {project.root}. The latest of another project is {newest.id};"
        " `squadron runs` lists them all"
    )


def require_one_waiting(client: SyncPrefectClient, pipeline: str | None) -> None:
    """An answer for `latest` could be meant for any run of the project that has asked."""
    project, name_of = ProjectRuns(client, Path.cwd()), pipeline_names(client)
    rows = [
        f"  {run.id}  {name_of(run)}: {gate.id}"
        for run in recent_runs(client, pipeline, unfinished=True)
        if run.flow_run.state_type in (StateType.PAUSED, StateType.RUNNING)
        and project.includes(run.flow_run)
        and (gate := _waiting_gate(run))
    ]
    if len(rows) > 1:
        advice = "name one by its id, or its gate with --token:"
        raise UserError("\n".join([f"several runs are waiting; {advice}", *rows]))


def _waiting_gate(run: RunHandle) -> Gate | None:
    journal = run.blank_journal().refresh("void").refresh("gate").refresh("decision")
    for record in journal.current(Records.GATE).values():
        if not journal.get(Records.DECISION, record["address"]):
            return Gate.from_record(record)
    return None


def open_gates(journal: Journal) -> list[Gate]:
    """Those that can still be answered: in time, and in no container that has ended."""

    def is_open(gate: Gate) -> bool:
        around = (path[:-1] for path in addresses.scopes_around(gate.address))
        return not (
            journal.get(Records.DECISION, gate.address)
            or gate.has_expired(time.time())
            or any(journal.get(Records.CONTAINER, address) for address in around)
        )

    gates = map(Gate.from_record, journal.current(Records.GATE).values())
    return list(filter(is_open, gates))


def announced_gates(journal: Journal) -> list[Gate]:
    """The open gates that people have been told of."""
    gates = open_gates(journal)
    return [gate for gate in gates if journal.get(Records.NOTICE, f"!{gate.token}")]


def gates_beside_work(run: RunHandle) -> list[Gate]:
    """Of a running run. For one that has asked nothing, that takes one request."""
    journal = run.blank_journal().refresh("gate")
    if journal.every(Records.GATE):
        for kind in "void", "decision", "container":
            journal.refresh(kind)
    return open_gates(journal)


def find_run(
    client: SyncPrefectClient, name: str, pipeline: str | None = None
) -> RunHandle:
    """By `latest`, an id, its start or end, a gate's token, or Prefect's name for the run."""
    if name == "latest":
        return latest_run(client, pipeline)
    with suppress(ValueError, ObjectNotFound):
        return _whole(RunHandle(client, client.read_flow_run(UUID(name))))

    def fits(run: RunHandle) -> bool:
        is_part = len(name) >= 4 and (
            str(run.id).startswith(name) or str(run.id).endswith(name)
        )
        return is_part or run.flow_run.name == name

    found = list(filter(fits, recent_runs(client)))
    if len(found) > 1:
        # The ids of scheduled runs begin with the time at which they were made.
        ids = [f"  {run.id}" for run in found[:10]]
        advice = "give a whole id, or its last 8 characters:"
        raise UserError(
            "\n".join([f'several runs are called "{name}"; {advice}', *ids])
        )
    if found:
        return _whole(found[0])
    with suppress(UserError):
        return find_by_token(client, name, pipeline)
    part = str(UUID(name[:32])) if _TOKEN.fullmatch(name) else name
    if _PART_OF_ID.fullmatch(part):
        refuse_removed(client, part)
    raise UserError(f'no run is called "{name}"; `squadron runs` lists them')


def _whole(run: RunHandle) -> RunHandle:
    if run.is_being_removed:
        raise BeingRemoved
    return run


def gates_named(journal: Journal, token: str) -> list[Gate]:
    """The gates, answered or voided ones too, that a token or short id names."""
    gates = map(Gate.from_record, journal.every(Records.GATE))
    return [gate for gate in gates if token in (gate.token, gate.short_id)]


def find_by_token(
    client: SyncPrefectClient, token: str, pipeline: str | None
) -> RunHandle:
    if _TOKEN.fullmatch(token):
        with suppress(ObjectNotFound):
            return _whole(RunHandle(client, client.read_flow_run(UUID(token[:32]))))
        refuse_removed(client, str(UUID(token[:32])))
        raise UserError(
            f"this token's run is not on the Prefect server at {client.api_url};"
            " set PREFECT_API_URL to the one that it was started on"
        )
    if not _SHORT_ID.fullmatch(token):
        raise UserError(
            f'"{token}" is neither a resume token nor an 8-character short id'
        )
    for run in recent_runs(client, pipeline, unfinished=True):
        if gates_named(run.blank_journal().refresh("gate"), token):
            return _whole(run)
    whose = f' of "{pipeline}"' if pipeline else ""
    raise UserError(
        f"no unfinished run{whose} has a gate {token}; it may already have been answered"
    )
