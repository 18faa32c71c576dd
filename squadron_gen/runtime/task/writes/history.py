"""Find what has been staged or committed in a checkout since an agent began."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle.git.snapshots import (
    SUBMODULE_MODE,
    Difference,
    Entry,
    Snapshots,
)

_BRANCHES = ("refs/heads", "refs/remotes")


class GitHistory:
    """Make it before the agent starts. Its properties are for when that has ended."""

    def __init__(self, snapshots: Snapshots) -> None:
        self._git, self._began = snapshots, time.time()
        self._stamp = _stamp(snapshots.users_index)
        self._rows = self._index_rows()
        self._head = self._commit("HEAD")
        self._tips = {tip for tip, _, _ in self._branches()}

    @property
    def hidden_paths(self) -> list[str]:
        """Those that git is told to take as unchanged, and that are there."""
        flagged = (row for row in self._rows if row[0] == "S" or row[0].islower())
        paths = (row.partition("\t")[2] for row in flagged)
        return [path for path in paths if os.path.lexists(self._git.root / path)]

    @property
    def submodules(self) -> list[Path]:
        """Those that are checked out."""
        rows = (row for row in self._rows if row.startswith(SUBMODULE_MODE, 2))
        folders = {self._git.root / row.partition("\t")[2] for row in rows}
        return sorted(each for each in folders if os.path.exists(each / ".git"))

    @cached_property
    def staged(self) -> dict[str, Difference]:
        """How the user's index has changed."""
        if _stamp(self._git.users_index) == self._stamp:
            return {}
        then, now = set(self._rows), set(self._index_rows())
        old, new = _entries(then - now), _entries(now - then)
        found = {path: Difference(old.get(path), new.get(path)) for path in old | new}
        return {path: pair for path, pair in found.items() if pair.old != pair.new}

    @cached_property
    def committed(self) -> dict[str, Difference]:
        """How the files of HEAD have changed."""
        if (head := self._commit("HEAD")) == self._head:
            return {}
        empty = self._git.text("hash-object", "-t", "tree", "--stdin")
        return self._git.differences(self._head or empty, head or empty)

    def entry_at_start(self, path: str) -> Entry | None:
        """What HEAD had for the path."""
        return self._first_entries.get(path)

    @cached_property
    def _first_entries(self) -> dict[str, Entry]:
        return self._git.entries(self._head) if self._head else {}

    def is_brought_in(self, path: str, entry: Entry | None) -> bool:
        """Whether a merge, a rebase or a switch has taken it from an older branch."""
        return entry != self.entry_at_start(path) and any(
            entries.get(path) == entry for entries in self._sources
        )

    @cached_property
    def _sources(self) -> list[dict[str, Entry]]:
        """The files of each such branch."""
        head, merging = self._commit("HEAD"), self._commit("MERGE_HEAD")
        if not (head and self._head) or (head == self._head and not merging):
            return []
        merged = (f"--merged={head}", f"--no-merged={self._head}")
        branches = [*self._branches(*merged), *self._branches(f"--points-at={head}")]
        branches += self._branches(f"--points-at={merging}") if merging else []
        older = {
            tip
            for tip, date, name in branches
            if tip in self._tips
            or (name.startswith("refs/remotes/") and int(date) < int(self._began))
        }
        return [self._git.entries(tip) for tip in older]

    def _branches(self, *filters: str) -> Iterator[list[str]]:
        fields = "--format=%(objectname) %(committerdate:unix) %(refname)"
        listed = self._git.text("for-each-ref", fields, *filters, *_BRANCHES)
        return (line.split(" ", 2) for line in listed.split("\n") if line)

    def _index_rows(self) -> list[str]:
        return self._git.records("ls-files", "--stage", "-v", "-z")

    def _commit(self, name: str) -> str | None:
        with suppress(UserError):
            return self._git.text("rev-parse", "--verify", "--quiet", name)
        return None


def _entries(rows: Iterable[str]) -> dict[str, Entry]:
    parts = (row.partition("\t") for row in sorted(rows))
    return {path: Entry(*about.split()[1:3]) for about, _, path in parts}


def _stamp(path: Path) -> tuple[int, ...]:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_ctime_ns
    return ()
