"""Describe a change for people: its files with their counts, and its patch."""

import io
from collections.abc import Mapping
from typing import NamedTuple

from squadron_gen.common.limits import MIB
from squadron_gen.lifecycle.git.run_change import Change, snapshots_of
from squadron_gen.lifecycle.git.snapshots import SUBMODULE_MODE, Difference, Snapshots
from squadron_gen.lifecycle.workspace import Workspace

# Git calls a larger file binary, and so does not read it.
_DIFF = ("-c", "core.bigFileThreshold=8m", "diff-tree", "-r", "--no-renames")
# How much is read to find the text files among those that git calls binary.
_PROBED_BYTES, _PROBED_FILES = MIB, 200
_ORDER = ("added", "deleted", "modified")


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
    with snapshots_of(workspace) as snapshots:
        trees = snapshots.trees_of(change.differences)
        rows = (
            r.split("\t", 2)
            for r in snapshots.records(*_DIFF, "-z", "--numstat", *trees)
        )
        counts = {path: (int(a), int(r)) for a, r, path in rows if a != "-"}
        binary = {p: each for p, each in change.differences.items() if p not in counts}
        # A `.gitattributes` or one NUL would otherwise hide an edit from its approver.
        texts = _texts_among(snapshots, binary)
        if texts:
            trees = snapshots.trees_of(
                change.only(lambda p: p not in texts).differences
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
    return Description(files, b"".join(patches).decode(errors="surrogateescape"))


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
    texts = {id for id in small if _is_text(blobs.read(_next_size(blobs)))}
    return [path for path, each in ids.items() if texts.issuperset(each)]


def _next_size(blobs: io.BytesIO) -> int:
    """With the line end that follows each object."""
    return int(blobs.readline().split()[2]) + 1


def _is_text(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return content.count(b"\0") <= max(1, len(content) // 100)
