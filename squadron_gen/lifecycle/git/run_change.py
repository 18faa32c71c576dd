"""The run's change as a value: the difference between two snapshots of a checkout."""

import hashlib
import itertools
import json
import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from squadron_gen.common.errors import UserError
from squadron_gen.common.folders import root_of, state_path
from squadron_gen.common.limits import MIB
from squadron_gen.lifecycle.git.snapshots import Difference, Snapshots, taking_snapshots
from squadron_gen.lifecycle.run_start import RunStart
from squadron_gen.lifecycle.workspace import Workspace

# Past these, untracked files that the run does not touch are not copied into git.
_MOST_BYTES = 10 * MIB
_MOST_UNTRACKED = 5000


@dataclass(frozen=True)
class Change:
    """From the tree `old` to the tree `new`. Paths start from the top of the checkout."""

    old: str
    new: str
    differences: Mapping[str, Difference]
    # By path, why a patch cannot have the text of a file that git converts.
    unread: Mapping[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.differences)

    @property
    def digest(self) -> str:
        """Of the paths and contents alone, so commits and other files leave it as it is."""
        text = json.dumps(sorted(self.differences.items()))
        return hashlib.sha256(text.encode()).hexdigest()

    def only(self, keeps: Callable[[str], bool]) -> "Change":
        kept = {path: each for path, each in self.differences.items() if keeps(path)}
        return replace(self, differences=kept)


def path_key(path: str) -> str:
    """What a record has in place of a path, which may hold a secret."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:20]


class _TooManyFiles(Exception):
    pass


def take_start(workspace: Workspace, output_files: Collection[str] = ()) -> RunStart:
    """The first snapshot of the checkout whose top is the workspace's folder."""
    with taking_snapshots(workspace) as snapshots:
        if snapshots.root != workspace.folder:
            raise UserError(f"{workspace.folder} is not the top of a git checkout")
        start = RunStart(
            root=str(snapshots.root),
            tree="",
            commit=_head(snapshots),
            began=time.time(),
            output_files=frozenset(output_files),
        )
        untracked, is_left_out = itertools.count(1), leaves_out(start)

        def skips(path: str) -> bool:
            if next(untracked) > _MOST_UNTRACKED:
                raise _TooManyFiles
            return is_left_out(path)

        try:
            tree = snapshots.take(skips=skips).tree
        except _TooManyFiles:
            start = replace(start, is_crowded=True)
            tree = snapshots.take(skips=leaves_out(start)).tree
        only_staged = _only_staged(snapshots, start.commit, tree)
        return replace(start, tree=tree, only_staged=only_staged)


def _only_staged(snapshots: Snapshots, commit: str | None, tree: str) -> frozenset[str]:
    listing = ("diff-index", "--cached", "--name-only", "--diff-filter=d", "-z")
    staged = snapshots.records(*listing, commit or snapshots.text("mktree"), "--")
    unlike_files = snapshots.records(*listing, tree, "--") if staged else ()
    return frozenset(staged).intersection(unlike_files)


def backdated(workspace: Workspace, start: RunStart, moment: float) -> RunStart:
    """For a snapshot that was taken late. What was written after `moment` is as in HEAD."""
    with taking_snapshots(workspace) as snapshots:
        committed = start.commit or snapshots.text("mktree")
        later = {
            path: old
            for path, (old, _) in snapshots.differences(committed, start.tree).items()
            if written_since(snapshots.root, path, moment)
        }
        tree = snapshots.tree_with(start.tree, later)
    return replace(start, tree=tree, began=min(moment, start.began))


def _head(snapshots: Snapshots) -> str | None:
    with suppress(UserError):
        return snapshots.text("rev-parse", "--verify", "--quiet", "HEAD")
    return None


def leaves_out(start: RunStart) -> Callable[[str], bool]:
    """The test for an untracked file that no snapshot of this run takes."""
    is_output = _is_output(start)

    def is_left_out(path: str) -> bool:
        try:
            status = os.lstat(os.path.join(start.root, path))
        except OSError:
            return False
        is_costly = start.is_crowded or status.st_size > _MOST_BYTES
        return is_output(path) or (is_costly and status.st_ctime < start.began)

    return is_left_out


def _is_output(start: RunStart) -> Callable[[str], bool]:
    """A CI job may keep the local state inside its checkout."""
    state = os.path.relpath(state_path().resolve(), start.root)
    return lambda path: path in start.output_files or path.startswith(f"{state}/")


def start_of(workspace: Workspace) -> RunStart | None:
    """None outside git, outside the run's checkout, and in a run that has no snapshots."""
    start = workspace.start
    return start if start and root_of(workspace.folder) == Path(start.root) else None


@contextmanager
def snapshots_of(workspace: Workspace) -> Iterator[Snapshots]:
    """Those of the whole checkout that the workspace's `start` is about."""
    assert workspace.start
    with taking_snapshots(workspace.at(Path(workspace.start.root))) as snapshots:
        yield snapshots


def tree_now(workspace: Workspace) -> str:
    """A snapshot that can be compared with the workspace's `start`."""
    assert workspace.start
    with snapshots_of(workspace) as snapshots:
        return snapshots.take(skips=leaves_out(workspace.start)).tree


def change_between(
    workspace: Workspace, old: str, new: str, *, with_own_files: bool = False
) -> Change:
    """Less key files, redirected output and, unless asked for, Squadron's own files.

    Raises UserError if git no longer has one of the trees.
    """
    start = workspace.start
    assert start
    if old == new:
        return Change(old, new, {})
    with snapshots_of(workspace) as snapshots:
        whole = Change(old, new, snapshots.differences(old, new))
        counts = counts_as_change(start, snapshots, with_own_files=with_own_files)
    return whole.only(counts)


def counts_as_change(
    start: RunStart, snapshots: Snapshots, *, with_own_files: bool = False
) -> Callable[[str], bool]:
    """The test for a path that `change_between` keeps."""
    is_key, is_output = snapshots.key_files.matches, _is_output(start)
    own = frozenset[str]() if with_own_files else start.own_files
    return lambda path: not (path in own or is_output(path) or is_key(path))


def run_change(workspace: Workspace, *, with_own_files: bool = False) -> Change:
    """From the first snapshot to the files as they are now."""
    assert workspace.start
    old, new = workspace.start.tree, tree_now(workspace)
    return change_between(workspace, old, new, with_own_files=with_own_files)


def written_since(root: Path, path: str, moment: float) -> bool:
    """By the file's own time. For one that is gone, by that of its folder."""
    for each in (root / path, *(root / path).parents):
        with suppress(OSError):
            return each.lstat().st_ctime > moment
    return True
