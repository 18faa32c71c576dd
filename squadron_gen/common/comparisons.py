"""Truth, equality and order in conditions, which mostly follow JavaScript's loose rules."""

import math
import re
from collections.abc import Callable

from squadron_gen.common.masking import comparable
from squadron_gen.common.patterns import compile_pattern
from squadron_gen.common.values import ABSENT, Json, as_text, parse_number

_RADIX = re.compile(r"0x[0-9a-f]+|0o[0-7]+|0b[01]+", re.IGNORECASE)
_INFINITIES = {"Infinity": math.inf, "+Infinity": math.inf, "-Infinity": -math.inf}
WORDS: dict[str, Json] = {"true": True, "false": False, "null": None, "undefined": None}
_BOOLEANS = {
    **dict.fromkeys(["true", "yes", "on", "1"], True),
    **dict.fromkeys(["false", "no", "off", "0"], False),
}


def as_boolean(value: Json) -> bool | None:
    """What a boolean or a word such as "No" means, if the value is either."""
    if isinstance(value, str):
        return _BOOLEANS.get(value.strip().lower())
    return value if isinstance(value, bool) else None


def truthy(value: Json) -> bool:
    """False for absent, null, false, 0, "", [] and "no". An empty map is true."""
    if as_boolean(value) is False:
        return False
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
    """As `loosely_equal`, but a word such as "no" equals the boolean that it means."""
    has_boolean = isinstance(left, bool) or isinstance(right, bool)
    if has_boolean and None not in (meanings := (as_boolean(left), as_boolean(right))):
        return meanings[0] == meanings[1]
    return loosely_equal(left, right)


def loosely_equal(left: Json, right: Json) -> bool:
    """JavaScript's `==`: 5 equals "5", and absent equals null."""
    nothing = [side is None or side is ABSENT for side in (left, right)]
    if any(nothing):
        return all(nothing)
    if isinstance(left, dict | list) and isinstance(right, dict | list):
        return left is right
    if isinstance(left, int | float) or isinstance(right, int | float):
        return number(left) == number(right)
    return comparable(_primitive(left)) == comparable(_primitive(right))


def contains(
    whole: Json, part: Json, is_same: Callable[[Json, Json], bool] = equal
) -> bool:
    """Whether a list has the item, a map has the key, or text has the text."""
    if isinstance(whole, list):
        return any(is_same(part, item) for item in whole)
    if any(side is None or side is ABSENT for side in (whole, part)):
        return False
    # A command's output is a number or a boolean whenever its text spells one.
    return as_text(part) in (whole if isinstance(whole, dict) else as_text(whole))


def matches(value: Json, pattern: str) -> bool:
    """Whether the pattern is found in the value's text, or in any item of a list."""
    if isinstance(value, list):
        return any(matches(item, pattern) for item in value)
    if value is None or value is ABSENT:
        return False
    return compile_pattern(pattern)(as_text(value))


def literal(value: Json) -> Json:
    """Return what a value means in a condition: "75" is a number, and ABSENT is ""."""
    text = as_text(value)
    if text in WORDS:
        return WORDS[text]
    parsed = parse_number(text)
    return text if parsed is None else parsed


def _primitive(value: Json) -> str:
    if isinstance(value, list):
        return ",".join(map(_primitive, value))
    return "[object Object]" if isinstance(value, dict) else as_text(value)
