"""Move what a failed item left uncommitted to a branch, out of the next item's way."""

from contextlib import suppress
from dataclasses import dataclass
from posixpath import basename

from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git import (
    commits,
    earlier_edits,
    left_out,
    merging,
    slice_branches,
    staging,
    submodules,
)
from squadron_gen.lifecycle.git.secret_scan import Scanner
from squadron_gen.lifecycle.git.snapshots import taking_snapshots
from squadron_gen.lifecycle.workspace import Workspace

_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Squadron"), ("EMAIL", "squadron@localhost"))
}


@dataclass(frozen=True)
class CheckoutSnapshot:
    """How a checkout stood: its commit, and trees of its files and of its index."""

    commit: str
    files: str
    # None while the index has a conflict, and in a record of release 0.1.
    staged: str | None = None


def snapshot_checkout(workspace: Workspace) -> CheckoutSnapshot | None:
    """None outside a repository."""
    if not (commit := git.baseline(workspace)):
        return None
    root = git.at_root(workspace)
    with git.scratch_index(root) as scratch:
        staged = git.query(scratch, "write-tree")
    return CheckoutSnapshot(commit, staging.tree_to_compare(root), staged)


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
        goal = _without_leftovers(root, before)
        paths = _left_by_item(root, before, goal)
        if paths and (own := slice_branches.current_slice_branch(root)):
            # A later run of the slice goes on from there. A hook may refuse it, though.
            with suppress(UserError):
                commits.commit_all(root, earlier_edits.UNFINISHED)
                return own
            paths = _left_by_item(root, before, goal)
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
            _restore(root, goal, batch)
            moved |= batch
            _restore_index(root, goal, paths - batch)
            paths = _left_by_item(root, before, goal) - moved if rules else set()
        return name if git.tip(root, name) else None


def _without_leftovers(root: Workspace, before: CheckoutSnapshot) -> CheckoutSnapshot:
    """How the checkout is to stand: as it did, but with what the item has committed."""
    head = git.baseline(root) or ""
    # `git gc` may have removed that tree while the run waited.
    has_staged = before.staged and git.query(root, "cat-file", "-t", before.staged)
    staged = before.staged if before.staged and has_staged else before.commit
    with taking_snapshots(root) as snapshots:
        files, staged = (
            earlier_edits.after_commits(snapshots, tree, before.commit, head)
            for tree in (before.files, staged)
        )
    return CheckoutSnapshot(head, files, staged)


def _left_by_item(
    root: Workspace, before: CheckoutSnapshot, goal: CheckoutSnapshot
) -> set[str]:
    now = staging.tree_to_compare(root)
    trees = before.files, goal.commit, goal.files
    return set.intersection(*(_differing(root, tree, now) for tree in trees))


def _save(
    root: Workspace, branch: str, parent: str | None, paths: set[str], message: str
) -> None:
    """Add the paths to the one commit that the branch has after `parent`."""
    now = staging.tree_to_compare(root)
    with git.scratch_index(root) as scratch:
        git.git(scratch, "read-tree", git.tip(root, branch) or parent or "--empty")
        git.on_paths(scratch, paths, "reset", "--quiet", now)
        tree = git.git(scratch, "write-tree").strip()
    if git.tip(root, branch) and not _differing(root, f"refs/heads/{branch}", tree):
        return  # They were saved just before a crash.
    parents = ("-p", parent) if parent else ()
    message = git.with_trailer(root, message)
    # A pipeline's own commands may be all that names an author, as in CI.
    is_known = git.query(root, "var", "GIT_COMMITTER_IDENT")
    author = root if is_known else root.with_env(**_IDENTITY)
    commit = git.git(author, "commit-tree", *parents, tree, stdin=message).strip()
    git.uninterrupted(root, "update-ref", f"refs/heads/{branch}", commit)


def _restore_index(root: Workspace, goal: CheckoutSnapshot, paths: set[str]) -> None:
    git.on_paths(root, paths, "reset", "--quiet", goal.staged or goal.commit)


def _restore(root: Workspace, goal: CheckoutSnapshot, paths: set[str]) -> None:
    now = staging.tree_to_compare(root)
    _restore_index(root, goal, paths)
    # With an index of the files as they are, git removes the new ones too.
    with git.scratch_index(root) as scratch:
        git.git(scratch, "read-tree", now)
        links = submodules.recorded(scratch)
        # The new ones go first: a folder may have taken the place of a file.
        new = paths & _differing(root, goal.files, now, "--diff-filter=A")
        options = ("--staged", "--worktree", f"--source={goal.files}")
        for batch in new, paths - new:
            git.on_paths(scratch, batch, "restore", *options)
        wanted = submodules.recorded(scratch)
    submodules.move(root, links, wanted)


def _differing(root: Workspace, old: str, new: str, *options: str) -> set[str]:
    listing = ("diff-tree", "-r", "--name-only", *options)
    return set(git.paths(root, *listing, old, new))
