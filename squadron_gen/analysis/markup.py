"""Put users' text into Markdown so that it stays text, and all of it shows."""

import re
import unicodedata

_BACKTICKS = re.compile("`+")
_UNUSUAL = re.compile(r"[^\t\n -~]")
_LONGEST_QUOTE = 100


def _visible(text: str) -> str:
    """Control and direction marks could hide part of a command from a reviewer."""

    def shown(found: re.Match[str]) -> str:
        hides = unicodedata.category(found[0]) in ("Cc", "Cf", "Cs", "Zl", "Zp")
        return ascii(found[0])[1:-1] if hides else found[0]

    return _UNUSUAL.sub(shown, text)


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
