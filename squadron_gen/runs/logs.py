"""Read what a run's steps did, once or as they go on."""

from collections.abc import Iterator

from squadron_gen.common.errors import UserError, suggest
from squadron_gen.common.values import ABSENT, Json, JsonMap, json_or_text, plain
from squadron_gen.runs.causes import cause_of_failure
from squadron_gen.runs.lookup import RunHandle
from squadron_gen.runtime.journal.drivers import live_driver
from squadron_gen.runtime.journal.records import Entry, usage_from_json
from squadron_gen.runtime.journal.tail import JournalTail
from squadron_gen.runtime.journal.transcripts import TranscriptStore, in_order
from squadron_gen.runtime.session.executions import ExecutionLog, ending, executions
from squadron_gen.runtime.session.outcome import (
    last_ending,
    moment,
    rows_from,
    usage_in,
    usage_to_envelope,
)
from squadron_gen.runtime.values import addresses

_ACTIVE = ("running", "scheduled")
_JSON_KEYS = {"call_id": "callId", "is_error": "isError", "is_cut": "isCut"}


class RunLog:
    """`step` is an id, a path or an address. A container stands for all that is in it."""

    def __init__(self, run: RunHandle, step: str | None) -> None:
        self.run, self._step = run, step
        self.journal = run.blank_journal()
        self._batches = TranscriptStore(self.journal.store).batches()
        self.journal.lenient = self._batches.lenient = True
        self._tail = JournalTail(self.journal, self._batches)
        self.status = ""

    def read(self) -> list[ExecutionLog]:
        """Raises UserError for a step that never ran."""
        self.status = self.run.status()
        return self._look()

    def _look(self) -> list[ExecutionLog]:
        self._tail.look()
        every = executions(self.journal, in_order(self._batches))
        if self._step is None:
            return every
        chosen = [each for each in every if _is_named(each, self._step)]
        if chosen or self.status in _ACTIVE:
            return chosen
        others = self._without_transcripts()
        if chosen := [each for each in others if _is_named(each, self._step)]:
            return chosen
        names = dict.fromkeys(_id_of(each) for each in [*every, *others])
        raise UserError(
            f'the run did not reach a step called "{self._step}";'
            f" {suggest(self._step, names)}"
        )

    def follow(self) -> Iterator[list[ExecutionLog]]:
        """Until the run ends, is killed, or waits for a person."""
        yield self.read()
        requests = 0
        while self.status in _ACTIVE:
            self._tail.wait(others=requests)
            requests = 0
            # While a process has the run, its state has nothing to add.
            if not live_driver(self.journal):
                self.run.flow_run = self.run.client.read_flow_run(self.run.id)
                self.status, requests = self.run.status(), 1
            yield self._look()

    def _without_transcripts(self) -> list[ExecutionLog]:
        """Steps that the flow works out itself, such as transforms and skipped ones."""
        if not (last := last_ending(self.journal)):
            return []
        found = []
        for address, (_, kind, result) in rows_from(last, self.journal).items():
            status = str(result.status)
            entry: Entry = {**ending(status, result), "at": last["at"]}
            found.append(
                ExecutionLog(address, address, kind, last["at"], status, [entry])
            )
        return found

    def summary(self) -> JsonMap:
        last = last_ending(self.journal)
        error = last["error"] if last and self.status == "failed" else None
        cause = cause_of_failure(self.run)
        if cause and not (error and error in cause):
            # It failed around its steps, perhaps before it had a journal.
            error = cause
        return plain(
            {
                "runId": str(self.run.id),
                "status": self.status,
                "error": error or ABSENT,
                "usage": usage_to_envelope(usage_in(self.journal)),
            }
        )


def _path(execution: ExecutionLog) -> str:
    """One of a step's several actions is named after both."""
    address = addresses.without_counts(execution.address.partition("!")[0])
    return address.removesuffix(f" {execution.kind}")


def _id_of(execution: ExecutionLog) -> str:
    return _path(execution).rpartition("/")[2]


def _is_named(execution: ExecutionLog, name: str) -> bool:
    address = execution.address.partition("!")[0]
    paths = address, addresses.without_counts(address), _path(execution)
    spellings = name, addresses.segment(name)
    return any(f"/{each}/" in f"/{path}/" for each in spellings for path in paths)


def execution_to_json(execution: ExecutionLog) -> JsonMap:
    agent, end = execution.last("agent"), execution.last("end")
    entries = sorted(execution.entries, key=lambda entry: entry["at"])
    about: JsonMap = {
        "address": execution.address,
        "id": _id_of(execution),
        "type": execution.kind,
        "status": execution.status,
        "startedAt": moment(execution.began),
        "adapter": agent.get("adapter", ABSENT),
        "model": agent.get("model") or ABSENT,
        "reply": end.get("reply", ABSENT),
        "error": end.get("error", ABSENT),
        "usage": usage_to_envelope(execution.usage),
    }
    return plain(about) | {"entries": [entry_to_json(entry) for entry in entries]}


def entry_to_json(entry: Entry) -> JsonMap:
    stored: dict[str, Json] = dict(entry)  # type: ignore[arg-type]
    data = {_JSON_KEYS.get(key, key): value for key, value in stored.items()}
    data["at"] = moment(entry["at"])
    if "usage" in entry:
        data["usage"] = usage_to_envelope(usage_from_json(entry["usage"]))
    if entry["kind"] == "call":
        data["arguments"] = json_or_text(str(data.pop("text")))
    return data
