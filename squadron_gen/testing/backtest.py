"""Say what would have gone differently in recorded runs, had they had the new pipeline."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from squadron_gen.analysis.markup import code
from squadron_gen.analysis.step_paths import path_of
from squadron_gen.common.errors import UserError
from squadron_gen.project.programs import Program
from squadron_gen.runtime.session.outcome import last_ending
from squadron_gen.runtime.values.result import COMPLETED, FAILED, SKIPPED, WAITING
from squadron_gen.testing.replay import RecordedRun, RecordedRunner

_DID = {COMPLETED: "completed", FAILED: "failed", WAITING: "waited", "halted": "waited"}
_WAS: Mapping[str | None, str] = {
    COMPLETED: "completed",
    FAILED: "failed",
    WAITING: "waited",
    SKIPPED: "was skipped",
    None: "was not reached",
}
_WOULD = {**_DID, SKIPPED: "been skipped"}


class BacktestFinding(NamedTuple):
    """Markdown, to stand before and after the number of runs."""

    opening: str
    closing: str = ""


class Backtest(NamedTuple):
    old: Program
    new: Program
    # The folder that holds the earlier version of the project.
    then: Path
    former_ids: Mapping[str, str]

    def summarise(self, runs: Sequence[RecordedRun]) -> str:
        """As Markdown."""
        found: dict[BacktestFinding, list[str]] = {}
        for run in runs:
            for finding in dict.fromkeys(self._findings(run)):
                found.setdefault(finding, []).append(run.id)
        total = f"{len(runs)} run{'s' * (len(runs) > 1)}"
        lines = [
            f"- {opening} in {len(ids)} of {total}{closing}:"
            f" {', '.join(code(each[-8:]) for each in ids)}"
            for (opening, closing), ids in found.items()
        ]
        usual = f"Nothing would have gone differently in the last {total}."
        body = "\n".join(lines) or (usual if runs else "It has no recorded runs.")
        return f"## Backtest of {code(self.new.pipeline.path.as_posix())}\n\n{body}\n"

    def _findings(self, run: RecordedRun) -> Iterator[BacktestFinding]:
        try:
            (old := RecordedRunner(self.old, run, self.then, {})).play()
            ending = last_ending(run.journal)
        except UserError:
            ending = None
        if not ending or not _agrees(
            old, {r[0]: r[3]["status"] for r in ending["rows"]}
        ):
            reason = ", which the earlier version does not reproduce"
            yield BacktestFinding("Cannot tell what would have happened", reason)
            return
        try:
            (new := RecordedRunner(self.new, run, Path(), self.former_ids)).play()
        except UserError as error:
            yield BacktestFinding(
                "The run would have been refused", f" ({code(str(error))})"
            )
            return
        yield from _differences(old, new)


def _agrees(replay: RecordedRunner, recorded: Mapping[str, object]) -> bool:
    played = replay.statuses().items()
    return not replay.ended_at and all(recorded.get(at) == how for at, how in played)


def _differences(old: RecordedRunner, new: RecordedRunner) -> Iterator[BacktestFinding]:
    before, after = old.statuses(), new.statuses()
    assumed = ""
    for address, row in new.rows.items():
        at, name = new.recorded(address), _name(address)
        was, now = before.get(at), after.get(at)
        if address == new.ended_at:
            verb = "asked" if row.kind in ("gate", "checkpoint") else "run"
            again = not was and _name(at) in map(_name, before)
            where = "" if again else f" where it {_WAS[was]}"
            would = f"{name} would have {verb}{' once more' * again}"
            yield BacktestFinding(would, f"{where}{assumed}; what follows is unknown")
        elif now and now != was and (was or now != SKIPPED):
            yield BacktestFinding(
                f"{name} would have {_WOULD[now]}", f" where it {_WAS[was]}{assumed}"
            )
        elif now and row.result.verdict != (
            verdict := old.rows[at].result.verdict if was else None
        ):
            would = f"{name} would have given {row.result.verdict}"
            yield BacktestFinding(would, f" where it gave {verdict}{assumed}")
        if old.digests.get(at) != new.digests.get(at) and at in new.digests:
            doubt = f"{name} is given something else, so its result is unknown"
            yield BacktestFinding(doubt, "; the recorded one stands in")
            assumed = assumed or f", if {name} gave the same result"
    if new.ended_at:
        return
    still_run = set(map(_name, after))
    for at, was in before.items():
        if at not in after and was != SKIPPED:
            more = " as often" * (_name(at) in still_run)
            yield BacktestFinding(f"{_name(at)} would not have run{more}", assumed)
    if new.status != old.status:
        would = f"The run would have {_DID[new.status]}"
        yield BacktestFinding(would, f" where it {_DID[old.status]}{assumed}")
    elif new.outcome.output != old.outcome.output:
        yield BacktestFinding("The run would have had another output", assumed)


def _name(address: str) -> str:
    """The same for every round, attempt and turn."""
    parts = path_of(address).split("/")
    return code("/".join(part for part in parts if not part.isdecimal()))
