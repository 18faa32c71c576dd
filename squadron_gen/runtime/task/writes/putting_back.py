"""Put files back as they were, and keep what stood there."""

import os
import shutil
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from squadron_gen.lifecycle.git.snapshots import Difference, Entry
from squadron_gen.runtime.task.writes.changes import Change, Version, WatchedCheckout
from squadron_gen.runtime.task.writes.file_states import FileState


class Keeper:
    """Keeps changes in a patch, and files that no patch may hold in a folder beside it."""

    def __init__(self, patch: Path, top: Path) -> None:
        self.patch, self.folder, self._top = patch, patch.with_suffix(".files"), top

    def add(self, checkout: WatchedCheckout, changes: Mapping[str, Change]) -> None:
        differences = {
            path: Difference(_entry(checkout, old), _entry(checkout, new))
            for path, (old, new, _) in changes.items()
            if _fits_a_patch(checkout, path, old, new)
        }
        inner = checkout.root.relative_to(self._top)
        prefix = f"{inner.as_posix()}/" if inner.parts else ""
        if text := checkout.snapshots.patch(differences, prefix):
            self.patch.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self.patch.open("ab") as file:
                file.write(text)

    def move_aside(self, path: Path) -> None:
        kept = self.folder / path.relative_to(self._top)
        # Wherever it lies, a file with this ending is a key file.
        kept = kept if path.is_dir() else kept.with_name(f"{kept.name}.key")
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, kept)


def can_put_back(change: Change) -> bool:
    return _is_known(change.old)


def put_back(
    checkout: WatchedCheckout, changes: Mapping[str, Change], keeper: Keeper
) -> None:
    """The keeper has to have the changes already."""
    root, modes = checkout.root, {}
    for path, (old, new, _) in changes.items():
        if new is None or not os.path.lexists(file := root / path):
            continue
        if (status := file.lstat()) and stat.S_ISREG(status.st_mode):
            modes[path] = stat.S_IMODE(status.st_mode)
        if _fits_a_patch(checkout, path, old, new):
            file.unlink()
        else:
            keeper.move_aside(file)
        if old is None:
            _remove_empty_folders(file.parent, root)
    entries = {}
    for path, (old, _, _) in changes.items():
        if old:
            _clear_the_way(root, path, keeper)
        if isinstance(old, FileState):
            old.write(root / path)
        elif old:
            entries[path] = old
    checkout.snapshots.check_out(entries)
    for path in entries.keys() & modes.keys():
        _keep_private(root / path, modes[path])
    staged = checkout.history.staged
    if unstaged := {path: staged[path].old for path in changes if path in staged}:
        checkout.snapshots.set_entries(unstaged, checkout.snapshots.users_index)


def _is_known(version: Version) -> bool:
    return not isinstance(version, FileState) or version.content is not None


def _fits_a_patch(checkout: WatchedCheckout, path: str, *versions: Version) -> bool:
    """Git applies no patch to its own files."""
    is_barred = checkout.snapshots.key_files.matches(path) or path.startswith(".git/")
    return not is_barred and all(map(_is_known, versions))


def _entry(checkout: WatchedCheckout, version: Version) -> Entry | None:
    if isinstance(version, FileState):
        return checkout.snapshots.stored(version.content or b"", version.git_mode)
    return version


def _remove_empty_folders(folder: Path, root: Path) -> None:
    with suppress(OSError):
        while folder != root:
            folder.rmdir()
            folder = folder.parent


def _clear_the_way(root: Path, path: str, keeper: Keeper) -> None:
    """A file or a link may stand where a folder was, and a folder where a file was."""
    for parent in reversed(Path(path).parents[:-1]):
        if (folder := root / parent).is_symlink() or folder.is_file():
            keeper.move_aside(folder)
    if os.path.lexists(file := root / path):
        try:
            file.rmdir()
        except OSError:
            keeper.move_aside(file)


def _keep_private(file: Path, mode: int) -> None:
    """Git makes a file that all may read, whatever the one before it allowed."""
    if not file.is_symlink() and not mode & (stat.S_IRWXG | stat.S_IRWXO):
        file.chmod(file.stat().st_mode & stat.S_IRWXU)
