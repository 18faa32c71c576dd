"""JSON values as pipelines see them: absence, parsing, paths and printing."""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from enum import Enum
from typing import Literal, NoReturn, TypeAlias, overload

from squadron_gen.common.limits import VALUE_DEPTH


class Absent(Enum):
    """No value at all, as distinct from null."""

    ABSENT = "absent"

    def __bool__(self) -> Literal[False]:
        return False


ABSENT = Absent.ABSENT

# Sequences and mappings, so that a `list[str]` is one too. Narrow with `list` and `dict`.
Json: TypeAlias = (
    bool | int | float | str | Absent | Sequence["Json"] | Mapping[str, "Json"] | None
)
JsonMap: TypeAlias = dict[str, Json]

# Among dotted paths, it stands for the value itself.
WHOLE = "."

_TOO_DEEP = f"it is nested more than {VALUE_DEPTH} levels deep"
_DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


class StandIn(str):
    """Takes the place, in a test, of a field that a mock leaves out. It fits any type."""


class Piped(str):
    """A step's stdout as it was printed, on its way to a command's stdin."""


class _Printed:
    """A number that keeps the text it was read from, for when it goes back into text."""

    text: str


class _PrintedInt(_Printed, int):
    pass


class _PrintedFloat(_Printed, float):
    pass


def tidy_number(value: float) -> int | float:
    """A whole number as an int, since JSON has one kind of number."""
    if value.is_integer() and abs(value) < 1e21:
        return int(Decimal(repr(value)))
    return value


def parse_number(text: str) -> int | float | None:
    """The finite number that decimal text spells, if it spells one."""
    text = text.strip()
    if not _DECIMAL.fullmatch(text) or not math.isfinite(float(text)):
        return None
    return int(text) if text.lstrip("+-").isdigit() else tidy_number(float(text))


def parse_json(text: str) -> Json:
    """Strict JSON. Raises ValueError for anything else, NaN and Infinity included."""
    try:
        value = json.loads(text, parse_float=_finite, parse_constant=_refuse)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    return _not_too_deep(value)


def _not_too_deep(value: Json) -> Json:
    level = [value]
    for _ in range(VALUE_DEPTH):
        inner = (
            v.values() if isinstance(v, dict) else v
            for v in level
            if isinstance(v, dict | list)
        )
        if not (level := [item for items in inner for item in items]):
            return value
    raise ValueError(_TOO_DEEP)


def json_or_text(text: str) -> Json:
    """The value that `text` spells as JSON, or else the text."""
    try:
        return parse_json(text)
    except ValueError:
        return text


def as_printed(text: str) -> Json:
    """As `json_or_text`, but a number such as 3.10 becomes that same text again."""
    # A hook for every whole number is slow, and only this one has a second spelling.
    whole = _printed(int) if "-0" in text else None
    try:
        value = json.loads(
            text, parse_float=_printed(_finite), parse_int=whole, parse_constant=_refuse
        )
        return _not_too_deep(value)
    except (ValueError, RecursionError):
        return text


def as_parsed(value: Json) -> Json:
    """A copy in which the numbers have forgotten how they were printed."""
    if isinstance(value, dict):
        return {key: as_parsed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_parsed(item) for item in value]
    return parse_json(value.text) if isinstance(value, _Printed) else value


def as_shown(value: Json) -> Json:
    """For people: a number that JSON would respell, such as a commit's id, is text."""
    return value.text if isinstance(value, _Printed) else plain(value)


def _printed(read: Callable[[str], int | float]) -> Callable[[str], int | float]:
    def number(text: str) -> int | float:
        if compact_json(value := read(text)) == text:
            return value
        kept = _PrintedInt(value) if isinstance(value, int) else _PrintedFloat(value)
        kept.text = text
        return kept

    return number


def _finite(text: str) -> int | float:
    return tidy_number(value) if math.isfinite(value := float(text)) else _refuse(text)


def _refuse(text: str) -> NoReturn:
    raise ValueError(f"{text} is not a JSON number")


@overload
def plain(value: Mapping[str, Json]) -> JsonMap: ...
@overload
def plain(value: Json) -> Json: ...
def plain(value: Json) -> Json:
    """A copy in which absent fields are left out and absent list items are null."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items() if item is not ABSENT}
    if isinstance(value, list | tuple):
        return [None if item is ABSENT else plain(item) for item in value]
    return tidy_number(value) if isinstance(value, float) else value


def dig(value: Json, path: str) -> Json:
    """Return the value at a dotted path, or ABSENT if there is none."""
    for key in path.split("."):
        if isinstance(value, dict):
            value = value.get(key, ABSENT)
        elif isinstance(value, list) and key == "length":
            value = len(value)
        elif isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            return ABSENT
    return value


def text_at(value: Json, path: str) -> str:
    """The text at a dotted path. As with the others below, anything else is empty."""
    return found if isinstance(found := dig(value, path), str) else ""


def number_at(value: Json, path: str) -> float:
    return found if isinstance(found := dig(value, path), int | float) else 0


def int_at(value: Json, path: str) -> int:
    return int(number_at(value, path))


def map_at(value: Json, path: str) -> JsonMap:
    return as_map(dig(value, path))


def list_at(value: Json, path: str) -> list[Json]:
    return as_list(dig(value, path))


def maps_at(value: Json, path: str) -> list[JsonMap]:
    return [each for each in list_at(value, path) if isinstance(each, dict)]


def as_map(value: Json) -> JsonMap:
    return value if isinstance(value, dict) else {}


def as_list(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []


def as_text(value: Json) -> str:
    """The text that a value becomes in a command, a prompt or a template."""
    if value is None or value is ABSENT:
        return ""
    return value if isinstance(value, str) else compact_json(value)


def compact_json(value: Json) -> str:
    """JSON with no spaces. Numbers are as a step printed them, or else as JavaScript would."""
    if isinstance(value, _Printed):
        return value.text
    if isinstance(value, dict):
        fields = (
            f"{compact_json(str(key))}:{compact_json(item)}"
            for key, item in value.items()
            if item is not ABSENT
        )
        return "{" + ",".join(fields) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(compact_json, value)) + "]"
    if isinstance(value, float):
        return _float_text(value)
    return json.dumps(None if value is ABSENT else value, ensure_ascii=False)


def _float_text(value: float) -> str:
    if not math.isfinite(value):
        return "null"
    if value == 0 or 1e-6 <= abs(value) < 1e21:
        return format(Decimal(repr(tidy_number(value))), "f")
    return format(Decimal(repr(value)), "e")


def kind_of(value: Json) -> str:
    """What to call a value in a message."""
    match value:
        case Absent.ABSENT:
            return "absent"
        case None:
            return "null"
        case bool():
            return "true" if value else "false"
        case int() | float():
            return "a number"
        case str():
            return "text"
        case list():
            return "a list"
    return "a map"
