"""A turn for each item that is ready, and a report on them all.

This is the `each` step, and a `loop` that goes on past the items that fail.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Literal

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json
from squadron_gen.lifecycle.documents import sources
from squadron_gen.runtime.approvals.problems import Problem
from squadron_gen.runtime.session.flagged_items import ItemBatch
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.steps.concurrency import Body, Ending, run_branches, settle
from squadron_gen.runtime.steps.container import Attempt
from squadron_gen.runtime.steps.internal_tasks import beside, internal_task
from squadron_gen.runtime.steps.item_outcomes import ItemOutcome, ItemOutcomes, name_of
from squadron_gen.runtime.steps.loop import (
    FailedItems,
    collect,
    numbered,
    outputs_of,
    warn_of_rest,
)
from squadron_gen.runtime.steps.worktrees import Isolate, Isolation
from squadron_gen.runtime.task.project.bookkeeping import ReportItems
from squadron_gen.runtime.values.control_flow import StepFailed
from squadron_gen.runtime.values.result import Result, shorten

OnItemFailure = Literal["stop", "continue"]

_UNREACHED = ItemOutcome("not_run", "the step stopped before it was done")


class Each:
    """Only for an `each` do an item's `dependencies` and `not_ready` have a meaning."""

    def __init__(
        self,
        attempt: Attempt,
        items: Sequence[Json],
        limit: int,
        on_failure: OnItemFailure,
        isolate: Isolate,
        *,
        is_each: bool,
        set_aside: bool,
        max_flagged: int | None,
        may_stop: bool,
    ) -> None:
        self._most_flagged, self._is_each = max_flagged, is_each
        self._attempt, self._limit, self._stops = attempt, limit, on_failure == "stop"
        # What may end the step early is looked for between batches, so that replays agree.
        self._has_batches = bool(limit == 1 or max_flagged or may_stop)
        self._items = items
        self._order: Sequence[int] = range(len(items))
        if is_each:
            self._needs = sources.dependencies(items)
            self._keys = [shorten(sources.key_of(item), 80) for item in items]
            self._labels = self._keys
        else:
            self._needs = [[] for _ in items]
            self._keys = list(map(name_of, items))
            # As any loop's, so that a run which failed can be given `onItemError`.
            self._labels = list(map(str, self._order))
        # One at a time, and stopping at a failure, the written order does no harm.
        if is_each and (limit > 1 or not self._stops):
            try:
                self._order = sources.dependency_order(items)
            except UserError as error:
                raise StepFailed.because(f'"{attempt.id}": {error}') from None
        self._scopes = [attempt.scope(str(n), item) for n, item in enumerate(items)]
        self._batch = ItemBatch(attempt.outer.prior_work.digest)
        attempt.outer.session.batches.by_address[attempt.address] = self._batch
        self._before: dict[Scope, str] = {}
        # How many of the flagged items did not fail, but were stopped by a no.
        self._stopped = 0
        self._isolation = Isolation(attempt, isolate, items, self._labels)
        self._outcomes = ItemOutcomes(attempt, items, self._isolation)
        # Of items that run at once in one checkout, nothing tells whose a change is.
        shares_checkout = set_aside and not isolate and limit == 1
        self._failed = FailedItems(attempt, wanted=shares_checkout)

    def run(self, turn: Callable[[Json, int], Body]) -> Result:
        attempt = self._attempt
        own = beside(attempt.scope())
        # The report is written even when a failure lets no more of the items start.
        own.cancellation = attempt.outer.cancellation
        try:
            for batch in self._batches():
                ready = [n for n in batch if self._is_ready(n)]
                self._run_batch(ready, turn)
                self._check_flagged()
                if any(self._scopes[n].early_end for n in ready):
                    reached = len(self._outcomes.by_position)
                    warn_of_rest(attempt, len(self._items) - reached)
                    break
        except StepFailed as failure:
            self._write_report(own)
            redo = [*failure.redo, *(result.address for result in own.own.values())]
            raise StepFailed(failure.result, redo) from None
        else:
            self._write_report(own)
        finally:
            collect(attempt, self._scopes, own.own)
            self._outcomes.publish(self._scopes)
        return outputs_of(self._scopes)

    def _batches(self) -> Iterator[list[int]]:
        """Runs of items that need nothing of each other, so that merges keep their order."""
        batch: list[int] = []
        for position in self._order:
            is_full = self._has_batches and len(batch) == self._limit
            if is_full or set(self._needs[position]) & set(batch):
                yield batch
                batch = []
            batch.append(position)
        yield batch

    def _check_flagged(self) -> None:
        attempt = self._attempt
        count = len(self._batch.flagged) - self._stopped
        if self._most_flagged and count >= self._most_flagged:
            self._batch.is_over_limit = True
            key = "max_flagged" if self._is_each else "maxFlagged"
            raise StepFailed.because(
                f'"{attempt.id}" stopped after {count} flagged item{"s" * (count > 1)}'
                f" ({key}: {self._most_flagged})"
            )

    def _is_ready(self, position: int) -> bool:
        if not self._is_each:
            return True
        item, known = self._items[position], self._outcomes.by_position
        reason = item.get(sources.NOT_READY) if isinstance(item, dict) else None
        for other in self._needs[position]:
            if other in known and not known[other].is_done:
                how = "failed" if known[other].word == "flagged" else "was not run"
                reason = reason or f"it depends on {self._keys[other]}, which {how}"
            if branch := self._isolation.unmerged.get(self._scopes[other]):
                how = f'whose branch "{branch}" is not merged'
                reason = reason or f"it depends on {self._keys[other]}, {how}"
        if reason:
            known[position] = ItemOutcome("not_run", str(reason))
        return not reason

    def _run_batch(self, batch: list[int], turn: Callable[[Json, int], Body]) -> None:
        attempt, scopes, isolation = self._attempt, self._scopes, self._isolation
        for position in batch:
            self._failed.begin(scopes[position])
        turns = [(scopes[n], turn(self._items[n], n)) for n in batch]
        turns = isolation.apart(turns, batch)
        turns = [(scope, partial(self._run_item, body)) for scope, body in turns]
        endings = run_branches(attempt, turns, self._limit, fail_fast=self._stops)
        for position, ending in zip(batch, endings, strict=True):
            self._outcomes.note(position, scopes[position], ending)
        settle(attempt, endings, fail_fast=self._stops)
        for position, ending in zip(batch, endings, strict=True):
            scope, key = scopes[position], self._labels[position]
            failure = isolation.finish(scope, key, ending, fail_fast=self._stops)
            self._outcomes.note(position, scope, failure)
            if failure and self._stops:
                raise failure
            if failure or scope.stops.all:
                self._failed.set_aside(scope, key)
            self._count(position, failure)
            attempt.item_ends(scope)
            attempt.outer.results |= numbered(scope, position)

    def _run_item(self, body: Body, scope: Scope) -> None:
        work, item = scope.prior_work, scope.path.removesuffix("/")
        then = scope.session.batches.work_before(self._batch, item)
        shift = int(then, 16) - work.total if then else 0
        work.total += shift
        self._before[scope] = work.digest
        try:
            body(scope)
        finally:
            work.total -= shift

    def _count(self, position: int, failure: Ending) -> None:
        scope, outcome = self._scopes[position], self._outcomes.by_position[position]
        item = scope.path.removesuffix("/")
        if outcome.is_done:
            self._batch.passed[item] = self._before[scope]
        elif outcome.word == "flagged":
            self._batch.flagged.append(item)
            if not isinstance(failure, StepFailed):
                self._stopped += 1
                self._batch.rejected.append(item)
                return
            if failure.result.is_rejection:
                self._batch.rejected.append(item)
            name = self._attempt.id
            message = f'the item {self._keys[position]} of "{name}" failed: {failure}'
            scope.problems.add(Problem("flagged", name, item, message))

    def _write_report(self, scope: Scope) -> None:
        rows, kept = [], self._isolation.kept | self._failed.kept
        for position in self._order:
            outcome, reason = self._outcomes.by_position.get(position, _UNREACHED)
            row = {"item": self._keys[position], "outcome": outcome}
            more = {"reason": reason, "branch": kept.get(self._scopes[position])}
            rows.append(row | {name: text for name, text in more.items() if text})
        name = self._attempt.id
        internal_task(f"{name} report")(scope, ReportItems(step=name, items=rows))
