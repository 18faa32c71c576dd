"""The filters of `${...}`, as generated code calls them.

Given a value that it cannot take, a filter gives ABSENT. It warns, or if it is `strict`
fails the step that the value is for.
"""

from squadron_gen.common.filters import Filter, apply_filter
from squadron_gen.common.values import ABSENT, Json
from squadron_gen.runtime.session.reading import fail_reader, warn_reader
from squadron_gen.runtime.steps.flow_values import equal
from squadron_gen.runtime.values.text import Placeholder

__all__ = [
    "default",
    "first",
    "join",
    "json",
    "last",
    "length",
    "lines",
    "map",
    "tail",
    "truncate",
    "where",
]


def lines(value: Json, *, strict: bool = False) -> Json:
    """Return the lines that are not blank, as a list."""
    return _apply(value, "lines", strict=strict)


def json(value: Json, *, strict: bool = False) -> Json:
    """Parse text as JSON."""
    return _apply(value, "json", strict=strict)


def first(value: Json, *, strict: bool = False) -> Json:
    """Return the first item of a list."""
    return _apply(value, "first", strict=strict)


def last(value: Json, *, strict: bool = False) -> Json:
    """Return the last item of a list."""
    return _apply(value, "last", strict=strict)


def length(value: Json, *, strict: bool = False) -> Json:
    """Return the length of a list, a map or a text."""
    return _apply(value, "length", strict=strict)


def join(value: Json, between: str, *, strict: bool = False) -> Json:
    """Join the items of a list into one text."""
    return _apply(value, "join", between, strict=strict)


def map(value: Json, key: str, *, strict: bool = False) -> Json:
    """Return the value of `key` in each item of a list."""
    return _apply(value, "map", key, strict=strict)


def where(value: Json, key: str, wanted: Json, *, strict: bool = False) -> Json:
    """Return the items of a list whose `key` equals `wanted`, by the rules of `==`."""
    return _apply(value, "where", key, wanted, strict=strict)


def default(value: Json, other: Json) -> Json:
    """Return `other` if the value is absent, null or empty text, and else the value."""
    return _apply(value, "default", other)


def truncate(value: Json, characters: int) -> Json:
    """Shorten a value's text to at most this many characters."""
    return _apply(value, "truncate", characters)


def tail(value: Json, count: int) -> Json:
    """Return the last lines of text, or the last items of a list."""
    return _apply(value, "tail", count)


def _apply(value: Json, name: str, *arguments: Json, strict: bool = False) -> Json:
    applied = Filter(name, arguments)
    if isinstance(value, Placeholder):
        return Placeholder(f"{value[:-1]} | {applied}}}")
    try:
        return apply_filter(value, applied, equal)
    except ValueError as error:
        fault = f'the filter "{name}" gives nothing: {error}'
        if strict:
            fail_reader(f'{fault}. If that may be so, end with | default("...")')
        else:
            warn_reader(fault)
        return ABSENT
