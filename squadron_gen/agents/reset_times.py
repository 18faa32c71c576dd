"""Read when a usage limit resets, from the places where providers and programs say it."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from email.utils import parsedate_to_datetime

from squadron_gen.common.values import Json, maps_at, number_at, parse_number, text_at

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_AMOUNT = re.compile(
    r"(\d+(?:\.\d+)?) ?(ms|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?)"
    r"(?![a-z])"
)
_LENGTH = re.compile(
    rf"(?:try again|retry|resets?) (?:in|after) ((?:{_AMOUNT.pattern}[ ,]*)+)"
)
_ANTHROPIC = re.compile(r"regain access on (\d{4}-\d\d-\d\d at \d\d:\d\d) UTC")
# In the machine's own time, and with no date if that is today.
_CODEX = re.compile(
    r"[Tt]ry again at (?:(\w{3} \d+)\w\w(, \d{4}) )?(\d+):(\d\d) ([AP])M"
)


def reset_in_text(text: str, zone: tzinfo | None = None) -> float | None:
    """`zone` is that of a time which names none. By default it is this machine's."""
    if found := _LENGTH.search(text.lower()):
        return time.time() + _seconds(found[1])
    with suppress(ValueError):
        if found := _ANTHROPIC.search(text):
            moment = datetime.strptime(found[1], "%Y-%m-%d at %H:%M")
            return moment.replace(tzinfo=UTC).timestamp()
        if found := _CODEX.search(text):
            return _codex_time(found, zone)
    return None


def reset_in_error(error: Json) -> float | None:
    """From the fields of an error object, which are more exact than its words."""
    if at := number_at(error, "resets_at"):
        return at
    # OpenRouter passes on a header, in milliseconds.
    if at := parse_number(text_at(error, "metadata.headers.X-RateLimit-Reset")) or 0:
        return at / 1000
    delays = (text_at(each, "retryDelay") for each in maps_at(error, "details"))
    seconds = max(map(_seconds, delays), default=0)
    return time.time() + seconds if seconds else None


def seconds_to_wait(retry_after: str | None) -> float | None:
    """The header holds a number of seconds, or a date."""
    if (seconds := parse_number(retry_after or "")) is not None:
        return seconds
    with suppress(ValueError):
        moment = parsedate_to_datetime(retry_after or "")
        return max(0, moment.timestamp() - time.time())
    return None


def _seconds(text: str) -> float:
    return sum(
        float(number) * _UNITS[unit if unit == "ms" else unit[0]]
        for number, unit in _AMOUNT.findall(text)
    )


def _codex_time(found: re.Match[str], zone: tzinfo | None) -> float:
    day = datetime.now(zone)
    if found[1]:
        day = datetime.strptime(found[1] + found[2], "%b %d, %Y").replace(tzinfo=zone)
    hour = int(found[3]) % 12 + (12 if found[5] == "P" else 0)
    minute = day.replace(hour=hour, minute=int(found[4]), second=0, microsecond=0)
    # It leaves out the seconds.
    return minute.timestamp() + 60
