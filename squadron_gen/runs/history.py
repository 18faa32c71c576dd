"""Describe runs, finished or not, as JSON."""

from squadron_gen.common.credentials import masked_arguments
from squadron_gen.common.masking import without_references
from squadron_gen.common.values import ABSENT, Json, plain
from squadron_gen.runs.causes import cause_of_failure
from squadron_gen.runs.lookup import RunHandle, open_gates
from squadron_gen.runtime.approvals.forms import take_form_answers
from squadron_gen.runtime.approvals.gate import needs_name
from squadron_gen.runtime.approvals.rejections import (
    read_rejections,
    standing_rejections,
)
from squadron_gen.runtime.approvals.trust import Trust
from squadron_gen.runtime.hosting.flow_runs import SKIPPED as SKIPPED_RUN
from squadron_gen.runtime.hosting.worker.pinning import last_commit
from squadron_gen.runtime.journal.drivers import was_cut_off
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import (
    WORK,
    DecisionRecord,
    Records,
    result_from_json,
)
from squadron_gen.runtime.session.outcome import (
    Outcome,
    Row,
    last_ending,
    moment,
    outcome_from,
    rows_from,
    usage_in,
    usage_to_envelope,
)
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.runtime.values.result import COMPLETED, SKIPPED, WAITING, Result


def summary(run: RunHandle, pipeline: str, status: str) -> dict[str, Json]:
    started = run.flow_run.expected_start_time
    return {
        "runId": str(run.id),
        "name": run.flow_run.name,
        "pipeline": pipeline,
        "status": status,
        "startedAt": moment(started.timestamp()) if started else None,
    }


def rejected_gates(run: RunHandle) -> list[Json]:
    return [each.to_json() for each in read_rejections(run.blank_journal().store)]


def open_problems(run: RunHandle) -> list[Json]:
    """Those that a completed run was left with. Only then does its state have a message."""
    state = run.flow_run.state
    if not (state and state.is_completed() and state.message):
        return []
    ending = last_ending(run.blank_journal().refresh("end"))
    return list(ending.get("problems", ())) if ending else []


def describe(run: RunHandle) -> dict[str, Json]:
    """The envelope, with the step tree and the decisions."""
    journal, launch, status = run.journal.copy(), run.launch, run.status()
    take_form_answers(journal, launch.initiator)
    ending = last_ending(journal)
    is_current = ending and status != "running" and not was_cut_off(journal)
    outcome = Outcome(pipeline=launch.pipeline, run_id=str(run.id), status=status)
    gates = open_gates(journal)
    if ending and is_current:
        outcome = outcome_from(ending, journal, launch.pipeline, str(run.id))
        gates = list(outcome.waiting)
    elif ending and status == "cancelled":
        outcome.error = ending["error"]
    undecided = [
        gate for gate in gates if not journal.get(Records.DECISION, gate.address)
    ]
    outcome.waiting = [] if status == "cancelled" else undecided
    if run.flow_run.state and run.flow_run.state.is_crashed():
        outcome.error = cause_of_failure(run)
    if run.flow_run.state and run.flow_run.state.name == SKIPPED_RUN:
        outcome.error = run.flow_run.state.message
    if status != "halted":
        outcome.wakes_at = outcome.stopped_after = None
    outcome.usage = usage_in(journal)
    outcome.rejected = [each.to_json() for each in standing_rejections(journal)]
    rows = rows_from(ending, journal) if ending else {}
    rows = rows if is_current else _with_records(rows, journal)
    commit = last_commit(journal)
    about: dict[str, Json] = {
        "file": launch.source or launch.module,
        "args": masked_arguments(launch.args),
        "cwd": launch.cwd,
        "commit": commit["commit"] if commit else None,
        "initiator": launch.initiator,
        "isDeployed": bool(run.flow_run.deployment_id),
        "forkedFrom": launch.forked_from,
        "tree": [_row(address, row) for address, row in _in_tree_order(rows)],
        "needsName": [
            gate.short_id
            for gate in outcome.waiting
            if gate.allowed_names or needs_name(gate, launch.initiator)
        ],
        "decisions": [
            _decision(record, journal)
            for record in journal.current(Records.DECISION).values()
        ],
    }
    return outcome.envelope() | summary(run, launch.pipeline, status) | about


def _with_records(rows: dict[str, Row], journal: Journal) -> dict[str, Row]:
    """A run in progress has no ending yet, so its records tell how far it is."""
    steps = journal.current(Records.STEP)
    containers = journal.current(Records.CONTAINER)
    for key, record in journal.current(*WORK).items():
        if step := steps.get(key):
            kind, result = step["type"], result_from_json(step["result"])
        elif ended := containers.get(key):
            kind, result = ended["type"], Result(
                ended["status"], duration=ended["duration"]
            )
        elif decision := journal.get(Records.DECISION, record["address"]):
            kind, result = "gate", Result(
                COMPLETED if decision["approved"] else SKIPPED
            )
        else:
            kind, result = "gate", Result(WAITING)
        rows[record["address"]] = Row(record["id"], kind, result)
    return rows


def _in_tree_order(rows: dict[str, Row]) -> list[tuple[str, Row]]:
    first: dict[str, int] = {}

    def position(address: str) -> list[int]:
        paths = addresses.scopes_around(address + "/")
        return [first.setdefault(path, len(first)) for path in paths]

    return sorted(rows.items(), key=lambda pair: position(pair[0]))


def _row(address: str, row: Row) -> Json:
    result = row.result
    spent = result.usage.input_tokens or result.usage.output_tokens
    return plain(
        {
            "address": address,
            "id": row.id,
            "type": row.kind,
            "status": result.status,
            "verdict": result.notes.get("verdict", ABSENT),
            "duration": result.duration,
            "output": without_references(result.output),
            "error": result.error,
            "exitCode": result.exit_code,
            "usage": usage_to_envelope(result.usage) if spent else ABSENT,
        }
    )


def _decision(record: DecisionRecord, journal: Journal) -> Json:
    asked = journal.get(Records.GATE, record["address"])
    assert asked
    gate = Gate.from_record(asked)
    is_signed = Trust.read(journal).key_of(gate, record) is not None
    fields: dict[str, Json] = {
        "step": gate.id,
        "address": gate.address,
        "shortId": gate.short_id,
        "at": moment(record["at"]),
        "verified": is_signed or "forge" in record,
        "approved": record["approved"],
        "by": record.get("by", ABSENT),
        "via": record.get("via", ABSENT),
        "input": record.get("input", ABSENT),
        "comment": record.get("comment", ABSENT),
        "reason": record.get("reason", ABSENT),
        "tree": record.get("tree", ABSENT),
    }
    return {key: value for key, value in fields.items() if value is not ABSENT}
