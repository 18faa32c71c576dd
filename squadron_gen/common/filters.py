"""The filters of `${value | name(argument)}`: what each takes, and what it gives."""

from collections.abc import Iterable
from typing import NamedTuple

from squadron_gen.common.masking import start_of
from squadron_gen.common.values import (
    ABSENT,
    Json,
    as_text,
    compact_json,
    kind_of,
    parse_json,
)

# Each filter, with an example of its argument if it takes one.
FILTERS: dict[str, str | int | None] = {
    **dict.fromkeys(["lines", "json", "first", "last", "length"]),
    "join": ", ",
    "default": "none",
    "truncate": 2000,
    "tail": 50,
}
_ELLIPSIS = "..."


class Filter(NamedTuple):
    name: str
    arguments: tuple[Json, ...] = ()

    def __str__(self) -> str:
        """As it is written, but with no `}` that could end its placeholder."""
        inside = ", ".join(map(compact_json, self.arguments)).replace("}", "\\u007d")
        return f"{self.name}({inside})" if self.arguments else self.name


def spell(filters: Iterable[Filter]) -> str:
    return "".join(f" | {each}" for each in filters)


def apply_filter(value: Json, applied: Filter) -> Json:
    """Raises ValueError, with the reason, for a value that the filter cannot take."""
    match applied, value:
        case ("default", (other,)), _:
            return other if value in (ABSENT, None, "") else value
        case _, _ if value is ABSENT or value is None:
            return ABSENT
        case ("lines", _), str() | int() | float():
            return [line for line in _lines(value) if line.strip()]
        case ("json", _), _:
            return parse_json(value) if isinstance(value, str) else value
        case ("first" | "last" as end, _), list():
            return value[0 if end == "first" else -1] if value else ABSENT
        case ("length", _), str() | list() | dict():
            return len(value)
        case ("join", (between,)), list():
            return as_text(between).join(map(as_text, value))
        case ("truncate", (int(most),)), _:
            text, mark = as_text(value), _ELLIPSIS * (most > len(_ELLIPSIS))
            return (
                text if len(text) <= most else start_of(text, most - len(mark)) + mark
            )
        case ("tail", (int(count),)), list():
            return value[-count:]
        case ("tail", (int(count),)), _:
            return "\n".join(_lines(value)[-count:])
    advice = '; put "lines" or "json" before it' * isinstance(value, str)
    raise ValueError(f"it cannot take {kind_of(value)}{advice}")


def _lines(value: Json) -> list[str]:
    # Not `splitlines`, which also ends a line at a form feed or U+2028.
    lines = as_text(value).removesuffix("\n").split("\n")
    return [line.removesuffix("\r") for line in lines]
