"""Find what changes in one checkout while an agent works, and when."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple, TypeAlias

from squadron_gen.common.folders import state_dir
from squadron_gen.common.limits import MIB
from squadron_gen.common.write_bounds import (
    PROTECTED,
    WriteBounds,
    is_virtual_environment,
    matches,
)
from squadron_gen.lifecycle.git.snapshots import SUBMODULE_MODE, Entry, Snapshots
from squadron_gen.runtime.task.writes.activity import Period
from squadron_gen.runtime.task.writes.file_states import FileReader, FileState, files_in
from squadron_gen.runtime.task.writes.history import GitHistory

# None is for a file that is not there.
Version: TypeAlias = Entry | FileState | None

# What tests and installers leave behind. Untracked, it counts as ignored.
_BY_PRODUCTS = frozenset(
    {"__pycache__", ".hypothesis", ".coverage", ".tox", ".nox", "node_modules"}
    | {".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store"}
)
_IN_AN_ENVIRONMENT = frozenset(
    {"bin", "scripts", "lib", "lib64", "include", "share", "etc", "man", "pyvenv.cfg"}
    | {"cachedir.tag", ".gitignore", ".lock"}
)
_IGNORE_FILE = ".gitignore"
# OpenCode writes these as it starts in a project that has that folder, and ignores them.
_OPENCODE_FILES = tuple(
    f"**/.opencode/{name}"
    for name in (_IGNORE_FILE, "package.json", "package-lock.json", "bun.lock")
)
# A larger file that git does not track is followed by its size and time alone.
_MOST_BYTES = 50 * MIB
# The clock that stamps files may be this far behind.
_TICK_SECONDS = 0.02


class Change(NamedTuple):
    old: Version
    new: Version
    when: Period


def is_same(one: Version, other: Version) -> bool:
    if isinstance(one, FileState) and isinstance(other, FileState):
        return one.is_like(other)
    if isinstance(one, FileState) and other:
        return is_same(other, one)
    if isinstance(one, Entry) and isinstance(other, FileState):
        return other.is_stored_as(one)
    return one == other


class WatchedCheckout:
    """`sees_ignored` is for the protected paths that git ignores, hooks among them."""

    def __init__(
        self, snapshots: Snapshots, bounds: WriteBounds, *, sees_ignored: bool
    ) -> None:
        self.snapshots, self.root = snapshots, snapshots.root
        self._bounds, self._sees_ignored = bounds, sees_ignored
        # By path, in the order in which they were seen.
        self.changes: dict[str, list[Change]] = defaultdict(list)
        self.history = GitHistory(snapshots)
        self._reader = FileReader(self.root)
        self._hooks = snapshots.git_path("hooks")
        self._state_dir = state_dir().resolve()
        self._ignored: frozenset[str] = frozenset()
        self._files: dict[str, FileState | None] = {}
        self._looked = time.time()
        first = snapshots.take(skips=self._skips)
        self.first_tree = self.tree = first.tree
        snapshots.copy_to_scratch(first.tree)
        # These stay out even if a `.gitignore` changes, or they would seem to be new.
        self._ignored = frozenset(path.rstrip("/") for path in first.ignored)
        self._repositories = {path for path in first.left_out if path.endswith("/")}
        # What is new since the start, and cannot be put back.
        self.new_repositories: dict[str, Period] = {}
        watched = self._watched(first.left_out, first.ignored)
        self._files = self._read([*self.history.hidden_paths, *watched])

    def ignores(self, path: str) -> bool:
        """Whether git ignored it, or a folder above it, at the start."""
        return not self._ignored.isdisjoint(_with_parents(path))

    def is_outside_snapshots(self, path: str) -> bool:
        return path in self._files or self._is_by_product(path)

    def look(self) -> None:
        """Note what has changed since the last look."""
        began = time.time()
        now = self.snapshots.take(skips=self._skips)
        watched = self._watched(now.left_out, now.ignored)
        hidden = files_in(self.root, self._newly_hidden(now.ignored))
        files = self._read([*self._files, *watched, *hidden])
        versions: dict[str, tuple[Version, Version]] = {
            path: (old, new)
            for path, (old, new) in self.snapshots.differences(
                self.tree, now.tree
            ).items()
            if path not in files
        }
        # Until it changes, a key file that git tracks is in the snapshots like any other.
        is_more = files.keys() - self._files.keys()
        tracked = self.snapshots.entries(self.tree) if is_more else {}
        for path, state in files.items():
            versions[path] = self._files.get(path, tracked.get(path)), state
        period = Period(self._looked, time.time())
        for path, (old, new) in versions.items():
            if not is_same(old, new) and not _is_submodule(old or new):
                self.changes[path].append(Change(old, new, self._when(path, period)))
        repositories = {path for path in now.left_out if path.endswith("/")}
        self.new_repositories = {
            path: self.new_repositories.get(path, period)
            for path in repositories - self._repositories
            if not self._skips(path.rstrip("/"))
        }
        self.tree, self._files, self._looked = now.tree, files, began

    def _when(self, path: str, period: Period) -> Period:
        """The part of the period in which the file changed, as far as that is known."""
        with suppress(OSError):
            changed = os.lstat(self.root / path).st_ctime
            # Otherwise it was a folder above it that moved.
            if period.began - _TICK_SECONDS <= changed <= period.ended:
                latest = min(changed + _TICK_SECONDS, period.ended)
                return Period(max(changed, period.began), latest)
        return period

    def _read(self, paths: Iterable[str]) -> dict[str, FileState | None]:
        return {path: self._reader.state(path) for path in dict.fromkeys(paths)}

    def _watched(self, left_out: Iterable[str], ignored: Iterable[str]) -> list[str]:
        """The files that count, though no snapshot has them."""
        files = [path for path in left_out if not path.endswith("/")]
        unseen = {path for path in files if self._is_unseen(path)}
        found = [path for path in files if path not in unseen]
        if not self._sees_ignored:
            return found
        environments = set(filter(None, map(self._environment_of, unseen)))
        ignored = {*self._ignored, *(path.rstrip("/") for path in ignored)}
        inside = (
            path for path in self._usual_paths() if ignored & {*_with_parents(path)}
        )
        protected = filter(self._is_protected, {*ignored, *environments, *inside})
        # A worktree's hooks are in the first checkout, where a person may be at work.
        has_hooks = self._hooks.is_relative_to(self.root / ".git")
        hooks = [self._hooks.relative_to(self.root).as_posix()] if has_hooks else []
        return [*found, *files_in(self.root, [*hooks, *sorted(protected)])]

    def _newly_hidden(self, ignored: Iterable[str]) -> Iterator[str]:
        """What git ignores only by a line that the agent had no leave to add."""
        new = [
            path
            for path in ignored
            if not self._is_unseen(path.rstrip("/"))
            and not matches(_OPENCODE_FILES, PurePosixPath(path))
        ]
        folders = {f for path in new for f in PurePosixPath(path).parents}
        for folder in folders:
            if not (lines := self._added_lines((folder / _IGNORE_FILE).as_posix())):
                continue
            for path in map(PurePosixPath, new):
                inner = path.relative_to(folder) if folder in path.parents else None
                # With a name below it, so that a pattern for folders matches too.
                with suppress(ValueError, re.error):
                    if inner and (matches(lines, inner) or matches(lines, inner / "_")):
                        yield path.as_posix()

    def _added_lines(self, ignore_file: str) -> list[str]:
        file = self.root / ignore_file
        if not (file.is_file() and self._bounds.refusal(file)) or self.ignores(
            ignore_file
        ):
            return []
        # A tool's new folder may ignore itself, as the reports of coverage do.
        if PurePosixPath(ignore_file).parent not in self._first_folders:
            return []
        old = self.first_entries.get(ignore_file)
        then = self.snapshots.text("cat-file", "blob", old.id) if old else ""
        known = then.splitlines()
        with suppress(OSError):
            lines = os.fsdecode(file.read_bytes()).splitlines()
            return [line for line in lines if line not in known]
        return []

    @cached_property
    def first_entries(self) -> dict[str, Entry]:
        return self.snapshots.entries(self.first_tree)

    @cached_property
    def _first_folders(self) -> set[PurePosixPath]:
        folders = {os.path.dirname(path) for path in self.first_entries}
        return {each for name in folders for each in PurePosixPath(name, "_").parents}

    def _usual_paths(self) -> Iterator[str]:
        """Where protected paths may be, inside a folder that is ignored as a whole."""
        names = [
            pattern.removesuffix("*.md").strip("/")
            for patterns in PROTECTED.values()
            for pattern in patterns
        ]
        paths = [folder / name for folder in self._bounds.projects for name in names]
        for path in (*paths, *(each.path for each in self._bounds.protected)):
            if path.is_relative_to(self.root) and os.path.lexists(path):
                yield path.relative_to(self.root).as_posix()

    def _is_protected(self, path: str) -> bool:
        whole = self.root / path
        if not _BY_PRODUCTS.isdisjoint(path.split("/")):
            return False
        return bool(self._bounds.protection(whole) or is_virtual_environment(whole))

    def _skips(self, path: str) -> bool:
        if path in self._files or self._is_unseen(path):
            return True
        with suppress(OSError):
            return os.lstat(self.root / path).st_size > _MOST_BYTES
        return False

    def _is_unseen(self, path: str) -> bool:
        return self.ignores(path) or self._is_by_product(path)

    def _is_by_product(self, path: str) -> bool:
        parts = path.split("/")
        return (
            not _BY_PRODUCTS.isdisjoint(parts)
            or parts[-1].startswith(".coverage.")
            or any(part.endswith(".egg-info") for part in parts[:-1])
            or bool(self._environment_of(path))
            or os.path.join(self.root, path).startswith(f"{self._state_dir}{os.sep}")
        )

    def _environment_of(self, path: str) -> str | None:
        """The virtual environment that holds the file."""
        for inner, folder in pairwise(_with_parents(path)):
            is_usual = os.path.basename(inner).lower() in _IN_AN_ENVIRONMENT
            if is_usual and is_virtual_environment(self.root / folder):
                return folder
        return None


def _with_parents(path: str) -> list[str]:
    return [path, *map(str, PurePosixPath(path).parents[:-1])]


def _is_submodule(version: Version) -> bool:
    """Its files are watched as a checkout of their own."""
    return isinstance(version, Entry) and version.mode == SUBMODULE_MODE
