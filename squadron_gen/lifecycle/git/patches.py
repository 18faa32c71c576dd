"""Describe a change for people: its files with their counts, and its patch."""

import io
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from squadron_gen.common.errors import UserError
from squadron_gen.common.limits import MIB
from squadron_gen.lifecycle.git.file_kinds import is_binary
from squadron_gen.lifecycle.git.run_change import Change, snapshots_of, written_since
from squadron_gen.lifecycle.git.snapshots import SUBMODULE_MODE, Difference, Snapshots
from squadron_gen.lifecycle.run_start import RunStart
from squadron_gen.lifecycle.workspace import Workspace

# Git calls a larger file binary, and so does not read it.
_DIFF = ("-c", "core.bigFileThreshold=8m", "diff-tree", "-r", "--no-renames")
# How much is read to find the text files among those that git calls binary.
_PROBED_BYTES, _PROBED_FILES = MIB, 200
_ORDER = ("added", "deleted", "modified")
# Some file systems round a file's time down by this many seconds.
_TIME_SLACK = 2
_WITHHELD = "Not shown, since it was there before the run and is in no commit: {}\n"


class ChangedFile(NamedTuple):
    path: str
    # One of `_ORDER`.
    status: str
    # In lines. A binary file has neither.
    added: int | None
    removed: int | None


class Description(NamedTuple):
    # New and deleted files come first.
    files: list[ChangedFile]
    # Bytes that are not UTF-8 are surrogates, as in a file's name.
    patch: str


def describe(workspace: Workspace, change: Change) -> Description:
    if not change:
        return Description([], "")
    assert workspace.start
    with snapshots_of(workspace) as snapshots:
        trees = snapshots.trees_of(change.differences)
        rows = (
            r.split("\t", 2)
            for r in snapshots.records(*_DIFF, "-z", "--numstat", *trees)
        )
        counts = {path: (int(a), int(r)) for a, r, path in rows if a != "-"}
        binary = {p: each for p, each in change.differences.items() if p not in counts}
        withheld = _users_own(snapshots, workspace.start, change)
        # A `.gitattributes` or one NUL would otherwise hide an edit from its approver.
        texts = [p for p in _texts_among(snapshots, binary) if p not in withheld]
        if apart := withheld.union(texts):
            trees = snapshots.trees_of(
                change.only(lambda p: p not in apart).differences
            )
        patches = [snapshots.run(*_DIFF, "--patch", *trees)]
        for path in texts:
            trees = snapshots.trees_of({path: binary[path]})
            patches.append(snapshots.run(*_DIFF, "--patch", "--text", *trees))
            hunks = patches[-1].partition(b"\n@@")[2]
            counts[path] = hunks.count(b"\n+"), hunks.count(b"\n-")
    files = [
        ChangedFile(path, _status(each), *counts.get(path, (None, None)))
        for path, each in change.differences.items()
    ]
    files.sort(key=lambda file: _ORDER.index(file.status))
    names = (path.replace("\n", r"\n") for path in sorted(withheld))
    patch = b"".join(patches).decode(errors="surrogateescape")
    return Description(files, "".join(map(_WITHHELD.format, names)) + patch)


def _users_own(snapshots: Snapshots, start: RunStart, change: Change) -> set[str]:
    """The untracked files that the run has deleted, or only stopped git from ignoring.

    The patch is stored and others read it, and no step wrote what these files hold.
    """
    sides = change.differences.items()
    deleted = {path: old for path, (old, new) in sides if not new}
    # Moving a folder leaves the times of its files as they were.
    moved, before = set(deleted.values()), start.began - _TIME_SLACK
    found = {
        path
        for path, (old, new) in sides
        if not (old or new in moved or written_since(snapshots.root, path, before))
    }
    if deleted:
        # Git may have removed the first snapshot, and then no change starts from it.
        with suppress(UserError):
            committed = start.commit or snapshots.text("mktree")
            earlier = snapshots.differences(committed, start.tree)
            found |= {p for p in deleted if p in earlier and not earlier[p].old}
    return found


def _status(difference: Difference) -> str:
    if not difference.old:
        return "added"
    return "modified" if difference.new else "deleted"


def _texts_among(snapshots: Snapshots, files: Mapping[str, Difference]) -> list[str]:
    ids = {
        path: [side.id for side in sides if side and side.mode != SUBMODULE_MODE]
        for path, sides in list(files.items())[:_PROBED_FILES]
    }
    if not (asked := "".join(f"{id}\n" for each in ids.values() for id in each)):
        return []
    listed = snapshots.text("cat-file", "--batch-check", stdin=asked.encode())
    rows = [row.split() for row in listed.split("\n")]
    small = [id for id, *about in rows if about[1:] and int(about[1]) <= _PROBED_BYTES]
    asked = "".join(f"{id}\n" for id in small)
    blobs = io.BytesIO(snapshots.run("cat-file", "--batch", stdin=asked.encode()))
    contents = {id: blobs.read(_next_size(blobs))[:-1] for id in small}
    return [
        path
        for path, sides in ids.items()
        if all(id in contents and not is_binary(path, contents[id]) for id in sides)
    ]


def _next_size(blobs: io.BytesIO) -> int:
    """With the line end that follows each object."""
    return int(blobs.readline().split()[2]) + 1
