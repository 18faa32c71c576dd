"""Divide a long change into parts, and make one review of their reviews."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from squadron_gen.lifecycle.markdown import sections
from squadron_gen.lifecycle.records import Review, numbered

# A title, and the text that is quoted under it.
Item: TypeAlias = tuple[str, str]


def size_of(text: str) -> int:
    return len(text.encode(errors="replace"))


def divide(items: Sequence[Item], room: int) -> list[list[Item]]:
    """Parts of at most `room` bytes that hold all of the text. There is always one."""
    parts: list[list[Item]] = [[]]
    used = 0
    for title, text in items:
        pieces = list(_pieces(text, room))
        for number, piece in enumerate(pieces, 1):
            if parts[-1] and used + size_of(piece) > room:
                parts.append([])
                used = 0
            place = f", piece {number} of {len(pieces)}" if len(pieces) > 1 else ""
            parts[-1].append((title + place, piece))
            used += size_of(piece)
    return parts


def _pieces(text: str, room: int) -> Iterator[str]:
    """Each ends with a line, unless one line is longer than the room."""
    data, start = text.encode(errors="replace"), 0
    while len(data) - start > room:
        window = data[start : start + room]
        whole_lines = window[: window.rfind(b"\n") + 1]
        piece = (whole_lines or window).decode(errors="ignore")
        # The room may be less than one character.
        piece = piece or data[start : start + 4].decode(errors="ignore")[0]
        yield piece
        start += size_of(piece)
    yield data[start:].decode()


def combine_parts(parts: Sequence[Review]) -> Review:
    """The worst verdict and the lowest score, with the findings of all the parts."""
    worst = max(parts, key=lambda part: (part.verdict.rank, -(part.score or 0)))
    if len(parts) == 1:
        return worst
    findings = (replace(each, id="") for part in parts for each in part.findings)
    return replace(
        worst,
        summary=sections(*dict.fromkeys(part.summary for part in (worst, *parts))),
        findings=numbered(dict.fromkeys(findings)),
        documents=tuple(dict.fromkeys(p for part in parts for p in part.documents)),
        subject=tuple(dict.fromkeys(s for part in parts for s in part.subject)),
        warnings=tuple(dict.fromkeys(w for part in parts for w in part.warnings)),
    )
