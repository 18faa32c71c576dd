"""Run a container's body in place, as a `with` block, or as a function that may be retried."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TypeAlias

from squadron_gen.runtime.containers.attempts import (
    Attempt,
    Options,
    attempting,
    contain,
)
from squadron_gen.runtime.gates.checkpoints import ask_before_passing_over
from squadron_gen.runtime.missing import fail_step, missing_error
from squadron_gen.runtime.reading import reading_in
from squadron_gen.runtime.result import Result
from squadron_gen.runtime.scope import Scope

# Makes the scope of a container's body, and sets the attempt's result when that ends.
Opener: TypeAlias = Callable[[Attempt], AbstractContextManager[Scope]]


class LeaveBlock(Exception):
    """The rest of a block's body is not to run."""


@contextmanager
def in_place(
    scope: Scope, step_id: str, kind: str, options: Options, opener: Opener
) -> Iterator[Scope | None]:
    """Gives None if the run starts after this step, or a value is missing.

    The body must then leave.
    """
    if "retry" in options:
        raise TypeError("a block runs once; to retry a container, give it a function")
    ask_before_passing_over(scope, step_id)
    missing = missing_error(scope)
    with scope.running(step_id, kind, options.get("on_error")) as execution:
        if missing or scope.passes_over(step_id):
            with reading_in(None), suppress(LeaveBlock):
                yield None
            if not scope.passes_over(step_id):
                fail_step(scope, execution.address, kind, missing)
            execution.result = scope.pass_over(execution.address)
            return
        with (
            attempting(scope, step_id, kind, execution.address, options) as attempt,
            opener(attempt) as inner,
            reading_in(inner),
            suppress(LeaveBlock),
        ):
            yield inner
        execution.result = attempt.result


def as_function(
    scope: Scope,
    step_id: str,
    kind: str,
    options: Options,
    opener: Opener,
    body: Callable[[Scope], object],
) -> None:
    def work(attempt: Attempt) -> Result:
        with opener(attempt) as inner, suppress(LeaveBlock):
            body(inner)
        return attempt.result

    contain(scope, step_id, kind, options, work)
