"""The `loop` step, with one turn for each item."""

from collections.abc import Callable, Mapping, Sequence

from squadron_gen.common.values import Json, kind_of, plain
from squadron_gen.runtime.journal.records import Records, StepRecord
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.steps.concurrency import Body, run_branches, settle
from squadron_gen.runtime.steps.container import Attempt
from squadron_gen.runtime.steps.internal_tasks import beside, internal_task
from squadron_gen.runtime.steps.item_outcomes import ItemOutcomes, output_of
from squadron_gen.runtime.steps.worktrees import Isolate, Isolation
from squadron_gen.runtime.task.context import Action
from squadron_gen.runtime.task.project.git import NoteFiles, SetAside
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.control_flow import StepFailed
from squadron_gen.runtime.values.result import COMPLETED, Result

MOST_ITEMS = 1000
_NOTE, SET_ASIDE = "note files", "set aside"
_TASKS = {name: internal_task(name) for name in (_NOTE, SET_ASIDE)}


class FailedItems:
    """Does nothing unless it is `wanted`, and the session really works in a repository."""

    def __init__(self, attempt: Attempt, *, wanted: bool) -> None:
        session = attempt.outer.session
        is_real = session.mode.reads_repository and not session.mode.dry_values.verdict
        self._wanted, self._id = wanted and is_real, attempt.id
        self._whole, self._left_out = attempt.scope(), attempt.unmerged
        self._is_reopened = session.journal.generation(attempt.address) > 0
        self._outer = attempt.outer
        self._before: dict[Scope, dict[str, str]] = {}
        self._redone_before: dict[Scope, Mapping[str, float]] = {}
        # The git branch that has each failed item's changes.
        self.kept: dict[Scope, str] = {}

    def begin(self, item: Scope) -> None:
        if self._wanted:
            self._void_outdated(item)
            self._redone_before[item] = self._outer.prior_work.redone_at
            self._before[item] = self._run(_NOTE, item, NoteFiles())

    def _void_outdated(self, item: Scope) -> None:
        """An item that runs again on other files has those to go back to."""
        session, note = item.session, _record(item, _NOTE)
        if not (note and item.prior_work.outdates(note)):
            return
        key = session.journal.key(Records.STEP, address := note["address"])
        if key in session.pending.provisional and not session.batches.keeps(address):
            session.pending.void([address, _address(item, SET_ASIDE)])

    def set_aside(self, item: Scope, key: str) -> None:
        if before := self._before.get(item):
            action = SetAside(
                label=f"{self._id} ({key})",
                commit=before["commit"],
                files=before["files"],
                staged=before.get("staged"),
            )
            if branch := self._run(SET_ASIDE, item, action).get("branch"):
                self.kept[item] = branch
            self._left_out.add(item)
            self._forget_redone(item)

    def _forget_redone(self, item: Scope) -> None:
        """An item that fails again leaves the files as the later steps had them."""
        work, before = self._outer.prior_work, self._redone_before[item]
        note, end = _record(item, _NOTE), _record(item, SET_ASIDE)
        if work.redone_at == before or not (note and end and "root" in note):
            return
        journal = item.session.journal
        # What it has committed stays.
        steps = journal.current(Records.STEP).values()
        if any("commits" in s for s in steps if s["address"].startswith(item.path)):
            return
        # A note from before the work was redone has other files than those steps had.
        accepted = journal.every(Records.ACCEPT)
        if not any(note["at"] < each["at"] < end["at"] for each in accepted):
            root = note["root"]
            work.redone_at = {**work.redone_at, root: before.get(root, 0)}

    def _run(self, name: str, item: Scope, action: Action) -> dict[str, str]:
        """A run that has gone past this point without the task does not take it up."""
        record = _record(item, name)
        # Items that are tried again come before others that have run.
        is_again = self._is_reopened and not item.session.pending.has_within(item.path)
        is_again |= item.session.journal.generation(_address(item, _NOTE)) > 0
        if self._whole.replaying and not (record or is_again):
            return {}
        return _TASKS[name](beside(item), action)


def _address(item: Scope, name: str) -> str:
    return addresses.of_step(item.path, name, 1)


def _record(item: Scope, name: str) -> StepRecord | None:
    return item.session.journal.get(Records.STEP, _address(item, name))


def run_loop(
    attempt: Attempt,
    items: Sequence[Json],
    turn: Callable[[Json, int], Body],
    limit: int,
    isolate: Isolate = None,
    *,
    set_aside: bool = False,
    may_stop: bool = False,
) -> Result:
    """A loop that fails at the first item which does."""
    outer = attempt.outer
    labels = [str(position) for position in range(len(items))]
    isolation = Isolation(attempt, isolate, items, labels)
    rejected = FailedItems(attempt, wanted=set_aside)
    outcomes = ItemOutcomes(attempt, items, isolation)
    scopes: list[Scope] = []

    def run_alone(index: int) -> None:
        scopes.append(scope := attempt.scope(str(index), items[index]))
        scope.problems = outer.problems.fork()
        scope.admit(scope.path)
        ((_, body),) = isolation.apart([(scope, turn(items[index], index))], [index])
        rejected.begin(scope)
        try:
            body(scope)
            if scope.stops.all:
                _set_aside(rejected, scope, str(index))
            isolation.gather([scope], [str(index)], [None])
        except StepFailed as failure:
            outcomes.note(index, scope, failure)
            raise
        outcomes.note(index, scope, None)
        attempt.item_ends(scope)
        outer.results |= numbered(scope, index)

    def run_together(batch: range) -> None:
        scopes.extend(own := [attempt.scope(str(n), items[n]) for n in batch])
        turns = isolation.apart([(scopes[n], turn(items[n], n)) for n in batch], batch)
        endings = run_branches(attempt, turns, limit, fail_fast=True)
        for position, ending in zip(batch, endings, strict=True):
            outcomes.note(position, scopes[position], ending)
        settle(attempt, endings, fail_fast=True)
        isolation.gather(own, [labels[n] for n in batch], endings)

    # A `stop` is looked for between batches, so that replays agree on what started.
    size = limit if limit == 1 or may_stop else max(len(items), 1)
    try:
        for first in range(0, len(items), size):
            if limit == 1:
                run_alone(first)
            else:
                run_together(range(len(items))[first : first + size])
            if any(scope.early_end for scope in scopes[first:]):
                warn_of_rest(attempt, len(items) - len(scopes))
                break
    finally:
        collect(attempt, scopes, {})
        outcomes.publish(scopes)
    return outputs_of(scopes)


def warn_of_rest(attempt: Attempt, count: int) -> None:
    """Say how many items a `stop` has kept from starting."""
    if count and attempt.outer.is_new(attempt.address):
        left = f"{count} item{'s' * (count > 1)}"
        message = f'a "stop" ends the whole run, so "{attempt.id}" leaves {left} undone'
        attempt.outer.session.warn(message)


def _set_aside(rejected: FailedItems, item: Scope, key: str) -> None:
    is_new = not item.has_record(SET_ASIDE)
    rejected.set_aside(item, key)
    if is_new and (branch := rejected.kept.get(item)):
        item.session.warn(
            f'the changes of "{item.path[:-1]}" are on the branch "{branch}"'
        )


def collect(
    attempt: Attempt, scopes: Sequence[Scope], more: Mapping[str, Result]
) -> None:
    """Make the turns' results readable after the loop."""
    inner: dict[str, Result] = {}
    for index, scope in enumerate(scopes):
        inner |= numbered(scope, index)
        inner |= {name: r for name, r in scope.results.items() if name not in scope.own}
    attempt.outer.adopt(attempt.id, {**inner, **more})


def outputs_of(scopes: Sequence[Scope]) -> Result:
    return Result(COMPLETED, plain([output_of(scope) for scope in scopes]))


def numbered(scope: Scope, index: int) -> dict[str, Result]:
    return {f"{name}_{index}": result for name, result in scope.own.items()}


def begin_loop(attempt: Attempt, over: Json, most: int = MOST_ITEMS) -> Sequence[Json]:
    """Returns its items."""
    # A turn must never see another turn's result, least of all an approval, as its own.
    attempt.outer.adopt(attempt.id, {})
    items = plain(over)
    if type(items) is int and items >= 0:
        count, items = items, range(items)
    elif isinstance(items, list) or (
        items := attempt.outer.session.mode.dry_values.items
    ):
        count = len(items)
    else:
        message = f'"{attempt.id}" loops over a list, but its value is {kind_of(over)}'
        if attempt.outer.session.mode.dry_values.made_up:
            message += '. Mock the step that gives it, with a list as its "output"'
        raise StepFailed.because(message)
    if count > most:
        message = (
            f'"{attempt.id}" has {count} items, more than its maxIterations of {most}'
        )
        raise StepFailed.because(message)
    listed: Sequence[Json] = items
    return listed
