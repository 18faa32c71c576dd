"""The filters of `${value | name(argument)}`: what each takes, and what it gives."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

from squadron_gen.common.comparisons import equal
from squadron_gen.common.masking import (
    COLLECTION,
    PARSED,
    flags_of,
    forms_in,
    start_of,
    true_length,
)
from squadron_gen.common.values import (
    ABSENT,
    Json,
    as_text,
    compact_json,
    dig,
    kind_of,
    parse_json,
)

# Each filter, with an example of its arguments.
FILTERS: dict[str, tuple[Json, ...]] = {
    **dict.fromkeys(["lines", "json", "first", "last", "length"], ()),
    "join": (", ",),
    "default": ("none",),
    "truncate": (2000,),
    "tail": (50,),
    "map": ("name",),
    "where": ("state", "open"),
}
_ELLIPSIS = "..."
_IN_COMMAND = "work on it in a command, which gets the true text"


class Filter(NamedTuple):
    name: str
    arguments: tuple[Json, ...] = ()

    def __str__(self) -> str:
        """As it is written, but with no `}` that could end its placeholder."""
        inside = ", ".join(map(compact_json, self.arguments)).replace("}", "\\u007d")
        return f"{self.name}({inside})" if self.arguments else self.name


def spell(filters: Iterable[Filter]) -> str:
    return "".join(f" | {each}" for each in filters)


def apply_filter(
    value: Json, applied: Filter, is_same: Callable[[Json, Json], bool] = equal
) -> Json:
    """Raises ValueError, with the reason, for a value that the filter cannot take."""
    match applied, value:
        case ("default", (other,)), _:
            return other if value in (ABSENT, None, "") else value
        case _, _ if value is ABSENT or value is None:
            return ABSENT
        case (name, _), _ if name not in (
            "json",
            "truncate",
        ) and COLLECTION in flags_of(value):
            raise ValueError(f"this list or map is a secret as a whole; {_IN_COMMAND}")
        case ("lines", _), str() | int() | float():
            if any(form.line_breaks for form in forms_in(as_text(value))):
                raise ValueError(f"it holds a secret of several lines; {_IN_COMMAND}")
            return [line for line in _lines(value) if line.strip()]
        case ("json", _), _:
            return _parsed(value) if isinstance(value, str) else value
        case ("first" | "last" as end, _), list():
            return value[0 if end == "first" else -1] if value else ABSENT
        case ("length", _), list() | dict():
            return len(value)
        # A command's output is a number or a boolean whenever its text spells one.
        case ("length", _), str() | int() | float():
            return true_length(as_text(value))
        case ("join", (between,)), list():
            return as_text(between).join(map(as_text, value))
        case ("map", (str(key),)), list():
            return _mapped(value, key)
        case ("where", (str(key), wanted)), list():
            fields = zip(value, _fields(value, key), strict=True)
            return [item for item, field in fields if is_same(field, wanted)]
        case ("truncate", (int(most),)), _:
            text, mark = as_text(value), _ELLIPSIS * (most > len(_ELLIPSIS))
            if true_length(text) <= most:
                return text
            return start_of(text, most - len(mark)) + mark
        case ("tail", (int(count),)), list():
            return value[-count:]
        case ("tail", (int(count),)), _:
            return "\n".join(_last_lines(value, count))
    parsers = '"json"' if applied.name in ("map", "where") else '"lines" or "json"'
    advice = f"; put {parsers} before it" * isinstance(value, str)
    raise ValueError(f"it cannot take {kind_of(value)}{advice}")


def _mapped(items: list[Json], key: str) -> list[Json]:
    """A null item, such as a loop gives for one that it skipped, stays null."""
    fields = _fields(items, key)
    for position, (item, field) in enumerate(zip(items, fields, strict=True)):
        if field is ABSENT and item is not None and item is not ABSENT:
            raise ValueError(f'item {position} has no "{key}"')
    return [None if field is ABSENT else field for field in fields]


def _fields(items: list[Json], key: str) -> list[Json]:
    for position, item in enumerate(items):
        if COLLECTION in flags_of(item):
            raise ValueError(f"item {position} is a secret as a whole; {_IN_COMMAND}")
        has_no_keys = isinstance(item, str | int | float)
        if has_no_keys:
            raise ValueError(f"item {position} is {kind_of(item)}, not a map")
    return [dig(item, key) for item in items]


def _parsed(text: str) -> Json:
    if not (forms := forms_in(text)):
        return parse_json(text)
    if PARSED in flags_of(text):
        return text
    # Parsing would have to undo a secret's escapes, or take it as a number.
    with suppress(ValueError):
        if not any(form.spelling for form in forms):
            return parse_json(text)
    raise ValueError(
        f"it holds a secret, and cannot be read as JSON with that masked; {_IN_COMMAND}"
    )


def _last_lines(value: Json, count: int) -> list[str]:
    """A secret of several lines is kept whole, or else left out."""
    lines = _lines(value)[-count:]
    sizes = (1 + sum(f.line_breaks for f in forms_in(line)) for line in reversed(lines))
    fitting = sum(total <= count for total in accumulate(sizes))
    return lines[len(lines) - fitting :]


def _lines(value: Json) -> list[str]:
    # Not `splitlines`, which also ends a line at a form feed or U+2028.
    lines = as_text(value).removesuffix("\n").split("\n")
    return [line.removesuffix("\r") for line in lines]
