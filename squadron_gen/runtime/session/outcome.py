"""What a run came to and has spent, and its record in the journal."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple, cast

from squadron_gen.agents.protocol import Usage
from squadron_gen.common.masking import without_references
from squadron_gen.common.values import ABSENT, Json, plain, text_at
from squadron_gen.runtime.approvals.problems import listed
from squadron_gen.runtime.approvals.rejections import standing_rejections
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import (
    WORK,
    Ending,
    MeterRecord,
    OutcomeRecord,
    Records,
    ResultData,
    StepRecord,
    result_from_json,
    result_to_json,
    usage_from_json,
)
from squadron_gen.runtime.task.masking import as_shown
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.runtime.values.result import FAILED, Result

LOGS_HINT = "See what happened: "
UNKNOWN_MODEL = "(an unfinished step's)"


class Row(NamedTuple):
    """One execution of a step."""

    id: str
    kind: str
    result: Result


class Outcome:
    """How a run ended. Its `status` is completed, failed, halted or cancelled.

    `steps` holds the results by id. `waiting` lists the gates that need an answer, and
    `rejected` lists the gates whose last answer was a no. `problems` lists the open
    problems, each with its `kind`, `step` and `message`. If a `stop` step ended the run,
    `stopped` has its `step` and `message`.
    """

    # Not a dataclass: Prefect would search every output for futures.
    def __init__(
        self,
        *,
        pipeline: str,
        run_id: str,
        status: str,
        output: Json = ABSENT,
        error: str | None = None,
        duration: int = 0,
        steps: Mapping[str, Result] | None = None,
        waiting: Sequence[Gate] = (),
        usage: Usage | None = None,
        rejected: Sequence[Mapping[str, Json]] = (),
        spent: Mapping[str, Usage] | None = None,
        problems: Sequence[Mapping[str, Json]] = (),
        stopped: Mapping[str, str] | None = None,
    ) -> None:
        self.pipeline, self.run_id, self.status = pipeline, run_id, status
        # As its step gave it, which tells that step from the others.
        self.stored_output = output
        self.output, self.error = without_references(output), without_references(error)
        self.steps = {name: as_shown(result) for name, result in (steps or {}).items()}
        self.duration, self.waiting, self.usage = duration, waiting, usage or Usage()
        self.rejected, self.problems = rejected, problems
        self.stopped = {k: without_references(v) for k, v in (stopped or {}).items()}
        # By each step's path, summed over its rounds and attempts.
        self.spent = spent or {}
        # The ref on the remote that keeps a deployed run's rejected work.
        self.saved_work: str | None = None
        # The command that shows why it failed. Tests and dry runs have none.
        self.logs: str | None = None
        # For a halted run: when a `wait` lets it go on, and where `--until` stopped it.
        self.wakes_at: float | None = None
        self.stopped_after: str | None = None

    def __repr__(self) -> str:
        return f"Outcome(pipeline={self.pipeline!r}, status={self.status!r})"

    @property
    def note(self) -> str:
        """A message about what did not go well, apart from a failure that ended the run."""
        return closing_note(self.problems, self.rejected, self.saved_work)

    def envelope(self) -> dict[str, Json]:
        """The JSON that the command line prints."""
        waiting = [gate_to_envelope(gate) for gate in self.waiting]
        steps = {
            name: {
                "status": result.status,
                "output": result.output,
                "error": result.error,
                "model": result.model,
                "verdict": result.notes.get("verdict", ABSENT),
            }
            for name, result in self.steps.items()
        }
        return plain(
            {
                "protocolVersion": 1,
                "pipeline": self.pipeline,
                "runId": self.run_id,
                "status": self.status,
                "output": self.output,
                "duration": self.duration,
                "requiresApproval": waiting[0] if waiting else ABSENT,
                "error": ABSENT if self.error is None else self.error,
                "steps": steps,
                "waiting": waiting,
                "rejected": list(self.rejected),
                "problems": list(self.problems),
                "stopped": self.stopped or ABSENT,
                "savedWork": self.saved_work or ABSENT,
                "usage": usage_to_envelope(self.usage),
                "logs": self.logs or ABSENT,
                "wakesAt": moment(self.wakes_at) if self.wakes_at else ABSENT,
                "stoppedAfter": self.stopped_after or ABSENT,
            }
        )


class PipelineFailed(Exception):
    """Raised from a flow whose run failed."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.outcome = outcome

    def __str__(self) -> str:
        cause, logs = self.outcome.error or self.outcome.status, self.outcome.logs
        return f"{cause}\n{LOGS_HINT}{logs}" if logs else cause

    def __repr__(self) -> str:
        return str(self)


def moment(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="seconds")


def pause_note(envelope: Mapping[str, Json], *, is_deployed: bool) -> str:
    """In words, what a run is halted for apart from its gates."""
    if step := envelope.get("stoppedAfter"):
        return f'Stopped after "{step}", as --until asked'
    if not (when := envelope.get("wakesAt")):
        return ""
    if is_deployed:
        return f"Suspended until {when}; it goes on by itself"
    return f"Paused for a usage limit; resume it after {when}"


def stop_note(envelope: Mapping[str, Json]) -> str:
    """In words, the `stop` step that ended a run."""
    step, message = (text_at(envelope, f"stopped.{key}") for key in ("step", "message"))
    return f'Stopped at "{step}": {message}' if step else ""


def logs_command(run_id: str, address: str = "") -> str:
    # With other characters, it would read as an option, or not survive a terminal.
    is_plain = address.isprintable() and address[:1] not in ("", "-")
    return f"squadron logs {run_id}" + (f" {shlex.quote(address)}" if is_plain else "")


def logs_of_failure(run_id: str, redone: Iterable[StepRecord | None]) -> str:
    """It names the step, if one alone of those to be redone has failed."""
    failed = {r["address"] for r in redone if r and r["result"].get("status") == FAILED}
    return logs_command(run_id, failed.pop() if len(failed) == 1 else "")


def gate_to_envelope(gate: Gate) -> dict[str, Json]:
    names = {
        "resumeToken": gate.token,
        "resumeAtStep": gate.id,
        "shortId": gate.short_id,
    }
    return names | gate.shown()


def closing_note(
    problems: Sequence[Mapping[str, Json]],
    rejected: Sequence[Mapping[str, Json]],
    saved_work: str | None,
) -> str:
    """In words, the envelope's problems or else its rejections, and where the work is."""
    if problems:
        kept = f"\nThe run's work is kept at {saved_work}" if saved_work else ""
        return listed([each["message"] for each in problems]) + kept

    def one(gate: Mapping[str, Json]) -> str:
        by = f" by {gate['by']}" if "by" in gate else ""
        when = " at its deadline" if gate.get("reason") == "timeout" else ""
        return f'"{gate["address"]}" was rejected{by}{when}'

    more = [f"and {len(rejected) - 5} more"] if len(rejected) > 5 else []
    kept = f". The run's work is kept at {saved_work}" if saved_work else ""
    return "; ".join([*map(one, rejected[:5]), *more]) + kept


def usage_to_envelope(usage: Usage) -> dict[str, Json]:
    return {
        "inputTokens": usage.input_tokens,
        "outputTokens": usage.output_tokens,
        "costUsd": round(usage.cost_usd, 6),
        "unpriced": list(usage.unpriced),
    }


def usage_in(journal: Journal) -> Usage:
    """All that the run has spent, on work that was later redone too."""
    return sum(usage_by_step(journal).values(), Usage())


def usage_by_step(journal: Journal) -> dict[str, Usage]:
    spent: dict[str, Usage] = {}
    for address, usage in usage_by_address(journal).items():
        path = addresses.without_counts(address)
        spent[path] = spent.get(path, Usage()) + usage
    return spent


def usage_by_address(journal: Journal) -> dict[str, Usage]:
    """With what was spent in executions that were paused, killed or redone."""
    ended = [*journal.every(Records.STEP), *journal.every(Records.SPEND)]
    found = [(r["address"].partition("!")[0], r["result"].get("usage")) for r in ended]
    found += [(meter["step"], meter["usage"]) for meter in open_meters(journal)]
    spent: dict[str, Usage] = {}
    for address, data in found:
        if data and (usage := usage_from_json(data)) != Usage():
            spent[address] = spent.get(address, Usage()) + usage
    return spent


def open_meters(journal: Journal) -> list[MeterRecord]:
    """The last reading of each execution that is running, or was killed."""
    last = {meter["execution"]: meter for meter in journal.every(Records.METER)}
    settled = {record.get("execution") for record in journal.every(Records.STEP)}
    settled |= {record.get("execution") for record in journal.every(Records.SPEND)}
    return [meter for execution, meter in last.items() if execution not in settled]


def ending_to_json(
    outcome: Outcome, rows: Mapping[str, Row], redo: Iterable[str], journal: Journal
) -> Ending:
    """The outcome as addresses, so that no output is stored a second time."""

    def stored(address: str, row: Row) -> tuple[str, str, str, ResultData]:
        has_record = journal.get(Records.STEP, address) is not None
        result = Result(row.result.status) if has_record else row.result
        return address, row.id, row.kind, result_to_json(result)

    output = outcome.stored_output
    finished = (address for address, row in rows.items() if row.result.output is output)
    return {
        "status": outcome.status,
        "error": outcome.error,
        "duration": outcome.duration,
        "output": None if outcome.output is ABSENT else next(finished),
        "rows": [stored(address, row) for address, row in rows.items()],
        "steps": {name: result.address for name, result in outcome.steps.items()},
        "waiting": [gate.address for gate in outcome.waiting],
        "saved_work": outcome.saved_work,
        "problems": [dict(each) for each in outcome.problems],
        "stopped": outcome.stopped,
        "wakes_at": outcome.wakes_at,
        "stopped_after": outcome.stopped_after,
        "redo": [
            journal.key(kind, a) for a in redo for kind in WORK if journal.get(kind, a)
        ],
    }


def last_ending(journal: Journal) -> OutcomeRecord | None:
    """The record of the last pass that came to an outcome."""
    endings = [record for record in journal.every(Records.END) if "status" in record]
    last = max(endings, key=lambda record: record["address"], default=None)
    return cast(OutcomeRecord | None, last)


def has_completed(journal: Journal) -> bool:
    """Not once `resume --flagged` has begun to take it up again."""
    if not (ending := last_ending(journal)) or ending["status"] != "completed":
        return False
    return all(void["at"] <= ending["at"] for void in journal.every(Records.VOID))


def rows_from(ending: OutcomeRecord, journal: Journal) -> dict[str, Row]:
    rows = {}
    for address, step_id, kind, stored in ending["rows"]:
        record = journal.get(Records.STEP, address)
        result = as_shown(result_from_json(record["result"] if record else stored))
        rows[address] = Row(
            step_id, kind, replace(result, status=stored["status"], address=address)
        )
    return rows


def outcome_from(
    ending: OutcomeRecord, journal: Journal, pipeline: str, run_id: str
) -> Outcome:
    rows = rows_from(ending, journal)
    gates = (journal.get(Records.GATE, address) for address in ending["waiting"])
    outcome = Outcome(
        pipeline=pipeline,
        run_id=run_id,
        status=ending["status"],
        output=rows[ending["output"]].result.output if ending["output"] else ABSENT,
        error=ending["error"],
        duration=ending["duration"],
        steps={name: rows[address].result for name, address in ending["steps"].items()},
        waiting=[Gate.from_record(record) for record in gates if record],
        usage=usage_in(journal),
        spent=usage_by_step(journal),
        rejected=[each.to_json() for each in standing_rejections(journal)],
        problems=ending.get("problems", ()),
        stopped=ending.get("stopped"),
    )
    outcome.saved_work = ending.get("saved_work")
    outcome.wakes_at = ending.get("wakes_at")
    outcome.stopped_after = ending.get("stopped_after")
    if outcome.status == "failed":
        steps = journal.current(Records.STEP)
        outcome.logs = logs_of_failure(run_id, map(steps.get, ending["redo"]))
    return outcome


class Spend(NamedTuple):
    """`step` is its path, the same for every round, attempt and turn."""

    step: str
    model: str
    usage: Usage


def spending_in(journal: Journal) -> list[Spend]:
    """A step's whole cost goes to the model that last answered for it."""
    models = {
        record["address"]: model
        for record in journal.every(Records.STEP)
        if (model := record["result"].get("model"))
    }
    sums: dict[tuple[str, str], Usage] = {}
    for address, usage in usage_by_address(journal).items():
        *around, step = addresses.without_counts(address).split("/")
        path = "/".join([*(part for part in around if not part.isdecimal()), step])
        key = path, models.get(address, UNKNOWN_MODEL)
        sums[key] = sums.get(key, Usage()) + usage
    return [Spend(*key, usage) for key, usage in sums.items()]
