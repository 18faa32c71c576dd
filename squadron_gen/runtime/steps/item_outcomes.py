"""How each item of a loop came out, for its report and for later steps to read."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from squadron_gen.common.values import ABSENT, Json, as_map, as_text
from squadron_gen.lifecycle.documents import sources
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.steps.concurrency import Ending
from squadron_gen.runtime.steps.container import Attempt
from squadron_gen.runtime.steps.worktrees import Isolation
from squadron_gen.runtime.values.control_flow import StepFailed
from squadron_gen.runtime.values.result import DELIBERATE, SKIPPED, shorten

_NAMING_FIELDS = ("number", "id", "name", "path", "title")


class ItemOutcome(NamedTuple):
    # Reports hold these words, so they are stored data.
    word: Literal["passed", "accepted", "flagged", "not_run"]
    reason: str = ""

    @property
    def is_done(self) -> bool:
        return self.word in ("passed", "accepted")


class ItemOutcomes:
    def __init__(
        self, attempt: Attempt, items: Sequence[Json], isolation: Isolation
    ) -> None:
        self._attempt, self._items, self._isolation = attempt, items, isolation
        # An item that has yet to end has none.
        self.by_position: dict[int, ItemOutcome] = {}

    def note(self, position: int, scope: Scope, ending: Ending) -> None:
        if outcome := self._outcome(scope, ending):
            self.by_position[position] = outcome

    def _outcome(self, scope: Scope, ending: Ending) -> ItemOutcome | None:
        if isinstance(ending, StepFailed):
            is_early = ending.result.notes.get(sources.NOT_READY)
            return ItemOutcome("not_run" if is_early else "flagged", str(ending))
        if branch := self._isolation.skipped.get(scope):
            return ItemOutcome("not_run", f'its branch "{branch}" exists')
        if ending:
            return None
        if stops := scope.stops.all:
            return ItemOutcome("flagged", stops[0].problem.message)
        if end := scope.early_end:
            return ItemOutcome("not_run", f"it stopped the run: {end.message}")
        results = scope.results.values()
        is_accepted = any(result.notes.get("accepted") for result in results)
        return ItemOutcome("accepted" if is_accepted else "passed")

    def publish(self, scopes: Sequence[Scope], order: Sequence[int] = ()) -> None:
        """Make the lists `passed` and `flagged`, by default in the order of the items."""
        passed: list[Json] = []
        flagged: list[Json] = []
        for position in order or sorted(self.by_position):
            outcome = self.by_position[position]
            output = latest_output(scopes[position])
            entry = {
                "item": self._items[position],
                "reason": outcome.reason or None,
                "output": None if output is ABSENT else output,
            }
            if outcome.is_done:
                passed.append(entry)
            elif outcome.word == "flagged":
                flagged.append(entry)
        self._attempt.passed, self._attempt.flagged = passed, flagged


def output_of(turn: Scope) -> Json:
    """That of its last step."""
    last = turn.last
    return last.output if last and last.status != SKIPPED else ABSENT


def latest_output(turn: Scope) -> Json:
    """That of its last step which ran. A `fail` has none, and hides none."""
    for result in reversed(turn.own.values()):
        if result.status != SKIPPED and DELIBERATE not in result.notes:
            return result.output
    return ABSENT


def name_of(item: Json) -> str:
    """What messages call an item. Reports hold it, so it is stored data."""
    fields = as_map(item)
    name = next((fields[key] for key in _NAMING_FIELDS if key in fields), item)
    return shorten(as_text(name), 80)
