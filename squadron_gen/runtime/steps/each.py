"""The `each` step: a turn for each item that is ready, and a report on them all."""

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
from squadron_gen.runtime.steps.loop import (
    FailedItems,
    collect,
    items_of,
    numbered,
    outputs_of,
)
from squadron_gen.runtime.steps.worktrees import Isolate, Isolation
from squadron_gen.runtime.task.project.bookkeeping import ReportItems
from squadron_gen.runtime.values.control_flow import StepFailed
from squadron_gen.runtime.values.result import Result, shorten

OnItemFailure = Literal["stop", "continue"]

_MOST_ITEMS = 1000
_DONE = ("passed", "accepted")


class Each:
    def __init__(
        self,
        attempt: Attempt,
        over: Json,
        limit: int,
        on_failure: OnItemFailure,
        isolate: Isolate,
        *,
        set_aside: bool,
        max_flagged: int | None = None,
    ) -> None:
        self._most_flagged = max_flagged
        self._attempt, self._limit, self._stops = attempt, limit, on_failure == "stop"
        # A turn must never see another turn's result as its own.
        attempt.outer.adopt(attempt.id, {})
        self._items = items = items_of(attempt, over, _MOST_ITEMS)
        self._needs = sources.dependencies(items)
        self._order: Sequence[int] = range(len(items))
        # One at a time, and stopping at a failure, the written order does no harm.
        if limit > 1 or not self._stops:
            try:
                self._order = sources.dependency_order(items)
            except UserError as error:
                raise StepFailed.because(f'"{attempt.id}": {error}') from None
        self._keys = [shorten(sources.key_of(item), 80) for item in items]
        self._scopes = [attempt.scope(str(n), item) for n, item in enumerate(items)]
        self._batch = ItemBatch(attempt.outer.prior_work.digest)
        attempt.outer.session.batches.by_address[attempt.address] = self._batch
        self._before: dict[Scope, str] = {}
        # How many of the flagged items did not fail, but were stopped by a no.
        self._stopped = 0
        self._outcomes: dict[int, tuple[str, str]] = {}
        self._isolation = Isolation(attempt, isolate, items, self._keys)
        shares_checkout = set_aside and not isolate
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
        except StepFailed as failure:
            self._write_report(own)
            redo = [*failure.redo, *(result.address for result in own.own.values())]
            raise StepFailed(failure.result, redo) from None
        else:
            self._write_report(own)
        finally:
            collect(attempt, self._scopes, own.own)
        return outputs_of(self._scopes)

    def _batches(self) -> Iterator[list[int]]:
        """Runs of items that need nothing of each other, so that merges keep their order."""
        batch: list[int] = []
        for position in self._order:
            # With `max_flagged` they are counted between batches, so that replays agree.
            is_full = len(batch) == self._limit and (
                self._limit == 1 or self._most_flagged
            )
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
            raise StepFailed.because(
                f'"{attempt.id}" stopped after {count} flagged item{"s" * (count > 1)}'
                f" (max_flagged: {self._most_flagged})"
            )

    def _is_ready(self, position: int) -> bool:
        item, known = self._items[position], self._outcomes
        reason = item.get(sources.NOT_READY) if isinstance(item, dict) else None
        for other in self._needs[position]:
            if other in known and known[other][0] not in _DONE:
                how = "failed" if known[other][0] == "flagged" else "was not run"
                reason = reason or f"it depends on {self._keys[other]}, which {how}"
            if branch := self._isolation.unmerged.get(self._scopes[other]):
                how = f'whose branch "{branch}" is not merged'
                reason = reason or f"it depends on {self._keys[other]}, {how}"
        if reason:
            known[position] = "not_run", str(reason)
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
            self._note(position, ending)
        settle(attempt, endings, fail_fast=self._stops)
        for position, ending in zip(batch, endings, strict=True):
            scope, key = scopes[position], self._keys[position]
            failure = isolation.finish(scope, key, ending, fail_fast=self._stops)
            self._note(position, failure)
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
        scope, outcome = self._scopes[position], self._outcomes[position][0]
        item = scope.path.removesuffix("/")
        if outcome in _DONE:
            self._batch.passed[item] = self._before[scope]
        elif outcome == "flagged":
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

    def _note(self, position: int, ending: Ending) -> None:
        if isinstance(ending, StepFailed):
            is_early = ending.result.notes.get(sources.NOT_READY)
            self._outcomes[position] = "not_run" if is_early else "flagged", str(ending)
        elif branch := self._isolation.skipped.get(self._scopes[position]):
            self._outcomes[position] = "not_run", f'its branch "{branch}" exists'
        elif ending is None and (stops := self._scopes[position].stops.all):
            self._outcomes[position] = "flagged", stops[0].problem.message
        elif ending is None:
            results = self._scopes[position].results.values()
            accepted = any(result.notes.get("accepted") for result in results)
            self._outcomes[position] = "accepted" if accepted else "passed", ""

    def _write_report(self, scope: Scope) -> None:
        rows, kept = [], self._isolation.kept | self._failed.kept
        for position in self._order:
            unreached = "not_run", "the step stopped before it was done"
            outcome, reason = self._outcomes.get(position, unreached)
            row = {"item": self._keys[position], "outcome": outcome}
            more = {"reason": reason, "branch": kept.get(self._scopes[position])}
            rows.append(row | {name: text for name, text in more.items() if text})
        name = self._attempt.id
        internal_task(f"{name} report")(scope, ReportItems(step=name, items=rows))
