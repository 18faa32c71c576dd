"""Find the files that git stores otherwise than they are, so that a patch can show them.

A clean filter, Git LFS, `ident` and `working-tree-encoding` all change what a snapshot
holds, and any step can turn them on in a `.gitattributes`.
"""

import hashlib
import os
import re
import stat
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from squadron_gen.common.errors import UserError
from squadron_gen.common.limits import MIB
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git.file_kinds import is_binary
from squadron_gen.lifecycle.git.run_change import (
    Change,
    counts_as_change,
    snapshots_of,
    written_since,
)
from squadron_gen.lifecycle.git.snapshots import (
    SUBMODULE_MODE,
    Difference,
    Entry,
    Snapshots,
)
from squadron_gen.lifecycle.workspace import Workspace

_FILTER, _ENCODING = "filter", "working-tree-encoding"
_CONVERTING = (_FILTER, _ENCODING, "ident")
_FILE_MODES = ("100644", "100755")
# No patch has the text of a larger file.
LARGEST_TEXT = 8 * MIB
# How much is shown of a file that the project keeps in Git LFS, such as a data set.
_MOST_FILTERED_BYTES = 100_000
_LFS = "lfs"
_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:(\w{64})\nsize \d+\n")


class Converted(NamedTuple):
    """A file's own bytes on each side, or else why they are not shown."""

    before: bytes = b""
    after: bytes = b""
    why_unread: str = ""


def as_in_files(workspace: Workspace, change: Change) -> Change:
    """For a change that ends in the files as they are now. Only for showing it."""
    assert workspace.start
    with snapshots_of(workspace) as snapshots:
        counts = counts_as_change(workspace.start, snapshots)
        hidden = hidden_edits(workspace, snapshots, change.new, counts)
        stored = {**hidden, **change.differences}
        differences, unread = dict(stored), {}
        found = converted_files(snapshots, change.old, stored, is_on_disk=True)
        for path, (before, after, why_unread) in found.items():
            old, new = stored[path]
            assert new
            if why_unread:
                unread[path] = why_unread
            else:
                old = old and snapshots.stored(before, old.mode)
                differences[path] = Difference(old, snapshots.stored(after, new.mode))
    shown = replace(change, differences=differences, unread=unread)
    return shown.only(lambda p: p in unread or differences[p].old != differences[p].new)


def hidden_edits(
    workspace: Workspace, snapshots: Snapshots, tree: str, counts: Callable[[str], bool]
) -> dict[str, Difference]:
    """The files that the run has written, and that a checkout of `tree` would not give.

    Git may see no change in such a file, so both sides have the same entry.
    """
    if not (start := workspace.start):
        return {}
    plain = " ".join(f"!{name}" for name in _CONVERTING)
    # A pointer of Git LFS changes with each edit.
    specs = (f":(exclude,attr:{plain})", f":(exclude,attr:{_FILTER}={_LFS})")
    top = workspace.at(snapshots.root)
    listed = git.paths(top, "ls-files", f"--with-tree={tree}", "--", ".", *specs)
    written = [
        path
        for path in listed
        if counts(path) and written_since(snapshots.root, path, start.began)
    ]
    entries = snapshots.entries(tree) if written else {}
    return {
        path: Difference(entry, entry)
        for path in written
        if (entry := entries.get(path)) and _differs(snapshots, path, entry)
        if not _is_as_checked_out(snapshots, path, entry)
    }


def converted_files(
    snapshots: Snapshots,
    old: str,
    differences: Mapping[str, Difference],
    *,
    is_on_disk: bool,
) -> dict[str, Converted]:
    """`old` is the tree that the change starts from. Paths start from the checkout's top.

    Unless the new side `is_on_disk`, only Git LFS can say what its files hold.
    """
    files = {
        path: new
        for path, (_, new) in differences.items()
        if new and new.mode in _FILE_MODES
    }
    if is_on_disk:
        # By their bytes, since an attribute may be gone from a file that was staged.
        paths = [p for p, new in files.items() if _differs(snapshots, p, new)]
    else:
        paths = list(files)
    now = snapshots.attributes(paths, _CONVERTING)
    if not is_on_disk:
        paths = [path for path in paths if now[path].get(_FILTER) == _LFS]
    earlier = snapshots.attributes(paths, _CONVERTING, old)
    reader, found = _Reader(snapshots, is_on_disk=is_on_disk), {}
    for path in paths:
        own = dict(now[path].items() & earlier[path].items())
        if converted := reader.read(path, differences[path], own):
            found[path] = converted
    return found


class _Reader:
    def __init__(self, snapshots: Snapshots, *, is_on_disk: bool) -> None:
        self._snapshots, self._is_on_disk = snapshots, is_on_disk

    def read(
        self, path: str, sides: Difference, own: Mapping[str, str]
    ) -> Converted | None:
        """`own` are the attributes from before the change. None if git's patch is right."""
        assert sides.new
        name = own.get(_FILTER)
        # The project's own filter may encrypt the file, or keep a password out of git.
        if name and name != _LFS:
            return Converted(why_unread=f'stored through the git filter "{name}"')
        # Git's patch has such a file's text, unless something else was taken out.
        if _ENCODING in own and _is_as_checked_out(self._snapshots, path, sides.new):
            return None
        if not (file := self._file_of(path, sides.new)):
            return None
        if not file.is_file():
            return Converted(why_unread="in Git LFS, and not fetched")
        if (size := file.stat().st_size) > LARGEST_TEXT:
            return Converted(why_unread="too large")
        if is_binary(path, after := file.read_bytes()):
            return Converted(why_unread="binary")
        if name and size - len(self._blob(sides.new)) > _MOST_FILTERED_BYTES:
            return Converted(why_unread=f'large, and behind the git filter "{name}"')
        return Converted(self._before(sides.old), after)

    def _file_of(self, path: str, entry: Entry) -> Path | None:
        if self._is_on_disk:
            return self._snapshots.root / path
        return self._large_file(self._blob(entry))

    def _before(self, entry: Entry | None) -> bytes:
        stored = self._blob(entry) if entry and entry.mode != SUBMODULE_MODE else b""
        file = self._large_file(stored)
        is_at_hand = file and file.is_file() and file.stat().st_size <= LARGEST_TEXT
        return file.read_bytes() if file and is_at_hand else stored

    def _blob(self, entry: Entry) -> bytes:
        return self._snapshots.run("cat-file", "blob", entry.id)

    def _large_file(self, stored: bytes) -> Path | None:
        """Where Git LFS keeps what a pointer stands for. Nothing is downloaded."""
        if not (pointer := _POINTER.fullmatch(stored)):
            return None
        name = pointer[1].decode()
        return self._lfs_objects / name[:2] / name[2:4] / name

    @cached_property
    def _lfs_objects(self) -> Path:
        common = self._snapshots.text("rev-parse", "--git-common-dir")
        return self._snapshots.root / common / "lfs" / "objects"


def _differs(snapshots: Snapshots, path: str, entry: Entry) -> bool:
    """Whether the file has other bytes than the entry, apart from its line ends."""
    try:
        status = os.lstat(file := snapshots.root / path)
        if not (stat.S_ISREG(status.st_mode) and entry.mode in _FILE_MODES):
            return False
        if status.st_size > LARGEST_TEXT:
            return status.st_size != int(snapshots.text("cat-file", "-s", entry.id))
        content = file.read_bytes()
    except OSError:
        return False
    forms = content, content.replace(b"\r\n", b"\n")
    return not any(_is_blob_of(entry, form) for form in forms)


def _is_blob_of(entry: Entry, content: bytes) -> bool:
    algorithm = "sha1" if len(entry.id) == 40 else "sha256"
    stored = b"blob %d\0%b" % (len(content), content)
    return hashlib.new(algorithm, stored, usedforsecurity=False).hexdigest() == entry.id


def _is_as_checked_out(snapshots: Snapshots, path: str, entry: Entry) -> bool:
    with suppress(UserError, OSError):
        written = snapshots.run("cat-file", "--filters", f"--path={path}", entry.id)
        return written == (snapshots.root / path).read_bytes()
    return False
