"""Show a checkout's files as they were before a change, without touching them.

A reviewer's instructions are read through this view, so that no change can write them.
"""

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from squadron_gen.common.file_views import ON_DISK, FileView
from squadron_gen.common.files import decode_text
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git.changes import ChangeRange, blob
from squadron_gen.lifecycle.git.run_change import start_of, tree_now
from squadron_gen.lifecycle.git.snapshots import (
    SUBMODULE_MODE,
    Entry,
    Snapshots,
    taking_snapshots,
)
from squadron_gen.lifecycle.workspace import Workspace

_LINK_MODE = "120000"
_MOST_LINKS = 40


def base_files(workspace: Workspace, change: ChangeRange | None = None) -> FileView:
    """The files without what the run has done, and without the change under review."""
    if not git.is_repository(workspace):
        return ON_DISK
    root, start = git.at_root(workspace), start_of(workspace)
    with taking_snapshots(root, are_kept=False) as snapshots:
        if start:
            now, commit = tree_now(workspace), start.commit or git.empty_tree(root)
            tree = start.tree if _has(root, start.tree) else commit
        else:
            tree = now = snapshots.take().tree
            commit = git.head(root) or git.empty_tree(root)
        old = _old_sides(snapshots, tree, now)
        if change and not _is_after(root, change.old, commit):
            reviewed = _old_sides(snapshots, change.old, change.new)
            is_runs_work = not old.keys().isdisjoint(change.paths_from_top)
            # What the user had not committed is theirs, unless it is all that is judged.
            if is_runs_work or not change.ends_in_working_tree:
                for path in snapshots.differences(commit, tree):
                    reviewed.pop(path, None)
            old |= reviewed
        # A worktree lacks what the user had not committed in the run's own checkout.
        outer = start and start.outer
        if outer and outer.commit and _has(root, outer.tree):
            old |= _old_sides(snapshots, outer.tree, outer.commit)
    return BaseFiles(root.at(snapshots.root), old, start.began if start else None)


def _has(workspace: Workspace, tree: str) -> bool:
    return git.query(workspace, "cat-file", "-e", tree) is not None


def _old_sides(snapshots: Snapshots, old: str, new: str) -> dict[str, Entry | None]:
    return {path: each.old for path, each in snapshots.differences(old, new).items()}


def _is_after(workspace: Workspace, commit: str, start: str) -> bool:
    """Such a commit may hold the run's own work, so it is no base for instructions."""
    return commit != start and git.contains(workspace, commit, start)


class BaseFiles(FileView):
    """The disk, but for the paths in `old`, where None means that there was no file.

    Git has no earlier version of what it ignores. That counts unless it was written
    after the time `began`.
    """

    def __init__(
        self, root: Workspace, old: Mapping[str, Entry | None], began: float | None
    ) -> None:
        self._root, self._began = root, began
        self._old = {root.folder / path: entry for path, entry in old.items()}
        self.has_differences = bool(old)

    def differs(self, path: Path) -> bool:
        real = self.real(path)
        return real != super().real(path) or not self._is_as_on_disk(real)

    def _is_as_on_disk(self, real: Path) -> bool:
        if any(each in self._old for each in (real, *real.parents)):
            return False
        is_file = os.path.islink(real) or os.path.isfile(real)
        if self._began and is_file and os.lstat(real).st_ctime > self._began:
            return not git.ignored(self._root, [str(real)])
        return True

    def real(self, path: Path) -> Path:
        real, names, links = Path(), list(path.absolute().parts), 0
        while names:
            name = names.pop(0)
            real = real.parent if name == ".." else real / name
            if links < _MOST_LINKS and (target := self._target_of(real)):
                real, names, links = real.parent, [*target.parts, *names], links + 1
        return real

    def _target_of(self, link: Path) -> Path | None:
        if (entry := self._old.get(link)) and entry.mode == _LINK_MODE:
            return Path(os.fsdecode(blob(self._root, entry.id)))
        if os.path.islink(link) and self._is_as_on_disk(link):
            return link.readlink()
        return None

    def is_file(self, path: Path) -> bool:
        if entry := self._old.get(real := self.real(path)):
            return entry.mode not in (SUBMODULE_MODE, _LINK_MODE)
        return os.path.isfile(real) and self._is_as_on_disk(real)

    def is_dir(self, path: Path) -> bool:
        real = self.real(path)
        if any(each.is_relative_to(real) for each in self._old):
            return bool(self.glob(real, "**/*"))
        return os.path.isdir(real)

    def read_bytes(self, path: Path) -> bytes:
        entry = self._old.get(real := self.real(path))
        return blob(self._root, entry.id) if entry else real.read_bytes()

    def read_text(self, path: Path) -> str:
        if (real := self.real(path)) in self._old:
            return decode_text(self.read_bytes(real))
        return super().read_text(real)

    def glob(self, folder: Path, pattern: str) -> list[Path]:
        inside, _, name = pattern.rpartition("/")
        is_deep = inside.endswith("**")
        folder /= inside.removesuffix("**")
        real = self.real(folder)
        on_disk = real.rglob(name) if is_deep else real.glob(name)
        earlier = (
            path
            for path in self._old
            if (real in path.parents if is_deep else real == path.parent)
            and fnmatchcase(path.name, name)
        )
        found = {folder / path.relative_to(real) for path in (*on_disk, *earlier)}
        return sorted(filter(self.is_file, found))
