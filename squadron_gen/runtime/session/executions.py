"""Put together what each execution of a step did, from a journal and its transcripts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import cast

from squadron_gen.agents.protocol import Usage
from squadron_gen.common.values import as_text, compact_json
from squadron_gen.runtime.journal.drivers import last_driver, live_driver
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import (
    BatchRecord,
    Entry,
    Records,
    SpendRecord,
    StepRecord,
    result_from_json,
    usage_from_json,
    usage_to_json,
)
from squadron_gen.runtime.task.masking import as_shown
from squadron_gen.runtime.values.result import COMPLETED, FAILED, WAITING, Result

RUNNING, KILLED = "running", "killed"
_OUT_OF_REACH = "The rest is in result storage, which cannot be read from here."


@dataclass
class ExecutionLog:
    """Read again later, its `entries` start with the same ones."""

    key: str
    address: str
    kind: str
    began: float
    status: str = RUNNING
    entries: list[Entry] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)

    def last(self, kind: str) -> Entry:
        found = (entry for entry in reversed(self.entries) if entry["kind"] == kind)
        return next(found, Entry(kind=kind))

    def note(self, text: str, at: float) -> None:
        if self.last("note").get("text") != text:
            self.entries.append({"kind": "note", "at": at, "text": text})


def executions(journal: Journal, batches: Iterable[BatchRecord]) -> list[ExecutionLog]:
    """Oldest first, gates too. Read the journal before the batches that it may name."""
    last = last_driver(journal)
    # A later driver may have begun since the journal was read.
    first_live = last["address"] + (not live_driver(journal)) if last else 0
    found = {each.key: each for each in from_batches(batches, first_live)}
    for meter in journal.every(Records.METER):
        if execution := found.get(meter["execution"]):
            execution.usage = usage_from_json(meter["usage"])
    for step in journal.every(Records.STEP):
        _settle(found, step, step["type"], journal)
    for stop in journal.every(Records.SPEND):
        _settle(found, stop, "agent", journal)
    return sorted([*found.values(), *_gates(journal)], key=lambda each: each.began)


def from_batches(
    batches: Iterable[BatchRecord], first_live: int = 0
) -> list[ExecutionLog]:
    """Those of a driver before the number `first_live` are no longer running."""
    found: dict[str, ExecutionLog] = {}
    for batch in batches:
        key = batch["execution"]
        if key not in found:
            status = RUNNING if batch["driver"] >= first_live else KILLED
            found[key] = ExecutionLog(
                key, batch["step"], batch["type"], batch["began"], status
            )
        if "entries" in batch:
            found[key].entries += batch["entries"]
        else:
            found[key].note(_OUT_OF_REACH, batch["began"])
    for execution in found.values():
        said = execution.entries[-1].get("status")
        # Another attempt may follow a failed one.
        if said and (said, execution.status) != (FAILED, RUNNING):
            execution.status = said
    return list(found.values())


def _settle(
    found: dict[str, ExecutionLog],
    record: StepRecord | SpendRecord,
    kind: str,
    journal: Journal,
) -> None:
    """Complete an execution from the record of its end, or make one of that alone."""
    key, at = record.get("execution") or record["nonce"], record["at"]
    result = as_shown(result_from_json(record["result"]))
    if not (execution := found.get(key)):
        address, began = record["address"].partition("!")[0], at - _seconds(result)
        found[key] = execution = ExecutionLog(key, address, kind, began)
        execution.entries = [
            {**entry, "at": began} for entry in _told_by(record, result, journal)
        ]
    execution.entries += _missing_output(execution, result)
    said = execution.last("end")
    execution.status = result.status or said.get("status", "paused")
    execution.usage = result.usage if result.usage != Usage() else execution.usage
    # A check may have failed a step that had ended well.
    if said.get("status") != execution.status:
        execution.entries.append({**ending(execution.status, result), "at": at})


def _seconds(result: Result) -> float:
    return (result.duration or 0) / 1000


def _told_by(
    record: StepRecord | SpendRecord, result: Result, journal: Journal
) -> Iterator[Entry]:
    """What is known of an execution that has no transcript here."""
    launch = journal.get(Records.RUN, 1)
    if launch and record["at"] < launch["at"]:
        yield {"kind": "note", "text": "Reused from the run that this is a fork of."}
    elif "stored" in record:
        yield {"kind": "note", "text": _OUT_OF_REACH}
    elif "execution" not in record and (result.duration or result.usage != Usage()):
        yield {"kind": "note", "text": "This run kept only the step's result."}
    if command := record["result"].get("command"):
        yield cast(Entry, {"kind": "command", **command})
    if result.model or result.turn:
        agent: Entry = {"kind": "agent", "model": result.model or None}
        yield {**agent, "adapter": result.turn.adapter} if result.turn else agent
    if result.turn:
        yield {"kind": "prompt", "text": result.turn.prompt}


def _missing_output(execution: ExecutionLog, result: Result) -> list[Entry]:
    """The output of a command that its transcript lacks: all of it, or a long one's end."""
    if execution.kind not in ("run", "wait", "python"):
        return []
    entries = execution.entries
    starts = [n for n, entry in enumerate(entries) if entry["kind"] == "attempt"]
    attempt = entries[starts[-1] if starts else 0 :]
    missing: list[Entry] = []
    for stream, whole in ("stdout", result.stdout), ("stderr", result.stderr):
        kept = [entry for entry in attempt if entry["kind"] == stream]
        start = "".join(entry["text"] for entry in kept).lstrip()
        if whole and whole.startswith(start) and whole != start:
            at = kept[-1]["at"] if kept else execution.began
            missing.append({"kind": stream, "at": at, "text": whole[len(start) :]})
    return missing


def ending(status: str, result: Result) -> Entry:
    entry: Entry = {"kind": "end", "status": status}
    if result.error:
        entry["error"] = result.error
    elif status == COMPLETED and result.exit_code != 0:
        entry["reply"] = result.stdout or as_text(result.output)
    if result.usage != Usage():
        entry["usage"] = usage_to_json(result.usage)
    return entry


def _gates(journal: Journal) -> Iterator[ExecutionLog]:
    answers = {g["nonce"]: d for g, d in journal.pairs(Records.GATE, Records.DECISION)}
    for gate in journal.every(Records.GATE):
        key, address, at = gate["nonce"], gate["address"], gate["at"]
        shown = [gate["prompt"], as_text(gate.get("preview"))]
        text = "\n".join(filter(None, shown))
        asked = ExecutionLog(key, address, "gate", at, WAITING)
        asked.entries.append({"kind": "question", "at": at, "text": text})
        if answer := answers.get(key):
            asked.status = "approved" if answer["approved"] else "rejected"
            words = [
                asked.status,
                answer["by"] and f"by {answer['by']}",
                answer.get("reason") == "timeout" and "at its deadline",
                answer.get("input") and f"with {compact_json(answer.get('input'))}",
                answer.get("comment") and f"saying: {answer.get('comment')}",
            ]
            text = " ".join(str(word) for word in words if word)
            asked.entries.append({"kind": "answer", "at": answer["at"], "text": text})
        elif journal.get(Records.GATE, address) is not gate:
            asked.status = "withdrawn"
        yield asked
