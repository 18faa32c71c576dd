"""A step of several actions, such as a phase's work, review, checkpoint and commit."""

from collections.abc import Iterator
from contextlib import contextmanager

from squadron_gen.runtime.containers.attempts import Attempt
from squadron_gen.runtime.result import COMPLETED, Result
from squadron_gen.runtime.scope import Scope


@contextmanager
def group(attempt: Attempt) -> Iterator[Scope]:
    """Its output holds those of all its actions, and its verdict is their last."""
    scope = attempt.scope()
    scope.sequence = attempt.outer.sequence
    yield scope
    results = list(scope.own.values())
    maps = (result.output for result in results if isinstance(result.output, dict))
    merged = {key: value for each in maps for key, value in each.items()}
    output = first if isinstance(first := results[0].output, str) else merged
    notes = next((result.notes for result in reversed(results) if result.verdict), {})
    attempt.result = Result(COMPLETED, output, model=results[0].model, notes=notes)
