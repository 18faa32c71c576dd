"""Fail the step that reads a missing value.

A flow works out a step's values before it calls the step. So a read only takes note, and
the step fails as it starts, where its error policy applies.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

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
