"""The `branch` step, whose body picks one of its arms."""

from collections.abc import Iterator
from contextlib import contextmanager

from squadron_gen.runtime.containers.attempts import Attempt
from squadron_gen.runtime.result import COMPLETED, SKIPPED, Result
from squadron_gen.runtime.scope import Scope


@contextmanager
def choosing_an_arm(attempt: Attempt) -> Iterator[Scope]:
    """If the body picks none, the step is skipped."""
    scope = attempt.scope()
    scope.sequence = attempt.outer.sequence
    try:
        yield scope
    finally:
        attempt.outer.adopt(attempt.id, scope.results)
    attempt.result = (
        Result(COMPLETED, scope.last.output) if scope.last else Result(SKIPPED)
    )
