"""The filters of `${...}`, as generated code calls them.

Given a value that it cannot take, a filter warns and gives ABSENT.
"""

from squadron_gen.common.filters import Filter, apply_filter
from squadron_gen.common.values import ABSENT, Json
from squadron_gen.runtime.formatting import Placeholder
from squadron_gen.runtime.reading import warn_reader

__all__ = [
    "default",
    "first",
    "join",
    "json",
    "last",
    "length",
    "lines",
    "tail",
    "truncate",
]


def lines(value: Json) -> Json:
    """The lines that are not blank."""
    return _apply(value, "lines")


def json(value: Json) -> Json:
    """What text spells as JSON."""
    return _apply(value, "json")


def first(value: Json) -> Json:
    return _apply(value, "first")


def last(value: Json) -> Json:
    return _apply(value, "last")


def length(value: Json) -> Json:
    return _apply(value, "length")


def join(value: Json, between: str) -> Json:
    return _apply(value, "join", between)


def default(value: Json, other: Json) -> Json:
    """`other`, in place of a value that is absent, null or empty text."""
    return _apply(value, "default", other)


def truncate(value: Json, characters: int) -> Json:
    return _apply(value, "truncate", characters)


def tail(value: Json, count: int) -> Json:
    """The last lines of text, or the last items of a list."""
    return _apply(value, "tail", count)


def _apply(value: Json, name: str, *arguments: Json) -> Json:
    applied = Filter(name, arguments)
    if isinstance(value, Placeholder):
        return Placeholder(f"{value[:-1]} | {applied}}}")
    try:
        return apply_filter(value, applied)
    except ValueError as error:
        warn_reader(f'the filter "{name}" gives nothing: {error}')
        return ABSENT
