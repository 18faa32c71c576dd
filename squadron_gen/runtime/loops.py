"""The `loop` step: one turn for each item."""

from collections.abc import Callable, Sequence

from squadron_gen.runtime.branches import Body, run_branches, settle
from squadron_gen.runtime.containers import Attempt
from squadron_gen.runtime.result import COMPLETED, SKIPPED, Result
from squadron_gen.runtime.scope import Scope
from squadron_gen.runtime.signals import StepFailed
from squadron_gen.values import ABSENT, Json, kind_of, plain


def run_loop(
    attempt: Attempt,
    over: Json,
    turn: Callable[[Json, int], Body],
    limit: int,
    most: int,
) -> Result:
    outer = attempt.outer
    # A turn must never see another turn's result, least of all an approval, as its own.
    outer.adopt(attempt.id, {})
    items = _items(attempt, over, most)
    scopes: list[Scope] = []
    try:
        if limit == 1:
            for index, item in enumerate(items):
                scopes.append(scope := attempt.scope(str(index)))
                scope.admit(scope.path)
                turn(item, index)(scope)
                outer.results |= _numbered(scope, index)
        else:
            scopes += [attempt.scope(str(index)) for index in range(len(items))]
            turns = [(scope, turn(items[n], n)) for n, scope in enumerate(scopes)]
            settle(
                attempt,
                run_branches(attempt, turns, limit, fail_fast=True),
                fail_fast=True,
            )
    finally:
        inner: dict[str, Result] = {}
        for index, scope in enumerate(scopes):
            inner |= _numbered(scope, index)
            inner |= {
                name: r for name, r in scope.results.items() if name not in scope.own
            }
        outer.adopt(attempt.id, inner)
    lasts = (scope.last for scope in scopes)
    return Result(
        COMPLETED,
        plain([r.output if r and r.status != SKIPPED else ABSENT for r in lasts]),
    )


def _numbered(scope: Scope, index: int) -> dict[str, Result]:
    return {f"{name}_{index}": result for name, result in scope.own.items()}


def _items(attempt: Attempt, over: Json, most: int) -> Sequence[Json]:
    items = plain(over)
    if type(items) is int and items >= 0:
        count, items = items, range(items)
    elif isinstance(items, list) or (
        items := attempt.outer.session.stand_in_for_list()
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
