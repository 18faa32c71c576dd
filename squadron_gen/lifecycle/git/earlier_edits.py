"""Keep the edits that were uncommitted when a run began out of the run's commits."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from posixpath import basename
from typing import NamedTuple

from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.documents.layout import is_project_document
from squadron_gen.lifecycle.git import hunks, run_change, staging
from squadron_gen.lifecycle.git.hunks import Hunk
from squadron_gen.lifecycle.git.merging import short_list
from squadron_gen.lifecycle.git.snapshots import Difference, Entry, Snapshots
from squadron_gen.lifecycle.run_start import RunStart
from squadron_gen.lifecycle.workspace import Workspace

# The subject of the one commit that takes all there is, on a slice's branch.
UNFINISHED = "chore: keep unfinished work"
_FILE_MODES = ("100644", "100755")
_WORD = re.compile(rb"\w+")


class Versions(NamedTuple):
    """One file's. None is where it is missing."""

    # In the commit that the run began on, and in the working tree then.
    committed: Entry | None
    edited: Entry | None
    # The same two now.
    head: Entry | None
    now: Entry | None


class Separation(NamedTuple):
    """The paths that a commit must not take as the working tree has them."""

    # Those that stay as HEAD has them.
    untouched: set[str]
    # For a file that the run has changed too: the version with only the run's changes.
    parts: dict[str, Entry]
    # The versions of the files that had earlier edits.
    versions: Mapping[str, Versions]


class _Entangled(Exception):
    """The run has changed the very lines that were edited before it."""


def separate(
    root: Workspace, snapshots: Snapshots, changed: Collection[str]
) -> Separation:
    """`changed` are the paths that differ from HEAD. The workspace has a `start`."""
    start = root.start
    assert start
    empty = git.empty_tree(root)
    if git.query(root, "cat-file", "-e", start.tree) is None:
        return Separation(_older_than(start, changed), {}, {})
    now = run_change.tree_now(root)
    earlier = snapshots.differences(start.commit or empty, start.tree)
    since_head = snapshots.differences(git.head(root) or empty, now)
    # No snapshot has these: key files, the run's own output, and large untracked files.
    unseen = {path for path in changed if path not in since_head}
    keys = {path for path in unseen if snapshots.key_files.matches(path)}
    removed = (path for path, each in since_head.items() if not each.new)
    moved = _moved_keys(root, keys, [path for path in removed if path not in earlier])
    untouched = _older_than(start, keys - moved)
    untouched |= set(filter(run_change.leaves_out(start), unseen - keys))
    versions = {
        path: Versions(*earlier[path], *since_head[path])
        for path in changed
        if path in earlier and path in since_head
    }
    found = Separation(untouched, {}, versions)
    entangled = []
    for path, each in (_moved(earlier, since_head, changed) | versions).items():
        try:
            own = _own_version(snapshots, each)
        except _Entangled:
            entangled.append(path)
            continue
        if own == since_head[path].old:
            untouched.add(path)
        elif own and own != each.now:
            found.parts[path] = own
    _check_entangled(root, start, entangled)
    return found


def _older_than(start: RunStart, paths: Collection[str]) -> set[str]:
    """By the files' own times, where no snapshot tells."""
    root, began = Path(start.root), start.began
    return {path for path in paths if not run_change.written_since(root, path, began)}


def _moved_keys(root: Workspace, keys: set[str], removed: list[str]) -> set[str]:
    """A file keeps its times when its folder is renamed, so its old path has to tell."""
    names = set(map(basename, removed))
    return {
        path
        for path in keys
        if basename(path) in names
        and git.query(root, "cat-file", "-e", f"HEAD:{path}") is None
    }


def _moved(
    earlier: Mapping[str, Difference],
    since_head: Mapping[str, Difference],
    changed: Collection[str],
) -> dict[str, Versions]:
    """By its new path, each edited file that the run has only renamed."""
    gone = {
        edited: Versions(committed, edited, committed, edited)
        for path, (committed, edited) in earlier.items()
        if committed and edited and since_head.get(path) == (committed, None)
    }
    arrived = ((path, since_head.get(path)) for path in changed if gone)
    return {
        path: gone[each.new]
        for path, each in arrived
        if each and not each.old and each.new and each.new in gone
    }


def _own_version(snapshots: Snapshots, file: Versions) -> Entry | None:
    """The file as it is now, less those earlier edits that no commit has yet."""
    committed, edited, head, now = file
    if now == edited and head == committed:
        return head
    if not (edited and now) or head == edited:
        return now
    if not all(each.mode in _FILE_MODES for each in file if each):
        raise _Entangled
    lines = hunks.lines_of(snapshots, edited.id)
    by_run = hunks.between(snapshots, edited.id, now.id)
    if not (committed and head):
        # A part of a new file is of no use, so the run has to have replaced all of it.
        whole = Hunk(0, len(lines), ())
        if head or not _has_words_of(whole, lines, hunks.lines_of(snapshots, now.id)):
            return now
        raise _Entangled
    if edited.id not in (committed.id, now.id) and any(b"\0" in each for each in lines):
        raise _Entangled
    to_head = hunks.between(snapshots, edited.id, head.id)
    undone = [
        undoing
        for undoing in hunks.between(snapshots, edited.id, committed.id)
        if _is_to_undo(undoing, lines, to_head, by_run)
    ]
    mode = head.mode if now.mode == edited.mode else now.mode
    if not undone:
        return Entry(mode, now.id)
    return snapshots.stored(hunks.applied(lines, [*undone, *by_run]), mode)


def _is_to_undo(
    undoing: Hunk, lines: list[bytes], to_head: list[Hunk], by_run: list[Hunk]
) -> bool:
    """Each hunk starts from the `lines` that the file had when the run began."""
    if not any(_covers(hunk, undoing) for hunk in to_head):
        return False  # It has been committed since.
    if any(_covers(hunk, undoing) and hunk in to_head for hunk in by_run):
        return False  # The file is as HEAD has it there.
    if not (touching := [hunk for hunk in by_run if hunk.overlaps(undoing)]):
        return True
    is_replaced = touching[0].start <= undoing.start and undoing.end <= touching[0].end
    if is_replaced and not _has_words_of(undoing, lines, touching[0].lines):
        return False
    raise _Entangled


def _covers(hunk: Hunk, undoing: Hunk) -> bool:
    """Whether it touches the edited lines, or brings back those that the edit removed."""
    if undoing.start < undoing.end:
        return hunk.start < hunk.end and hunk.overlaps(undoing)
    is_there = hunk.start <= undoing.start <= hunk.end
    return is_there and not set(undoing.lines).isdisjoint(hunk.lines)


def _has_words_of(undoing: Hunk, lines: list[bytes], new: Collection[bytes]) -> bool:
    """Whether the new lines may hold anything that the earlier edit brought in."""

    def words(text: Collection[bytes]) -> set[bytes]:
        return set(_WORD.findall(b"".join(text)))

    edited = lines[undoing.start : undoing.end]
    brought = words(edited) - words(undoing.lines)
    return not brought.isdisjoint(words(new)) if brought else bool(edited)


def after_commits(snapshots: Snapshots, tree: str, old: str, new: str) -> str:
    """The commit `new`, with those edits of `tree` to `old` that it has left out."""
    edits, commits = snapshots.differences(old, tree), snapshots.differences(old, new)
    entries = {path: each.new for path, each in edits.items() if path not in commits}
    if shared := edits.keys() & commits.keys():
        options = ("-r", "-z", "--find-renames", "--name-status", "--diff-filter=R")
        fields = snapshots.records("diff-tree", *options, old, new)
        renamed = dict(zip(fields[1::3], fields[2::3], strict=True))
        for path in shared:
            place = renamed.get(path, path)
            entries[place] = _with_edits(snapshots, *edits[path], commits[place].new)
    return snapshots.tree_with(new, entries)


def _with_edits(
    snapshots: Snapshots,
    committed: Entry | None,
    edited: Entry | None,
    head: Entry | None,
) -> Entry | None:
    """Where a commit has changed the edited lines too, it has the last word."""
    if not (committed and edited and head):
        return head
    if not all(each.mode in _FILE_MODES for each in (committed, edited, head)):
        return head
    lines = hunks.lines_of(snapshots, edited.id)
    if head.id != committed.id and any(b"\0" in each for each in lines):
        return head
    to_head = hunks.between(snapshots, edited.id, head.id)
    by_commits = hunks.between(snapshots, committed.id, head.id)
    left_out, shift = [], 0
    for undoing in hunks.between(snapshots, edited.id, committed.id):
        start, own = undoing.start + shift, tuple(lines[undoing.start : undoing.end])
        edit = Hunk(start, start + len(undoing.lines), own)
        shift += len(undoing.lines) - len(own)
        is_uncommitted = any(_covers(hunk, undoing) for hunk in to_head)
        if is_uncommitted and not any(hunk.overlaps(edit) for hunk in by_commits):
            left_out.append(edit)
    original = hunks.lines_of(snapshots, committed.id)
    mode = edited.mode if head.mode == committed.mode else head.mode
    return snapshots.stored(hunks.applied(original, [*left_out, *by_commits]), mode)


def _check_entangled(root: Workspace, start: RunStart, paths: list[str]) -> None:
    """Those that pass are committed whole."""
    paths = [path for path in paths if not _was_committed_whole(root, start, path)]
    if others := [path for path in paths if not is_project_document(path)]:
        raise UserError(
            "nothing is committed, since the run has changed lines of"
            f" {short_list(others)} that were edited, and not committed, before it"
            " began. Commit that yourself, as it is or as you want it. Then resume"
        )
    if paths:
        root.warn(
            f"the run has built on the uncommitted edits to {short_list(paths)}, so its"
            " commit has them too"
        )


def _was_committed_whole(root: Workspace, start: RunStart, path: str) -> bool:
    """Whether a commit has had it since, other than one that leaves earlier edits out."""
    since = f"{start.commit}..HEAD" if start.commit else "HEAD"
    options = ("--no-show-signature", "-z", "--format=%B", since)
    messages = git.query(root, "log", *options, "--", f":(literal){path}") or ""
    return any(
        "\nSquadron-Run: " not in message or message.startswith(UNFINISHED)
        for message in filter(None, messages.split("\0"))
    )


def paths(workspace: Workspace) -> set[str]:
    """Those that were uncommitted when the run began, from the top of the checkout."""
    if not (start := run_change.start_of(workspace)):
        return set()
    old = start.commit or git.empty_tree(workspace)
    return set(git.paths(workspace, "diff-tree", "-r", "--name-only", old, start.tree))


def unstage_own_keys(root: Workspace, new: staging.NewFiles) -> None:
    """A later command's commit would take them. Those that a person had staged stay."""
    if unwanted := {*new.key_files, *new.repositories}:
        git.on_paths(root, unwanted - paths(root), "reset", "--quiet")


def update_index(
    snapshots: Snapshots,
    committed: Mapping[str, Difference],
    versions: Mapping[str, Versions],
    only_staged: Collection[str],
) -> None:
    """Bring a commit's changes into the user's index, beside what is staged there.

    For the paths in `only_staged`, the index may have the one copy of an edit.
    """
    entries = {path: each.new for path, each in committed.items()}
    if shared := entries.keys() & {*versions, *only_staged}:
        rows = (row.partition("\t") for row in snapshots.records("ls-files", "-sz"))
        staged = {path: Entry(*about.split()[:2]) for about, _, path in rows}
        for path in shared:
            head, new = committed[path]
            file = versions.get(path, Versions(head, head, head, new))
            if path in only_staged or new != file.now:
                entries[path] = _still_staged(snapshots, file, staged.get(path), new)
    if entries:
        snapshots.set_entries(entries, snapshots.users_index)
        # Or git would have to read each of these files again, until it next may write.
        with suppress(UserError):
            snapshots.run("update-index", "-q", "--refresh")


def _still_staged(
    snapshots: Snapshots, file: Versions, staged: Entry | None, new: Entry | None
) -> Entry | None:
    """What the index is to have once `new` is committed, if it has `staged` now."""
    if staged in (file.head, new):
        return new
    if staged in (file.edited, file.now):
        return file.now
    if not (file.head and staged and new):
        return staged
    by_person = hunks.between(snapshots, file.head.id, staged.id)
    by_run = hunks.between(snapshots, file.head.id, new.id)
    if any(a != b and a.overlaps(b) for a in by_person for b in by_run):
        return staged
    lines = hunks.lines_of(snapshots, file.head.id)
    return snapshots.stored(hunks.applied(lines, [*by_person, *by_run]), staged.mode)
