"""What a run has to do with the forge. It is read once for each pause, and kept in a label."""

import time
from typing import NamedTuple

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun
from pydantic import BaseModel, ValidationError

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.values import number_at
from squadron_gen.forge.settings import Location
from squadron_gen.runs.lookup import RunHandle
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.session.forge_records import AWAIT, Awaited, open_waits

_LABEL = "squadron.watch"
# A journal takes a few requests, and all of an account's runs share Cloud's limit.
_CLOUD_PAUSE_SECONDS = 1.5


class Wait(NamedTuple):
    step: str
    awaits: Awaited
    number: int
    commit: str


class RunNote(BaseModel):
    # The id of the state in which the journal was read.
    state: str = ""
    waits: list[Wait] = []
    # The pull requests that it has opened or waited on.
    pulls: list[int] = []
    # The news that it has been woken for.
    told: list[str] = []

    @property
    def numbers(self) -> set[int]:
        """Of all the issues and pull requests whose changes concern the run."""
        return {*self.pulls, *(wait.number for wait in self.waits)}

    def is_current(self, run: FlowRun) -> bool:
        return self.state == str(run.state_id)


def stored_note(run: FlowRun) -> RunNote:
    try:
        return RunNote.model_validate_json(str(run.labels.get(_LABEL, "{}")))
    except ValidationError:
        return RunNote()


def read_note(client: SyncPrefectClient, run: FlowRun, location: Location) -> RunNote:
    journal = RunHandle(client, run).journal
    if journal.store.is_rate_limited:
        time.sleep(_CLOUD_PAUSE_SECONDS)
    proposals = (
        record["result"].get("output")
        for record in journal.every(Records.STEP)
        if record["type"] == ActionKind.PULL_REQUEST
    )
    pulls = {int(number_at(output, "number")) for output in proposals}
    # Outputs may be in storage that is out of reach.
    pulls |= {record["number"] for record in journal.every(AWAIT) if record["commit"]}
    waits = [
        Wait(each.step, each.awaits, each.number, each.commit)
        for each in open_waits(journal)
        if each.location == location
    ]
    return RunNote(
        state=str(run.state_id),
        waits=waits,
        pulls=sorted(pulls - {0}),
        told=stored_note(run).told,
    )


def store_note(client: SyncPrefectClient, run: FlowRun, note: RunNote) -> None:
    if note != stored_note(run):
        client.update_flow_run_labels(run.id, {_LABEL: note.model_dump_json()})
