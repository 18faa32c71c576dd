"""Put users' text into Markdown so that it stays text, and all of it shows."""

import re

from squadron_gen.common.invisible import visible

_BACKTICKS = re.compile("`+")
_LONGEST_QUOTE = 100


def _visible(text: str) -> str:
    """Markdown would end a line at a carriage return."""
    return visible(text.replace("\r", "\\r"))


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in _BACKTICKS.findall(text))])


def code(text: str) -> str:
    text = _visible(text).replace("\n", "\\n") or '""'
    pad = " " if "`" in (text[0], text[-1]) else ""
    return f"{_fence(text, 1)}{pad}{text}{pad}{_fence(text, 1)}"


def block(lines: list[str], language: str) -> list[str]:
    fence = _fence("\n".join(lines), 3)
    return [fence + language, *map(_visible, lines), fence]


def brief(text: str) -> str:
    """As `code`, cut short if it is long."""
    return code(text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}...")


def now_has(field: str, text: str | None) -> str:
    if text is None:
        return f"no longer has {code(field)} set"
    return f"now has {code(field)} set to {brief(text)}"
