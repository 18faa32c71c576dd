"""Follow the files that no snapshot may hold, such as key files, in memory."""

import hashlib
import os
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from squadron_gen.common.limits import MIB
from squadron_gen.lifecycle.git.snapshots import Entry

_MOST_OF_ONE = MIB
_MOST_OF_ALL = 16 * MIB
# What running a program leaves in a protected folder.
_CACHES = ("__pycache__", "node_modules")
_LOCK = ".lock"


class FileState(NamedTuple):
    mode: int
    size: int
    modified: int
    # Its bytes, or a link's target. None where there was no room, or no leave to read.
    content: bytes | None

    def is_like(self, other: "FileState") -> bool:
        if self.content is None or other.content is None:
            return self[:3] == other[:3]
        return (self.mode, self.content) == (other.mode, other.content)

    def is_stored_as(self, entry: Entry) -> bool:
        """Worked out here, since git must not be given the content."""
        if self.content is None or self.git_mode != entry.mode:
            return False
        blob = b"blob %d\0%b" % (len(self.content), self.content)
        digests = (hashlib.new(name, blob) for name in ("sha1", "sha256"))
        return any(digest.hexdigest() == entry.id for digest in digests)

    @property
    def git_mode(self) -> str:
        if stat.S_ISLNK(self.mode):
            return "120000"
        return "100755" if self.mode & stat.S_IXUSR else "100644"

    def write(self, path: Path) -> None:
        """Make the file again, where there is none."""
        assert self.content is not None
        path.parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISLNK(self.mode):
            path.symlink_to(os.fsdecode(self.content))
            return
        path.touch(mode=0o600, exist_ok=False)
        path.write_bytes(self.content)
        path.chmod(stat.S_IMODE(self.mode))


class FileReader:
    """Reads a file again only when it has been touched, until its room is used up."""

    def __init__(self, root: Path) -> None:
        self._root, self._room = root, _MOST_OF_ALL
        self._known: dict[str, tuple[os.stat_result, FileState]] = {}

    def state(self, path: str) -> FileState | None:
        """None if there is no such file."""
        whole = os.path.join(self._root, path)
        try:
            status = os.lstat(whole)
        except OSError:
            return None
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            return None
        then, known = self._known.get(path, (None, None))
        if then and known and _stamp(then) == _stamp(status):
            return known
        # A file that has changed is read whatever the room, since a patch will need it.
        content = self._content(whole, status, is_wanted=bool(known))
        found = FileState(status.st_mode, status.st_size, status.st_mtime_ns, content)
        self._known[path] = status, found
        return found

    def _content(
        self, path: str, status: os.stat_result, *, is_wanted: bool
    ) -> bytes | None:
        room = _MOST_OF_ONE if is_wanted else min(self._room, _MOST_OF_ONE)
        with suppress(OSError):
            if stat.S_ISLNK(status.st_mode):
                return os.fsencode(os.readlink(path))
            if status.st_size <= room:
                self._room -= status.st_size
                return Path(path).read_bytes()
        return None


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def files_in(root: Path, paths: Iterable[str]) -> Iterator[str]:
    """These files, and those in these folders. The least deep come first."""
    folders = deque[str]()
    for path in paths:
        if os.path.isdir(root / path) and not os.path.islink(root / path):
            folders.append(path)
        else:
            yield path
    while folders:
        folder = folders.popleft()
        # Another checkout, such as the worktree of an agent program, is not this one's.
        if os.path.basename(folder) in _CACHES or os.path.exists(
            root / folder / ".git"
        ):
            continue
        with suppress(OSError), os.scandir(root / folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(f"{folder}/{entry.name}")
                elif entry.name != _LOCK:
                    yield f"{folder}/{entry.name}"
