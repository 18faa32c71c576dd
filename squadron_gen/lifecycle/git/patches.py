"""Describe a change for people: its files with their counts, and its patch."""

import io
import itertools
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from squadron_gen.common.errors import UserError
from squadron_gen.common.limits import MIB
from squadron_gen.lifecycle.git.conversions import LARGEST_TEXT
from squadron_gen.lifecycle.git.file_kinds import is_binary
from squadron_gen.lifecycle.git.run_change import Change, snapshots_of, written_since
from squadron_gen.lifecycle.git.snapshots import SUBMODULE_MODE, Difference, Snapshots
from squadron_gen.lifecycle.run_start import RunStart
from squadron_gen.lifecycle.workspace import Workspace

# Git calls a larger file binary, and so does not read it.
_DIFF = (
    "-c",
    f"core.bigFileThreshold={LARGEST_TEXT}",
    "diff-tree",
    "-r",
    "--no-renames",
)
# How much is read at once to find the text files among those that git calls binary.
_PROBED_BYTES = 32 * MIB
_ORDER = ("added", "deleted", "modified")
# Some file systems round a file's time down by this many seconds.
_TIME_SLACK = 2
_WITHHELD = "Not shown, since it was there before the run and is in no commit: {}\n"
_UNREAD = "Shown only as git stores it, since it is {}: {}\n"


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
        for path, text in _as_texts(snapshots, {p: binary[p] for p in texts}):
            patches.append(text)
            hunks = text.partition(b"\n@@")[2]
            counts[path] = hunks.count(b"\n+"), hunks.count(b"\n-")
    counts = {path: each for path, each in counts.items() if path not in change.unread}
    files = [
        ChangedFile(path, _status(each), *counts.get(path, (None, None)))
        for path, each in change.differences.items()
    ]
    files.sort(key=lambda file: _ORDER.index(file.status))
    before = [_WITHHELD.format(_one_line(path)) for path in sorted(withheld)]
    after = [_UNREAD.format(why, _one_line(p)) for p, why in change.unread.items()]
    patch = b"".join(patches).decode(errors="surrogateescape")
    return Description(files, "".join([*before, patch, *after]))


def _one_line(path: str) -> str:
    return path.replace("\n", r"\n")


def _as_texts(
    snapshots: Snapshots, files: Mapping[str, Difference]
) -> Iterator[tuple[str, bytes]]:
    """The patch of each, though git calls it binary."""
    if not files:
        return
    trees = snapshots.trees_of(files)
    paths = snapshots.records(*_DIFF, "-z", "--name-only", *trees)
    whole = snapshots.run(*_DIFF, "--patch", "--text", *trees)
    parts = re.split(rb"(?<![^\n])(?=diff --git )", whole)[1:]
    # A file that has become a link has two parts, under the same first line.
    groups = itertools.groupby(parts, lambda part: part.partition(b"\n")[0])
    yield from zip(paths, (b"".join(own) for _, own in groups), strict=True)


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
        for path, sides in files.items()
    }
    if not (asked := "".join(f"{id}\n" for each in ids.values() for id in each)):
        return []
    listed = snapshots.text("cat-file", "--batch-check", stdin=asked.encode())
    rows = [row.split() for row in listed.split("\n")]
    sizes = {id: int(about[1]) for id, *about in rows if about[1:]}
    small = {id for id, size in sizes.items() if size <= LARGEST_TEXT}
    readable = [path for path, sides in ids.items() if small.issuperset(sides)]
    sides = [(path, id) for path in readable for id in ids[path]]
    batches: dict[int, list[tuple[str, str]]] = {}
    total = 0
    for path, id in sides:
        total += sizes[id]
        batches.setdefault(total // _PROBED_BYTES, []).append((path, id))
    binary = set()
    for batch in batches.values():
        asked = "".join(f"{id}\n" for _, id in batch)
        blobs = io.BytesIO(snapshots.run("cat-file", "--batch", stdin=asked.encode()))
        for path, _ in batch:
            if is_binary(path, blobs.read(_next_size(blobs))[:-1]):
                binary.add(path)
    return [path for path in readable if path not in binary]


def _next_size(blobs: io.BytesIO) -> int:
    """With the line end that follows each object."""
    return int(blobs.readline().split()[2]) + 1
