"""Decide which files a commit takes, and stage them."""

import os
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from squadron_gen.common.key_files import KeyFiles
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git import submodules
from squadron_gen.lifecycle.git.secret_scan import Scanner, is_private_key
from squadron_gen.lifecycle.workspace import Workspace

_DIFF = (
    "diff",
    "--name-only",
    "--no-renames",
    "--relative",
    "--ignore-submodules=dirty",
)


class NewFiles(NamedTuple):
    """Paths that the last commit lacks. Only the first are ever staged."""

    files: list[str]
    key_files: list[str]
    # Git would take each as a link to a commit that no other clone can fetch.
    repositories: list[str]


def untracked(workspace: Workspace) -> NewFiles:
    """Those that git does not ignore, in the workspace's folder and below it."""
    listed = git.paths(workspace, "ls-files", "--others", "--exclude-standard")
    files = [path for path in listed if not path.endswith("/")]
    keys = set(_key_files(workspace, files))
    return NewFiles(
        [path for path in files if path not in keys],
        sorted(keys),
        [path.removesuffix("/") for path in listed if path.endswith("/")],
    )


def _key_files(workspace: Workspace, new: Sequence[str]) -> list[str]:
    """By their names, or since they are private keys. One that only moved is not new."""
    if not new:
        return []
    listed, folder = KeyFiles.load(workspace.folder), workspace.folder.resolve()
    keys = [p for p in new if listed.matches(folder / p) or is_private_key(folder / p)]
    if not keys or not git.head(workspace):
        return keys
    gone = git.paths(workspace, *_DIFF, "--diff-filter=D", "HEAD")
    return [path for path in keys if not _has_moved(workspace, gone, path)]


def _has_moved(workspace: Workspace, gone: Iterable[str], path: str) -> bool:
    namesakes = (old for old in gone if os.path.basename(old) == os.path.basename(path))
    ids = {git.query(workspace, "rev-parse", f"HEAD:./{old}") for old in namesakes}
    return bool(ids) and git.query(workspace, "hash-object", "--", path) in ids


def uncommitted(workspace: Workspace, *, new_files: bool = True) -> list[str]:
    """The paths that a commit would take."""
    root = git.at_root(workspace)
    options = ("--porcelain", "--untracked-files=no", "--ignore-submodules=dirty")
    changed = [row[3:] for row in git.paths(root, "status", *options, "--no-renames")]
    return changed + (untracked(root).files if new_files else [])


def unstage_new_keys(workspace: Workspace) -> None:
    """Take back what a `git add --all` has staged, and no commit of ours would."""
    added = git.paths(workspace, *_DIFF, "--cached", "--diff-filter=A")
    if unwanted := _key_files(workspace, added) + submodules.undeclared(
        workspace, added
    ):
        _update_index(workspace, unwanted, "--force-remove")


class Changes(NamedTuple):
    """What differs from the last commit, in the workspace's folder and below it."""

    tracked: list[str]
    new: NewFiles

    def holding_secrets(self, scanner: Scanner) -> dict[str, str]:
        return scanner.in_files([*self.tracked, *self.new.files])


def find_changes(workspace: Workspace) -> Changes:
    """It leaves no new key file in the index."""
    unstage_new_keys(workspace)
    tracked = git.paths(workspace, *_DIFF, git.baseline(workspace) or "HEAD", "--")
    return Changes(tracked, untracked(workspace))


def stage(
    workspace: Workspace, changes: Changes, without: Collection[str] = ()
) -> None:
    """Those in `without` are left as the last commit has them."""
    # Git need not hear of untracked ones, which may be too many for a command line.
    only_untracked = set(changes.new.files).difference(changes.tracked)
    known = sorted(set(without) - only_untracked)
    git.on_paths(workspace, known, "reset", "--quiet")
    # It fails where no file is tracked yet, and then has nothing to do.
    if git.git(workspace, "ls-files"):
        others = (f":(exclude,literal){path}" for path in known)
        git.uninterrupted(workspace, "add", "--update", "--", ".", *others)
    # That passes over the files which a step has written outside a sparse checkout.
    if missed := set(git.paths(workspace, *_DIFF, "--")).difference(without):
        _update_index(workspace, missed, "--remove")
    # By name, since a step that runs meanwhile may write a file of keys.
    if new := [path for path in changes.new.files if path not in without]:
        _update_index(workspace, new, "--add", "--remove", "--replace")


def _update_index(workspace: Workspace, paths: Iterable[str], *options: str) -> None:
    listing = git.listing(paths)
    git.uninterrupted(
        workspace, "update-index", *options, "-z", "--stdin", stdin=listing
    )


class StagedTree(NamedTuple):
    tree: str
    # By path, why the tree does not have that file as it is now.
    left_out: dict[str, str]


def tree_to_push(workspace: Workspace, also: Sequence[str] = ()) -> str:
    """A tree of the files as they are now, with no secret, so that it may be pushed.

    The index is left alone. `also` names files to take even though git ignores them.
    """
    return staged_tree(workspace, Scanner(workspace, git.head(workspace)), also).tree


def tree_to_compare(workspace: Workspace) -> str:
    """Only to compare with. It has no new key file, but its files may hold secrets."""
    return staged_tree(workspace, None).tree


def staged_tree(
    workspace: Workspace, scanner: Scanner | None, also: Sequence[str] = ()
) -> StagedTree:
    """The tree that a commit would have now. Unlike a snapshot, it can be scanned first."""
    with git.locked(workspace), git.scratch_index(workspace) as scratch:
        changes = find_changes(scratch)
        left_out = changes.holding_secrets(scanner) if scanner else {}
        stage(scratch, changes, left_out)
        refused = {
            *_key_files(scratch, also),
            *(scanner.in_files(also) if scanner else ()),
        }
        for path in also:
            if path not in refused:
                # A file outside the repository is refused, and has no place in the tree.
                git.query(scratch, "add", "--force", "--", f":(literal){path}")
        left_out |= dict.fromkeys(changes.new.key_files, "keys, going by its name")
        return StagedTree(git.git(scratch, "write-tree").strip(), left_out)
