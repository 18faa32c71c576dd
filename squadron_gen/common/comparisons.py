"""Truth, equality and order in conditions, which follow JavaScript's loose rules."""

import math
import re

from squadron_gen.common.values import ABSENT, Json, as_text, parse_number

_RADIX = re.compile(r"0x[0-9a-f]+|0o[0-7]+|0b[01]+", re.IGNORECASE)
_INFINITIES = {"Infinity": math.inf, "+Infinity": math.inf, "-Infinity": -math.inf}
WORDS: dict[str, Json] = {"true": True, "false": False, "null": None, "undefined": None}


def truthy(value: Json) -> bool:
    """False for absent, null, false, 0, "" and []. An empty map is true."""
    return isinstance(value, dict) or bool(value)


def number(value: Json) -> float:
    """The value as a number. One that has none is NaN, so every ordering is false."""
    if value is None:
        return 0
    if isinstance(value, int | float):
        return value
    if value is ABSENT:
        return math.nan
    text = _primitive(value).strip()
    if _RADIX.fullmatch(text):
        return int(text, 0)
    parsed = parse_number(text or "0")
    return _INFINITIES.get(text, math.nan) if parsed is None else parsed


def equal(left: Json, right: Json) -> bool:
    """Loose equality: 5 equals "5", and absent equals null."""
    nothing = [side is None or side is ABSENT for side in (left, right)]
    if any(nothing):
        return all(nothing)
    if isinstance(left, dict | list) and isinstance(right, dict | list):
        return left is right
    if isinstance(left, int | float) or isinstance(right, int | float):
        return number(left) == number(right)
    return _primitive(left) == _primitive(right)


def literal(value: Json) -> Json:
    """What the value's text means in a condition: "75" is a number, absent is ""."""
    text = as_text(value)
    if text in WORDS:
        return WORDS[text]
    parsed = parse_number(text)
    return text if parsed is None else parsed


def _primitive(value: Json) -> str:
    if isinstance(value, list):
        return ",".join(map(_primitive, value))
    return "[object Object]" if isinstance(value, dict) else as_text(value)
