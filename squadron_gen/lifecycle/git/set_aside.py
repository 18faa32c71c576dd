"""Move what a failed item left uncommitted to a branch, out of the next item's way."""

from contextlib import suppress
from dataclasses import dataclass
from posixpath import basename

from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git import (
    commits,
    left_out,
    merging,
    slice_branches,
    staging,
    submodules,
)
from squadron_gen.lifecycle.git.earlier_edits import UNFINISHED
from squadron_gen.lifecycle.git.secret_scan import Scanner
from squadron_gen.lifecycle.workspace import Workspace

_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Squadron"), ("EMAIL", "squadron@localhost"))
}


@dataclass(frozen=True)
class CheckoutSnapshot:
    """How a checkout stood: its commit, and a tree of its files."""

    commit: str
    files: str


def snapshot_checkout(workspace: Workspace) -> CheckoutSnapshot | None:
    """None outside a repository."""
    if not (commit := git.baseline(workspace)):
        return None
    return CheckoutSnapshot(commit, staging.tree_to_compare(git.at_root(workspace)))


def set_aside(
    workspace: Workspace, before: CheckoutSnapshot, label: str, key: str
) -> str | None:
    """The branch that has the item's changes, if it made any. It is safe to repeat.

    What was uncommitted before the item began stays. `key` names this execution.
    """
    root = git.at_root(workspace)
    with git.locked(root):
        merging.require_no_merge(root)
        name = git.run_branch(root, f"set-aside {label}", key)
        paths = _left_by_item(root, before)
        if paths and (own := slice_branches.current_slice_branch(root)):
            # A later run of the slice goes on from there. A hook may refuse it, though.
            with suppress(UserError):
                commits.commit_all(root, UNFINISHED)
                return own
            paths = _left_by_item(root, before)
        parent, moved = git.tip(root, name) or git.head(root), set[str]()
        message = commits.subject(f"chore: set aside {label}")
        scanner = Scanner(root, git.head(root))
        while paths:
            # The rules go back first, since they decide which files are the item's.
            rules = [path for path in paths if basename(path) == ".gitignore"]
            batch = {min(rules, key=lambda path: path.count("/"))} if rules else paths
            secret = scanner.in_files(batch).keys()
            left_out.keep(root, secret, git.digest(key))
            if batch - secret:
                _save(root, name, parent, batch - secret, message)
            _restore(root, before, batch)
            moved |= batch
            git.on_paths(root, paths - batch, "reset", "--quiet")
            paths = _left_by_item(root, before) - moved if rules else set()
        return name if git.tip(root, name) else None


def _left_by_item(root: Workspace, before: CheckoutSnapshot) -> set[str]:
    now, head = staging.tree_to_compare(root), git.baseline(root) or ""
    return _differing(root, before.files, now) & _differing(root, head, now)


def _save(
    root: Workspace, branch: str, parent: str | None, paths: set[str], message: str
) -> None:
    """Add the paths to the one commit that the branch has after `parent`."""
    now = staging.tree_to_compare(root)
    with git.scratch_index(root) as scratch:
        git.git(scratch, "read-tree", git.tip(root, branch) or parent or "--empty")
        git.on_paths(scratch, paths, "reset", "--quiet", now)
        tree = git.git(scratch, "write-tree").strip()
    parents = ("-p", parent) if parent else ()
    message = git.with_trailer(root, message)
    # A pipeline's own commands may be all that names an author, as in CI.
    is_known = git.query(root, "var", "GIT_COMMITTER_IDENT")
    author = root if is_known else root.with_env(**_IDENTITY)
    commit = git.git(author, "commit-tree", *parents, tree, stdin=message).strip()
    git.uninterrupted(root, "update-ref", f"refs/heads/{branch}", commit)


def _restore(root: Workspace, before: CheckoutSnapshot, paths: set[str]) -> None:
    """A file that the item has also committed goes back only as far as that commit."""
    head, now = git.baseline(root) or "", staging.tree_to_compare(root)
    committed = _differing(root, before.commit, head)
    git.on_paths(root, paths, "reset", "--quiet")
    # With an index of the files as they are, git removes the new ones too.
    with git.scratch_index(root) as scratch:
        git.git(scratch, "read-tree", now)
        links = submodules.recorded(scratch)
        sources = (head, paths & committed), (before.files, paths - committed)
        for source, chosen in sources:
            # The new ones go first: a folder may have taken the place of a file.
            new = chosen & _differing(root, source, now, "--diff-filter=A")
            options = ("--staged", "--worktree", f"--source={source}")
            for batch in new, chosen - new:
                git.on_paths(scratch, batch, "restore", *options)
        wanted = submodules.recorded(scratch)
    submodules.move(root, links, wanted)


def _differing(root: Workspace, old: str, new: str, *options: str) -> set[str]:
    listing = ("diff-tree", "-r", "--name-only", *options)
    return set(git.paths(root, *listing, old, new))
