"""A group: a list of steps that stands as one step."""

from collections.abc import Iterator
from contextlib import contextmanager

from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.steps.concurrency import Body
from squadron_gen.runtime.steps.container import Attempt, continuing_the_list
from squadron_gen.runtime.steps.worktrees import Isolate, Isolation
from squadron_gen.runtime.values.result import COMPLETED, SKIPPED, Result

_LABELS = ["group"]


@contextmanager
def in_same_checkout(attempt: Attempt) -> Iterator[Scope]:
    with continuing_the_list(attempt) as scope:
        yield scope
    attempt.result = Result(COMPLETED, scope.output)


def in_worktree(body: Body, isolate: Isolate, attempt: Attempt) -> Result:
    """It is skipped if its git branch exists, and `if_exists` says so."""
    outer, scope = attempt.outer, attempt.scope()
    scope.sequence.restarts = outer.sequence.restarts
    scope.problems = outer.problems.fork()
    isolation = Isolation(attempt, isolate, _LABELS, _LABELS)
    try:
        ((_, moved),) = isolation.apart([(scope, body)])
        moved(scope)
    finally:
        outer.adopt(attempt.id, scope.results)
    isolation.gather([scope], _LABELS, [None])
    if scope in isolation.skipped:
        return Result(SKIPPED)
    return Result(COMPLETED, scope.output)
