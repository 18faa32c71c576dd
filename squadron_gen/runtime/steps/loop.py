"""The `loop` step, with one turn for each item."""

from collections.abc import Callable, Mapping, Sequence

from squadron_gen.common.values import ABSENT, Json, kind_of, plain
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.steps.concurrency import Body, run_branches, settle
from squadron_gen.runtime.steps.container import Attempt
from squadron_gen.runtime.steps.internal_tasks import beside, internal_task
from squadron_gen.runtime.steps.worktrees import Isolate, Isolation
from squadron_gen.runtime.task.context import Action
from squadron_gen.runtime.task.project.git import NoteFiles, SetAside
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.control_flow import StepFailed
from squadron_gen.runtime.values.result import COMPLETED, SKIPPED, Result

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
        self._before: dict[Scope, dict[str, str]] = {}
        # The git branch that has each failed item's changes.
        self.kept: dict[Scope, str] = {}

    def begin(self, item: Scope) -> None:
        if self._wanted:
            self._before[item] = self._run(_NOTE, item, NoteFiles())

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

    def _run(self, name: str, item: Scope, action: Action) -> dict[str, str]:
        """A run that has gone past this point without the task does not take it up."""
        record = item.session.journal.get(
            Records.STEP, addresses.of_step(item.path, name, 1)
        )
        # Items that are tried again come before others that have run.
        is_again = self._is_reopened and not item.session.pending.has_within(item.path)
        if self._whole.replaying and not (record or is_again):
            return {}
        return _TASKS[name](beside(item), action)


def run_loop(
    attempt: Attempt,
    over: Json,
    turn: Callable[[Json, int], Body],
    limit: int,
    most: int,
    isolate: Isolate = None,
    *,
    set_aside: bool = False,
) -> Result:
    outer = attempt.outer
    # A turn must never see another turn's result, least of all an approval, as its own.
    outer.adopt(attempt.id, {})
    items = items_of(attempt, over, most)
    labels = [str(position) for position in range(len(items))]
    isolation = Isolation(attempt, isolate, items, labels)
    rejected = FailedItems(attempt, wanted=set_aside)
    scopes: list[Scope] = []
    try:
        if limit == 1:
            for index, item in enumerate(items):
                scopes.append(scope := attempt.scope(str(index), item))
                scope.problems = outer.problems.fork()
                scope.admit(scope.path)
                ((_, body),) = isolation.apart([(scope, turn(item, index))], [index])
                rejected.begin(scope)
                body(scope)
                if scope.stops.all:
                    _set_aside(rejected, scope, str(index))
                isolation.gather([scope], [str(index)], [None])
                attempt.item_ends(scope)
                outer.results |= numbered(scope, index)
        else:
            scopes += [attempt.scope(str(n), item) for n, item in enumerate(items)]
            turns = [(scope, turn(items[n], n)) for n, scope in enumerate(scopes)]
            endings = run_branches(
                attempt, isolation.apart(turns), limit, fail_fast=True
            )
            settle(attempt, endings, fail_fast=True)
            isolation.gather(scopes, labels, endings)
    finally:
        collect(attempt, scopes, {})
    return outputs_of(scopes)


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
    lasts = (scope.last for scope in scopes)
    return Result(
        COMPLETED,
        plain([r.output if r and r.status != SKIPPED else ABSENT for r in lasts]),
    )


def numbered(scope: Scope, index: int) -> dict[str, Result]:
    return {f"{name}_{index}": result for name, result in scope.own.items()}


def items_of(attempt: Attempt, over: Json, most: int) -> Sequence[Json]:
    items = plain(over)
    if type(items) is int and items >= 0:
        count, items = items, range(items)
    elif isinstance(items, list) or (
        items := attempt.outer.session.mode.dry_values.items
    ):
        count = len(items)
    else:
        raise StepFailed.because(
            f'"{attempt.id}" loops over a list, but its value is {kind_of(over)}'
        )
    if count > most:
        message = (
            f'"{attempt.id}" has {count} items, more than its maxIterations of {most}'
        )
        raise StepFailed.because(message)
    listed: Sequence[Json] = items
    return listed
