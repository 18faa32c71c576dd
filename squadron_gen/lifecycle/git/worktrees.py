"""Make, merge and remove the git worktree of a branch of a run. Each is safe to repeat."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from squadron_gen.common.errors import UserError
from squadron_gen.common.files import write_file
from squadron_gen.common.folders import state_dir
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git import commits, left_out, merging, staging, submodules
from squadron_gen.lifecycle.git.secret_scan import Scanner
from squadron_gen.lifecycle.workspace import Workspace


@dataclass(frozen=True)
class WorktreeBase:
    """The checkout that worktrees start from and merge into."""

    root: str
    # Empty for a detached HEAD.
    branch: str
    commit: str


@dataclass(frozen=True)
class Worktree:
    base: WorktreeBase
    folder: str
    branch: str


def find_base(workspace: Workspace) -> tuple[WorktreeBase, list[str]]:
    """Also the untracked files, which no worktree will have."""
    commits.require_repository(workspace)
    with git.locked(workspace):
        merging.require_clean(workspace, "`isolate: worktree`", untracked=False)
        if not (commit := git.head(workspace)):
            raise UserError("`isolate: worktree` needs a repository that has a commit")
        if warning := commits.detached_warning(workspace):
            workspace.warn(warning)
        base = WorktreeBase(str(git.root(workspace)), git.branch(workspace), commit)
        return base, staging.uncommitted(workspace)


def add(
    workspace: Workspace, base: WorktreeBase, run_id: str, address: str
) -> Worktree:
    key = f"{run_id} {address} {base}"
    # Named as the checkout is, since the folder's name is the project's.
    folder = (
        state_dir().resolve() / "worktrees" / git.digest(key) / Path(base.root).name
    )
    branch = git.run_branch(workspace, address.rpartition("/")[0], key)
    tree = Worktree(base, str(folder), branch)
    inside = workspace.at(folder)
    with git.locked(workspace):
        if not ((folder / ".git").exists() and git.worktree_branch(inside)):
            # No step has run in a worktree that has no marker yet.
            _remove(workspace, tree, "--force", "--force")
            if not git.tip(workspace, tree.branch):
                git.uninterrupted(workspace, "branch", "--", tree.branch, base.commit)
            git.uninterrupted(
                workspace, "worktree", "add", "--", tree.folder, tree.branch
            )
            submodules.copy_into(inside, git.at_root(workspace))
            write_file(git.git_path(inside, git.WORKTREE_MARKER), tree.branch)
    # Git keeps no empty folder, and the steps may run in one.
    (folder / workspace.folder.resolve().relative_to(base.root)).mkdir(
        parents=True, exist_ok=True
    )
    return tree


def merge(workspace: Workspace, tree: Worktree, label: str) -> list[str]:
    """Merge its work and remove it. With conflicts, both sides stay; it lists them."""
    with git.locked(workspace):
        _commit_leftovers(workspace, tree, f"chore: finish {label}")
        if tip := git.tip(workspace, tree.branch):
            _require_base(workspace, tree)
            message = f"merge: {label}"
            if conflicts := merging.merge(workspace, tree.branch, tip, message):
                return conflicts
        close(workspace, tree, label)
    return []


def close(
    workspace: Workspace, tree: Worktree, label: str, *, discard: bool = False
) -> bool:
    """Remove the worktree. True if its branch stays, because it has unmerged work."""
    with git.locked(workspace):
        secret = _keep_secrets(workspace, tree)
        _commit_leftovers(workspace, tree, f"chore: keep the unmerged {label}", secret)
        # Git asks for force where there are submodules. All else has been committed.
        _remove(workspace, tree, "--force")
        tip = git.tip(workspace, tree.branch)
        if tip and (discard or git.contains(workspace, "HEAD", tip)):
            git.uninterrupted(workspace, "branch", "-D", "--", tree.branch)
            return False
    return bool(tip)


def other_branch(workspace: Workspace, tree: Worktree) -> str | None:
    """The branch that its steps left it on, if that is not its own."""
    inside = workspace.at(Path(tree.folder))
    current = git.branch(inside) if inside.exists(".git") else tree.branch
    return None if current == tree.branch else current


def _require_base(workspace: Workspace, tree: Worktree) -> None:
    base, current = tree.base, git.branch(workspace)
    if current != base.branch or not (
        current or git.contains(workspace, "HEAD", base.commit)
    ):
        into = f'"{base.branch}"' if base.branch else f"the commit {base.commit[:12]}"
        raise UserError(
            f'"{tree.branch}" merges into {into}, and {base.root} is now on'
            f" {git.describe_branch(current)}; switch back"
        )


def _keep_secrets(workspace: Workspace, tree: Worktree) -> list[str]:
    """The files that no commit may take, and that would so go with the worktree."""
    inside = workspace.at(folder := Path(tree.folder))
    if not inside.exists(".git"):
        return []
    merging.require_no_merge(inside)
    changes = staging.find_changes(inside)
    secret = list(changes.holding_secrets(Scanner(inside, git.head(inside))))
    left_out.keep(inside, [*changes.new.key_files, *secret], folder.parent.name)
    return secret


def _commit_leftovers(
    workspace: Workspace, tree: Worktree, message: str, without: Sequence[str] = ()
) -> None:
    inside = workspace.at(Path(tree.folder))
    if not inside.exists(".git"):
        return
    merging.require_no_merge(inside)
    if not git.branch(inside):
        # Commits on no branch would go with the worktree.
        raise UserError(
            f'the worktree {tree.folder} is on no branch; bring its work to "{tree.branch}"'
        )
    commits.commit_all(inside, commits.subject(message), without)
    submodules.keep_commits(inside, git.at_root(workspace), tree.branch)
    _require_nothing_nested(inside)


def _remove(workspace: Workspace, tree: Worktree, *force: str) -> None:
    listing = git.git(workspace, "worktree", "list", "--porcelain").splitlines()
    if f"worktree {tree.folder}" in listing:
        git.uninterrupted(workspace, "worktree", "remove", *force, "--", tree.folder)
    shutil.rmtree(Path(tree.folder).parent, ignore_errors=True)


def _require_nothing_nested(inside: Workspace) -> None:
    """A submodule or inner repository goes with the worktree, its own commits too."""
    for path in (*submodules.recorded(inside), *staging.untracked(inside).repositories):
        inner = inside.at(inside.folder / path)
        unpushed = ("-1", "HEAD", "--branches", "--not", "--remotes")
        if inner.exists(".git") and (
            git.query(inner, "rev-list", *unpushed) or git.query(inner, "status", "-s")
        ):
            raise UserError(
                f"{inner.folder} is a repository with work that exists nowhere"
                " else; commit and push that, then resume"
            )
