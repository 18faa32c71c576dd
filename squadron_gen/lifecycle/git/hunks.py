"""Take some of a file's changed lines and leave others, even where they are neighbours.

Git's own merge calls neighbours a conflict, as when two people each append a line.
"""

import io
import re
from collections.abc import Iterable
from typing import NamedTuple

from squadron_gen.lifecycle.git.snapshots import Snapshots

_HEADER = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


class Hunk(NamedTuple):
    """`lines` take the place of the old lines from `start` up to `end`."""

    start: int
    end: int
    lines: tuple[bytes, ...]

    def overlaps(self, other: "Hunk") -> bool:
        """An insertion overlaps only what lies on both sides of it."""
        return self.start < other.end and other.start < self.end


def lines_of(snapshots: Snapshots, blob: str) -> list[bytes]:
    return io.BytesIO(snapshots.run("cat-file", "blob", blob)).readlines()


def between(snapshots: Snapshots, old: str, new: str) -> list[Hunk]:
    """For two blobs."""
    plain = ("--no-color", "--no-ext-diff", "--no-textconv", "--text")
    tight = ("--unified=0", "--inter-hunk-context=0")
    patch = snapshots.run("diff", *plain, *tight, old, new)
    lines, found = lines_of(snapshots, new), []
    for header in _HEADER.finditer(patch):
        start, end = _span(header[1], header[2])
        found.append(
            Hunk(start, end, tuple(lines[slice(*_span(header[3], header[4]))]))
        )
    return found


def _span(line: bytes, count: bytes | None) -> tuple[int, int]:
    """Git counts from 1, and for no lines it names the one before."""
    length = int(count or 1)
    start = int(line) - 1 if length else int(line)
    return start, start + length


def applied(lines: list[bytes], hunks: Iterable[Hunk]) -> bytes:
    """None may overlap another. Insertions at one place keep their order."""
    result: list[bytes] = []
    done = 0
    for hunk in sorted(dict.fromkeys(hunks), key=lambda each: (each.start, each.end)):
        result += [*lines[done : hunk.start], *hunk.lines]
        done = hunk.end
    *first, last = [*result, *lines[done:]] or [b""]
    # A line that was once the file's last may have no line end.
    return (
        b"".join(each if each.endswith(b"\n") else each + b"\n" for each in first)
        + last
    )
