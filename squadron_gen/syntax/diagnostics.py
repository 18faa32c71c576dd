"""Messages that point at a place in a file."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from squadron_gen.common.editions import EDITION, FIRST_EDITION
from squadron_gen.common.errors import UserError, suggest

_MOST_SUGGESTIONS = 100
_WINDOW = 160
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Source:
    """A file's text, under the name that messages use for it."""

    def __init__(self, path: Path, text: str) -> None:
        self.path, self.text = path, text

    @cached_property
    def line_ends(self) -> list[int]:
        return [found.start() for found in re.finditer("\n", self.text)]


class Span(NamedTuple):
    """A range of characters in a source."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return bisect_left(self.source.line_ends, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)


class ParseError(Exception):
    """Something wrong at a range of characters."""

    def __init__(self, start: int, end: int, message: str, hint: str) -> None:
        super().__init__(message)
        self.start, self.end, self.message, self.hint = start, end, message, hint


class Diagnostic(NamedTuple):
    severity: Literal["error", "warning"]
    span: Span
    message: str
    hint: str
    # A line that explains the message, such as the way that a value takes.
    detail: str = ""

    @property
    def text(self) -> str:
        """All that it says, for where the file's line is shown already."""
        return "\n".join(filter(None, (self.message, self.detail, self.hint)))

    def render(self) -> str:
        """The message, its source line, an underline and the fix."""
        source, start, end = self.span
        line, column = self.span.line, self.span.column
        message = _UNPRINTABLE.sub(lambda found: repr(found[0])[1:-1], self.message)
        rows = [f"{source.path}:{line}:{column}: {self.severity}: {message}"]
        gutter = " " * max(5, len(str(line)))
        if source.text:
            before = source.text[max(start - column + 1, start - _WINDOW) : start]
            rest = source.text[start : start + _WINDOW].partition("\n")[0]
            carets = "^" * max(1, _width(rest[: end - start].rstrip()))
            shown = _UNPRINTABLE.sub(" ", before + rest)
            rows.append(f"{line:>{len(gutter)}} | {shown}".rstrip())
            rows.append(f"{gutter} | {' ' * _width(before)}{carets}")
        if self.detail:
            rows.append(f"{gutter} {_UNPRINTABLE.sub(' ', self.detail)}")
        rows.append(f"{gutter} = {self.hint}")
        return "\n".join(rows)


class Invalid(UserError):
    """A pipeline has errors."""

    def __init__(self, diagnostics: list[Diagnostic]) -> None:
        super().__init__("\n".join(found.render() for found in diagnostics))

    def shown(self) -> str:
        return str(self)


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return len(text) + wide - sum(bool(unicodedata.combining(char)) for char in text)


class Report:
    """Collects diagnostics, each once. `edition` is that of a run which is to go on."""

    def __init__(self, edition: int = EDITION) -> None:
        self.edition = edition
        # The warnings that would be errors for a new run.
        self.excused: dict[Diagnostic, None] = {}
        self._found: dict[Diagnostic, None] = {}

    def error(
        self,
        span: Span,
        message: str,
        hint: str,
        *,
        detail: str = "",
        since: int = FIRST_EDITION,
    ) -> None:
        """`since` is the edition that made it an error. For older runs it is a warning."""
        if since > self.edition:
            self.excused[Diagnostic("warning", span, message, hint)] = None
            self.warn(span, message, hint)
        else:
            self._found[Diagnostic("error", span, message, hint, detail)] = None

    def warn(self, span: Span, message: str, hint: str) -> None:
        self._found[Diagnostic("warning", span, message, hint)] = None

    def suggest(self, word: str, choices: Iterable[str]) -> str:
        """A hint, while there are few enough for each to go through all the names."""
        is_flooded = len(self._found) > _MOST_SUGGESTIONS
        return "check the spelling" if is_flooded else suggest(word, choices)

    @property
    def failed(self) -> bool:
        return any(found.severity == "error" for found in self._found)

    def sorted(self) -> list[Diagnostic]:
        """By file, then by position."""
        return sorted(self._found, key=lambda d: (d.span.source.path, d.span.start))
