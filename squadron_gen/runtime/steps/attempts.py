"""Make several attempts at one job, and keep the best.

A `loop` with `best` ranks them by a value, and a `fan_out` by its judges.
"""

import logging
from collections.abc import Callable, Sequence

from squadron_gen.common.ranking import Prefer, rank
from squadron_gen.common.values import Json, as_text, kind_of, parse_number
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.steps.concurrency import Body, Ending, run_branches, settle
from squadron_gen.runtime.steps.container import Attempt
from squadron_gen.runtime.steps.item_outcomes import (
    ItemOutcome,
    ItemOutcomes,
    latest_output,
)
from squadron_gen.runtime.steps.loop import numbered
from squadron_gen.runtime.steps.worktrees import Isolate, Isolation
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.control_flow import StepFailed
from squadron_gen.runtime.values.result import (
    COMPLETED,
    DELIBERATE,
    FAILED,
    Result,
    shorten,
)

_MOST_REASONS, _REASON_CHARACTERS = 10, 400


def keep_only(
    attempt: Attempt, isolation: Isolation, scopes: Sequence[Scope], winner: int | None
) -> None:
    """Merge the winner's worktree. What went wrong in the others no longer matters."""
    for loser in isolation.choose(scopes, winner):
        if winner is not None:
            loser.problems = attempt.outer.problems


class BestOf:
    """A `loop` with `best`. Each item is one attempt."""

    def __init__(
        self, attempt: Attempt, items: Sequence[Json], prefer: Prefer, isolate: Isolate
    ) -> None:
        self._attempt, self._items, self._prefer = attempt, items, prefer
        self._scopes = [attempt.scope(str(n), item) for n, item in enumerate(items)]
        labels = [str(position) for position in range(len(items))]
        self._isolation = Isolation(attempt, isolate, items, labels, compete=True)
        self._outcomes = ItemOutcomes(attempt, items, self._isolation)

    def run(self, turn: Callable[[Json, int], Body], limit: int) -> Result:
        attempt, scopes = self._attempt, self._scopes
        turns = [(scope, turn(self._items[n], n)) for n, scope in enumerate(scopes)]
        moved = self._isolation.apart(turns)
        endings = run_branches(attempt, moved, limit, fail_fast=False)
        readable: dict[str, Result] = {}
        for position, scope in enumerate(scopes):
            readable |= numbered(scope, position)
        attempt.outer.adopt(attempt.id, readable)
        settle(attempt, endings, fail_fast=False)
        ranking = self._rank(endings)
        if any(scope.early_end for scope in scopes):
            keep_only(attempt, self._isolation, scopes, None)
            return Result(COMPLETED)
        if not ranking:
            raise self._no_winner(endings)
        self._keep(winner := ranking[0])
        attempt.outer.adopt(attempt.id, readable | scopes[winner].results)
        return Result(COMPLETED, latest_output(scopes[winner]))

    def _rank(self, endings: Sequence[Ending]) -> list[int]:
        """The positions of those that can win, best first."""
        outcomes = self._outcomes.by_position
        for position, scope in enumerate(self._scopes):
            self._outcomes.note(position, scope, endings[position])
            if outcomes[position].is_done and (fault := self._fault_of(scope)):
                outcomes[position] = ItemOutcome("flagged", fault)
        scores = {
            position: _score_of(self._scopes[position]) or 0
            for position, outcome in outcomes.items()
            if outcome.is_done
        }
        ranking = rank(scores, self._prefer)
        others = [position for position in outcomes if not outcomes[position].is_done]
        self._outcomes.publish(self._scopes, [*ranking, *others])
        return ranking

    def _fault_of(self, scope: Scope) -> str:
        """Why an attempt that came to its end cannot win."""
        if failed := scope.checks.failed:
            return f'the check "{failed[0]}" failed'
        for problem in scope.problems.all:
            if problem.is_within(scope.path.removesuffix("/")):
                return problem.message
        is_made_up = scope.session.mode.dry_values.made_up
        if self._prefer != "first" and _score_of(scope) is None and not is_made_up:
            return f"its score is {kind_of(scope.score)}, not a number"
        return ""

    def _keep(self, winner: int) -> None:
        attempt, outer = self._attempt, self._attempt.outer
        keep_only(attempt, self._isolation, self._scopes, winner)
        for loser in (*self._scopes[:winner], *self._scopes[winner + 1 :]):
            # With no worktree too, later steps go by the winner's checks and reviews.
            loser.problems = outer.problems
            loser.sequence.actions.clear()
            attempt.unmerged.add(loser)
        if outer.is_new(attempt.address):
            for reason in self._reasons():
                outer.session.warn(f"{attempt.address}: {reason}")
            score = _score_of(self._scopes[winner])
            how = "" if score is None else f", with a score of {as_text(score)}"
            kept = f"{attempt.address}: attempt {winner} is kept{how}"
            outer.session.mode.reporter.note(logging.INFO, kept)

    def _reasons(self) -> list[str]:
        return [
            f"attempt {position} is out: {shorten(outcome.reason, _REASON_CHARACTERS)}"
            for position, outcome in self._outcomes.by_position.items()
            if not outcome.is_done
        ][:_MOST_REASONS]

    def _no_winner(self, endings: Sequence[Ending]) -> StepFailed:
        """A resume goes on with each attempt that failed, and repeats one that fell short.

        An attempt that a person rejected stays as it is.
        """
        redo: list[str] = []
        for scope, ending in zip(self._scopes, endings, strict=True):
            if isinstance(ending, StepFailed):
                redo += ending.redo
            if _fell_short(scope, ending):
                redo += _work_of(scope)
        title = f'no attempt of "{self._attempt.id}" passed'
        return StepFailed(
            Result(FAILED, error="\n".join([title, *self._reasons()])), redo
        )


def _fell_short(scope: Scope, ending: Ending) -> bool:
    """Whether it lost by what its finished steps gave, so that a replay would lose too."""
    if scope.stops.all:
        return False
    if not isinstance(ending, StepFailed):
        return True
    if ending.result.is_rejection:
        return False
    return DELIBERATE in ending.result.notes or not ending.redo


def _work_of(scope: Scope) -> list[str]:
    """The addresses of its steps and of all inside them, without its worktree's."""
    own = {addresses.segment(step_id) for step_id in scope.own}

    def is_own(address: str) -> bool:
        step = address.removeprefix(scope.path).partition("/")[0]
        return address.startswith(scope.path) and addresses.without_counts(step) in own

    return list(filter(is_own, list(scope.session.rows)))


def _score_of(scope: Scope) -> float | None:
    is_scalar = isinstance(scope.score, int | float | str)
    return parse_number(as_text(scope.score)) if is_scalar else None
