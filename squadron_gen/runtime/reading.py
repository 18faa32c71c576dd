"""Hand results to a flow's code, and take note of which it reads, and where."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields

from squadron_gen.runtime.result import Result
from squadron_gen.runtime.scope import Scope

_READER: ContextVar[Scope | None] = ContextVar("squadron_reader", default=None)


@contextmanager
def reading_in(scope: Scope) -> Iterator[None]:
    """Around the code of a list of steps."""
    token = _READER.set(scope)
    try:
        yield
    finally:
        _READER.reset(token)


class _Tracked(Result):
    """Reading it makes its step an upstream of the next one in Prefect's graph."""

    def __getattribute__(self, name: str) -> object:
        if not name.startswith("_") and (scope := _READER.get()):
            scope.follow(super().__getattribute__("address"))
        return super().__getattribute__(name)


def warn_reader(warning: str) -> None:
    """About a value that is being read, unless an earlier pass has read it."""
    if (scope := _READER.get()) and not scope.replaying:
        scope.session.warn(warning)


def hand_out(step_id: str, result: Result) -> Result:
    about = f'the output of "{step_id}"'
    readable = result.for_reading(lambda fault: warn_reader(f"{about} {fault}"))
    return _Tracked(
        **{each.name: getattr(readable, each.name) for each in fields(Result)}
    )
