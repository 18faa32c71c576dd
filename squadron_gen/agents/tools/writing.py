"""Change files for an agent, so that neither others' work nor unseen bytes are lost.

A file is replaced atomically, so a full disk or a crash leaves it as it was. It keeps
its mode, its byte order mark and its line ends.

In these cases nothing is written. The agent is told why, and the step goes on.

- Both `edit` and `write` refuse a path that is protected, or outside `writes`. They
  also refuse a file that is binary, in UTF-16, read-only or over 10 MB.
- `write` refuses a file that the agent has not read to its end, or that has changed
  since. It also refuses a file that is not UTF-8, or whose line ends are of several
  kinds.
- `edit` refuses text that is not in the file exactly once, counting places that
  overlap. In a file that is not UTF-8, it refuses any text but ASCII.

An agent has to read a file again in each step, and after its step has waited for a
person.
"""

import codecs
import hashlib
import os
import re
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from squadron_gen.agents.tools.masked_text import MaskedLines, real_offset
from squadron_gen.agents.tools.reading import Part, is_binary, read_part
from squadron_gen.common.files import line_ends, replace_file
from squadron_gen.common.folders import state_dir

# A file is changed in memory, where several copies of it are held.
_LARGEST_BYTES = 10_000_000
_MOST_COUNTED = 100
_ANY_LINE_END = r"(?:\r\n|(?<!\r)\n)"


class _Seen(NamedTuple):
    """A file as the agent last knew it."""

    digest: bytes
    # The first line that it has not been shown. None if it knows them all.
    unread: int | None = None


class AgentFiles:
    """Reads and changes files for one agent, and remembers what it has seen of each.

    Paths are real ones, and `name` is what the agent called the file.
    """

    def __init__(self, masked: MaskedLines, mask: Callable[[str], str]) -> None:
        self._masked, self._mask = masked, mask
        self._seen: dict[Path, _Seen] = {}
        self._made: set[Path] = set()

    def is_own(self, path: Path) -> bool:
        """Whether the agent has made the file, and nobody else has changed it."""
        if path not in self._made or not path.is_file():
            return False
        with path.open("rb") as file:
            return self._seen[path].digest == _digest(file.read(_LARGEST_BYTES + 1))

    def read(self, path: Path, name: str, line: int) -> str:
        with path.open("rb") as file:
            if is_binary(file.peek()):
                raise ValueError(f"{name} is binary, or text in UTF-16 and not UTF-8")
            is_changeable = os.fstat(file.fileno()).st_size <= _LARGEST_BYTES
            digest = _digest(file.read()) if is_changeable else b""
            file.seek(0)
            part = read_part(file, line, self._masked.show)
        self._note(path, digest, line, part)
        return part.text

    def edit(self, path: Path, name: str, old: str, new: str) -> None:
        """`old` has to be in the file as it is now, so no earlier read is needed."""
        with _lock():
            before = _content(path, name)
            if not (_is_utf8(before) or (old + new).isascii()):
                raise ValueError(f"{name} is not UTF-8, so edit only its ASCII parts")
            text = before.decode(errors="surrogateescape")
            start, end = self._find(text, old, name)
            if not _sets_line_ends(old, new):
                new = new.replace("\n", _line_end_at(text, start))
            edited = text[:start] + new + text[end:]
            self._masked.check(name, text, edited)
            replace_file(path, after := edited.encode(errors="surrogateescape"))
        seen = self._seen.get(path)
        if seen and seen.digest == _digest(before):
            unread = seen.unread and _moved(seen.unread, text, start, edited)
            self._seen[path] = _Seen(_digest(after), unread)

    def write(self, path: Path, name: str, content: str) -> None:
        with _lock():
            is_new = not path.exists()
            before = b"" if is_new else _content(path, name)
            if not _is_utf8(before):
                raise ValueError(
                    f"{name} is not UTF-8, and writing it whole would lose characters; "
                    "use `edit` on its ASCII parts"
                )
            text = before.decode("utf-8-sig")
            if text and text != content:
                self._check_seen(path, name, before)
            self._masked.check(name, text, content)
            after = _with_line_ends(content, text, name).encode()
            if before.startswith(codecs.BOM_UTF8):
                after = after.decode("utf-8-sig").encode("utf-8-sig")
            replace_file(path, after)
        self._seen[path] = _Seen(_digest(after))
        if is_new:
            self._made.add(path)

    def _note(self, path: Path, digest: bytes, first_line: int, part: Part) -> None:
        seen = self._seen.get(path)
        unread = seen.unread if seen and seen.digest == digest else 1
        if unread is not None and first_line <= unread and not part.is_cut:
            unread = None if part.is_last else max(unread, part.next_line)
        self._seen[path] = _Seen(digest, unread)

    def _check_seen(self, path: Path, name: str, content: bytes) -> None:
        if (seen := self._seen.get(path)) is None:
            fault = "exists, and you have not read it. Read it first"
        elif seen.digest != _digest(content):
            fault = "has changed since you read it. Read it again"
        elif seen.unread is not None:
            fault = f"has more than you have read. Read on from line {seen.unread}"
        else:
            return
        raise ValueError(f"Nothing was written: {name} {fault}, or use `edit`")

    def _find(self, text: str, old: str, name: str) -> tuple[int, int]:
        """Where `old` is. It is sought in what the agent sees, so a secret never matches."""
        masked = self._mask(text)
        # A model writes LF whatever the file has.
        lines = [old] if "\r" in old else old.split("\n")
        pattern = _ANY_LINE_END.join(map(re.escape, lines))
        # Looking ahead finds the places that overlap too.
        found = list(islice(re.finditer(f"(?=({pattern}))", masked), _MOST_COUNTED))
        if len(found) != 1:
            count = f"{len(found)}{' or more' if len(found) == _MOST_COUNTED else ''}"
            raise ValueError(f"`old` occurs {count} times in {name}, not once")
        start, end = found[0].span(1)
        return real_offset(text, masked, start), real_offset(text, masked, end)


def _lock() -> FileLock:
    """Held from a file's check to its replacement, against every other agent's tools."""
    return FileLock(state_dir() / "file-tools.lock")


def _content(path: Path, name: str) -> bytes:
    with path.open("rb") as file:
        content = file.read(_LARGEST_BYTES + 1)
    if len(content) > _LARGEST_BYTES:
        raise ValueError(
            f"{name} is over {_LARGEST_BYTES:,} bytes, too large to change"
        )
    if is_binary(content):
        raise ValueError(f"{name} is binary, or text in UTF-16, so it was not changed")
    # Replacing a file would need leave only of its folder.
    if not os.access(path, os.W_OK):
        raise ValueError(f"{name} is read-only")
    return content


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _is_utf8(content: bytes) -> bool:
    return content.decode(errors="replace").encode() == content


def _moved(line: int, text: str, start: int, edited: str) -> int:
    """The number that a line of `text` has after an edit at `start`."""
    first_edited = text.count("\n", 0, start) + 1
    if line <= first_edited:
        return line
    return max(first_edited, line + edited.count("\n") - text.count("\n"))


def _sets_line_ends(old: str, new: str) -> bool:
    """Whether `new` spells them out, or changes nothing else."""
    return "\r" in new or (old != new and old.replace("\r\n", "\n") == new)


def _line_end_at(text: str, position: int) -> str:
    """That of the line at `position`. The last line may have none, and takes the others'."""
    line = text[position : text.find("\n", position) + 1]
    return "\r\n" if "\r\n" in line_ends(line or text) else "\n"


def _with_line_ends(content: str, old: str, name: str) -> str:
    ends = line_ends(old)
    if "\r" in content or ends <= {"\n"}:
        return content
    if len(ends) > 1:
        raise ValueError(
            f"{name} has line ends of several kinds, which writing it whole would "
            "change; use `edit`"
        )
    return content.replace("\n", ends.pop())
