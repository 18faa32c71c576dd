"""Read a cron expression as Prefect does, without the seconds that importing it takes."""

import importlib.util
import re
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

_FIELDS = 5
_USUAL = "give the minute, hour, day, month and weekday"
# Most schedules are as plain as this, and then no parser has to be loaded.
_PLAIN = re.compile(
    r"(\*|[0-5]?\d|\*/[1-9]\d?) (\*|1?\d|2[0-3]|\*/[1-9]\d?)"
    r" (\*|[1-9]|1\d|2[0-8]) \* (\*|[0-6]|1-5)",
    re.ASCII,
)
_RANGE_OF_ONE = re.compile(r"(?<![^\s,])(\w+)-\1\b", re.IGNORECASE)
_HASHED = re.compile(r"(?<![^\s,])[hr]\b", re.IGNORECASE)


def cron_fault(text: str) -> tuple[str, str] | None:
    """Why Prefect would refuse it or read it otherwise than it is meant, and a hint."""
    if _PLAIN.fullmatch(text):
        return None
    if len(text.split()) > _FIELDS:
        why = "Prefect would take its sixth field as the seconds, and not its first"
        return why, f'{_USUAL}; for less than a minute, use "interval"'
    if found := _RANGE_OF_ONE.search(text):
        return f"Prefect would take {found[0]} as every value", f"write {found[1]}"
    if found := re.search(r"\b([0-7])L\s*$", text, re.IGNORECASE):
        return f"Prefect does not know {found[0]}", f"write L{found[1]}"
    if _HASHED.search(text) or not _croniter().is_valid(text):
        return "Prefect cannot read it", _USUAL
    if not next(cron_times(text, datetime(2024, 1, 1)), None):
        return "no such date ever comes", "check the day and the month"
    return None


def cron_times(text: str, after: datetime) -> Iterator[datetime]:
    """Raises ValueError for an expression that Prefect cannot read."""
    times = _croniter()(text, after)
    while True:
        try:
            yield times.get_next(datetime)
        except ValueError:
            return


@cache
def _croniter() -> Any:
    """Prefect's own copy of the parser, which differs from the published one."""
    prefect = importlib.util.find_spec("prefect")
    assert prefect and prefect.origin
    file = Path(prefect.origin).with_name("_vendor") / "croniter" / "croniter.py"
    spec = importlib.util.spec_from_file_location("prefects_croniter", file)
    assert spec and spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.croniter
