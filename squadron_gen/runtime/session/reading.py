"""Hand results to a flow's code, and take note of what it reads and what it lacks."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields
from typing import Any, Literal, TypeVar

from squadron_gen.common.masking import has_reference
from squadron_gen.common.values import ABSENT, Json, StandIn
from squadron_gen.runtime.session.scope import Scope, note_missing, noting_missing
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.values.control_flow import StepFailed
from squadron_gen.runtime.values.result import (
    COMPLETED,
    FAILED,
    SKIPPED,
    Observer,
    Result,
)
from squadron_gen.runtime.values.text import no_value

_T = TypeVar("_T")
_READER: ContextVar[Scope | None] = ContextVar("squadron_reader", default=None)
# While a task is probed: the `id` of each result that it reads, with the attribute.
_READS: ContextVar[set[tuple[int, str]] | None] = ContextVar(
    "squadron_reads", default=None
)
_HAS_WARNED: ContextVar[bool] = ContextVar("squadron_has_warned", default=False)
_REASONS: dict[Json, str] = {
    SKIPPED: "was skipped",
    FAILED: "failed",
    COMPLETED: "did not give it",
}


@contextmanager
def reading_in(scope: Scope | None) -> Iterator[None]:
    """Around the code of a list of steps. None is for a list that is not to run."""
    token = _READER.set(scope)
    try:
        with noting_missing():
            yield
    finally:
        _READER.reset(token)


class _Tracked(Result):
    """Reading it makes its step an upstream of the next one in Prefect's graph."""

    def __getattribute__(self, name: str) -> object:
        if not name.startswith("_") and (scope := _READER.get()):
            scope.follow(super().__getattribute__("address"))
            if (reads := _READS.get()) is not None:
                reads.add((id(self), name))
        return super().__getattribute__(name)


class _StepObserver(Observer):
    def __init__(self, step_id: str) -> None:
        self._id = step_id

    def warn(self, fault: str) -> None:
        warn_reader(f'the output of "{self._id}" {fault}')

    def fail(self, fault: str) -> None:
        fail_reader(f'the output of "{self._id}" {fault}')

    def lacks(self, path: str) -> None:
        reason = f'"{self._id}" {_REASONS[COMPLETED]}'
        fail_reader(no_value(f"{self._id}.json.{path}", reason))


def hand_out(step_id: str, result: Result) -> Result:
    readable = result.for_reading(_StepObserver(step_id))
    return _Tracked(
        **{each.name: getattr(readable, each.name) for each in fields(Result)}
    )


def read_arguments(
    probe: Callable[[], _T], arguments: Mapping[str, Any]
) -> tuple[_T, dict[str, Any]]:
    """Call `probe`, which runs a task's code in the flow, and note what that reads.

    Returns its value, and the arguments to send to the task. Each result among those
    holds only the fields that were read, so an unused output never leaves the flow.
    """
    reads: set[tuple[int, str]] = set()
    token = _READS.set(reads)
    try:
        value = probe()
    finally:
        _READS.reset(token)
    return value, {name: _as_sent(each, reads) for name, each in arguments.items()}


def _as_sent(argument: object, reads: set[tuple[int, str]]) -> object:
    if not isinstance(argument, _Tracked):
        return argument
    names = (each.name for each in fields(Result) if each.name != "observer")
    read = [name for name in names if (id(argument), name) in reads]
    return Result(**{name: getattr(argument, name) for name in read})


@contextmanager
def reading_again() -> Iterator[None]:
    """Around a task's execution, which repeats the reads that its probe has warned of."""
    token = _HAS_WARNED.set(True)
    try:
        yield
    finally:
        _HAS_WARNED.reset(token)


def warn_reader(warning: str) -> None:
    """About a value that is being read, unless an earlier pass has read it."""
    if (scope := _READER.get()) and not (scope.replaying or _HAS_WARNED.get()):
        scope.session.warn(warning)


def fail_reader(error: str) -> None:
    """Fail the step for which a result is being read, unless results are made up."""
    if (scope := _READER.get()) and not scope.session.mode.dry_values.made_up:
        note_missing(error)


def reads_by_earlier_rules() -> bool:
    scope = _READER.get()
    return bool(scope and scope.follows_earlier_rules())


def unmasked(value: Json) -> Json:
    """With its secrets, for a test whose outcome is all that is kept.

    Raises UserError if one of them is not set in this pass.
    """
    if not has_reference(value) or not (scope := _READER.get()):
        return value
    link, notes = scope.session.link, scope.sequence.notes
    return TaskContext("", scope.step_env, link, notes=notes).known.restore(value)


def required(value: Json, written: str) -> Any:
    """Return the value. If it is absent, the step that reads it fails before it runs.

    `written` is the reference as it is written in the pipeline.
    """
    if value is not ABSENT or not (scope := _READER.get()):
        return value
    root, *path = written.partition(" | ")[0].split(".")
    status = scope.find(root).status
    match scope.session.mode.dry_values.made_up:
        case "all" if root != "args":
            return value
        case "mocks" if root != "args" and status not in (SKIPPED, FAILED):
            return StandIn(f"example-{[root, *path][-1]}")
    reason = f'"{root}" {_REASONS[status]}' if status in _REASONS else ""
    note_missing(no_value(written, reason))
    return value


def checked(
    test: _T,
    step_id: str = "",
    on_error: Literal["fail", "skip", "continue"] | None = None,
) -> _T | Literal[False]:
    """Return the result of a condition that is not a step's `when`.

    If the condition read a field that is missing, the step `step_id` fails. With no
    `step_id`, the container around the condition fails.
    """
    if not (scope := _READER.get()) or not (error := scope.missing_error()):
        return test
    if not step_id:
        raise StepFailed.because(error)
    if scope.passes_over(step_id):
        return False
    scope.step(
        step_id, "restart", lambda at: scope.fail_step(at, "restart", error), on_error
    )
    return False
