"""Lengths of time, written as seconds or as `90s`, `10m`, `1h30m` and `3d`."""

import re

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json, as_text, parse_number, tidy_number

_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_PART = re.compile(r"(\d+(?:\.\d+)?) ?([dhms]) ?", re.ASCII)
_LONGEST = 10**9


def parse_duration(value: Json) -> float:
    """In seconds. Raises UserError unless it is a length of time."""
    text = as_text(value).strip()
    seconds = parse_number(text)
    if text and not _PART.sub("", text):
        seconds = sum(float(n) * _SECONDS[unit] for n, unit in _PART.findall(text))
    if seconds is None or not 0 < seconds <= _LONGEST:
        raise UserError(
            f'"{text}" is not a length of time; write one such as 90s, 10m, 2h or 3d'
        )
    return tidy_number(float(seconds))


def describe_duration(seconds: float) -> str:
    parts = []
    for unit, size in _SECONDS.items():
        count, seconds = divmod(seconds, size) if size > 1 else (round(seconds, 2), 0)
        parts += [f"{count:g}{unit}"] if count else []
    return "".join(parts) or "0s"
