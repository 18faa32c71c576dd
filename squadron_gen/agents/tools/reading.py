"""Read and search files of any size, holding only a small part of one at a time."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TextIO

import regex

from squadron_gen.agents.tools.masked_text import NOT_UTF8

# All of these count characters.
USUAL_PART = 50_000
LONGEST_PART = 95_000
LONGEST_LINE = 5_000_000
_SEARCHED_AT_ONCE = 32_000
_AROUND_MATCH = 500
# Git too calls a file binary if this many of its first bytes hold a NUL.
_BINARY_WITHIN = 8_000
# A brace that begins no count. The library would read `{e}` as "allow errors".
_PLAIN_BRACE = regex.compile(r"(\\[pPN]\{|\\.)|\{(?![\d,]+\})")


@dataclass(frozen=True)
class Part:
    """Some lines of a file, as a model is shown them."""

    text: str
    next_line: int
    is_last: bool
    # Whether its one line was too long to show.
    is_cut: bool


def is_binary(start: bytes) -> bool:
    """Whether a file that starts so is no text. One in UTF-16 is none."""
    return b"\0" in start[:_BINARY_WITHIN]


def read_part(file: BinaryIO, first_line: int, show: Callable[[str], str]) -> Part:
    """The lines from `first_line` on that fit one result. `show` masks them."""
    lines: list[str] = []
    size, is_last = 0, True
    with io.TextIOWrapper(file, "utf-8-sig", "replace", newline="") as text:
        for number, line in enumerate(_lines(text), 1):
            if number < first_line:
                continue
            if lines and (size > USUAL_PART or size + len(line) > LONGEST_PART):
                is_last = False
                break
            lines.append(line)
            size += len(line)
    # Masked before it is cut, or the start of a secret could be left.
    shown = show("".join(lines))[:LONGEST_PART]
    is_cut = size > LONGEST_PART
    notes = [
        (NOT_UTF8 in shown, f"Each {NOT_UTF8} stands for a byte that is not UTF-8"),
        (is_cut, "The rest of this line is left out; `search` can look into it"),
        (not is_last, f"More from line {first_line + len(lines)}"),
    ]
    shown += "".join(f"\n[{note}]" for applies, note in notes if applies)
    return Part(shown, first_line + len(lines), is_last, is_cut)


class LineSearch:
    """One search. `seconds_left` raises TimeoutError when there are none."""

    def __init__(
        self,
        pattern: str,
        show: Callable[[str], str],
        seconds_left: Callable[[], float],
    ) -> None:
        pattern = _PLAIN_BRACE.sub(lambda found: found[1] or r"\{", pattern)
        try:
            self._pattern = regex.compile(pattern, regex.MULTILINE)
        except regex.error as error:
            raise ValueError(f"`pattern` is no regular expression: {error}") from None
        self._show, self._seconds_left = show, seconds_left
        # What could not be searched, and why.
        self.gaps: list[str] = []

    def matches(self, path: Path, name: str) -> Iterator[str]:
        """The file's matching lines, each after `name` and its number."""
        with path.open("rb") as file:
            is_text = not is_binary(file.peek(_BINARY_WITHIN))
            # Latin-1 is by far the quickest way through bytes that are never shown.
            text = io.TextIOWrapper(
                file, "utf-8-sig" if is_text else "latin-1", "replace"
            )
            for number, line in self._candidates(text, name):
                # Matched again once masked, or patterns could spell a secret out.
                if not (found := self._search(shown := self._show(line))):
                    continue
                if not is_text:
                    yield f"{name}: binary file matches"
                    return
                yield f"{name}:{number}:{_around(shown, found.start())}"

    def _candidates(self, text: TextIO, name: str) -> Iterator[tuple[int, str]]:
        """Many lines are searched at once, which is far faster than each alone."""
        number = 1
        while block := text.read(_SEARCHED_AT_ONCE):
            block += (rest := text.readline(LONGEST_LINE))
            if _skip_rest_of_line(text, rest):
                self.gaps.append(f"{name} has a line too long to search to its end")
            block, done = block.removesuffix("\n"), 0
            while done <= len(block) and (found := self._search(block, done)):
                start = block.rfind("\n", 0, found.start()) + 1
                end = block.find("\n", found.start())
                end = len(block) if end < 0 else end
                number += block.count("\n", done, start)
                yield number, block[start:end]
                number, done = number + 1, end + 1
            if done <= len(block):
                number += block.count("\n", done) + 1

    def _search(self, text: str, start: int = 0) -> "regex.Match[str] | None":
        seconds = self._seconds_left()
        return self._pattern.search(text, start, timeout=seconds, concurrent=True)


def _lines(text: TextIO) -> Iterator[str]:
    """Of a very long line, only the start."""
    while line := text.readline(LONGEST_LINE):
        yield line
        _skip_rest_of_line(text, line)


def _skip_rest_of_line(text: TextIO, start: str) -> bool:
    """Whether there was any."""
    piece, has_skipped = start, False
    while len(piece) == LONGEST_LINE and not piece.endswith(("\n", "\r")):
        piece, has_skipped = text.readline(LONGEST_LINE), True
    return has_skipped


def _around(line: str, position: int) -> str:
    """The part of a long line that is near a match."""
    if len(line) <= 2 * _AROUND_MATCH:
        return line
    start, end = max(0, position - _AROUND_MATCH), position + _AROUND_MATCH
    before = "[...] " if start else ""
    after = " [...]" if end < len(line) else ""
    return before + line[start:end] + after
