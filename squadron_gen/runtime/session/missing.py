"""Fail the step that reads a missing value.

A flow works out a step's values before it calls the step. So a read only takes note, and
the step fails as it starts, where its error policy applies.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, NoReturn

from squadron_gen.common.editions import FIRST_EDITION
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.session.outcome import last_ending
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.control_flow import StepFailed

if TYPE_CHECKING:
    from squadron_gen.runtime.session.scope import Scope


def follows_earlier_rules(scope: "Scope") -> bool:
    """Ask only where the rules differ: a no is journaled, so that later passes agree."""
    journal = scope.session.journal
    if scope.session.launch.edition > FIRST_EDITION:
        return False
    point = scope.last.address if scope.last else scope.path
    mark = addresses.aside(point, "new-rules")
    if journal.get(Records.CHOICE, mark):
        return False
    if _was_passed(scope):
        return True
    journal.put(Records.CHOICE, mark)
    return False


def _was_passed(scope: "Scope") -> bool:
    session = scope.session
    # A provisional record may lie beyond work that has just been redone.
    if scope.replaying and not session.backlog.provisional:
        return True
    ending = last_ending(session.journal)
    if not ending or scope.prior_work.latest > ending["at"]:
        return False
    if scope.last:
        return scope.last.address in session.seen
    return any(address.startswith(scope.path) for address in session.seen)


_ERRORS: ContextVar[list[str]] = ContextVar("squadron_missing")


@contextmanager
def noting_missing() -> Iterator[None]:
    """Around the code of a list of steps."""
    token = _ERRORS.set([])
    try:
        yield
    finally:
        _ERRORS.reset(token)


def note_missing(error: str) -> None:
    _ERRORS.get().append(error)


def take_missing() -> str:
    """The error for all that was found missing since the last step, or nothing."""
    errors = _ERRORS.get([])
    error = "\n".join(dict.fromkeys(errors))
    errors.clear()
    return error


def missing_error(scope: "Scope") -> str:
    """As `take_missing`, for all but a task, whose record tells that it has run."""
    error = take_missing()
    return "" if not error or follows_earlier_rules(scope) else error


def raise_if_missing(scope: "Scope") -> None:
    if error := missing_error(scope):
        raise StepFailed.because(error)


def fail_step(scope: "Scope", address: str, kind: str, error: str) -> NoReturn:
    """Report and fail a step that leaves no record."""
    failure = StepFailed.because(error)
    if scope.is_new(address):
        scope.session.reporter.finished(address, kind, failure.result)
    raise failure
