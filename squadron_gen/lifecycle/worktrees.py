"""Make, merge and remove the git worktree of a branch of a run. Each is safe to repeat."""

import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path

from squadron_gen.errors import UserError
from squadron_gen.files import write_file
from squadron_gen.folders import state_dir
from squadron_gen.lifecycle import commits, git, layout, merging
from squadron_gen.lifecycle.workspace import Workspace


@dataclass(frozen=True)
class Base:
    """The checkout that worktrees start from and merge into."""

    root: str
    branch: str
    commit: str


@dataclass(frozen=True)
class Worktree:
    base: Base
    folder: str
    branch: str


def find_base(workspace: Workspace) -> tuple[Base, list[str]]:
    """Also the untracked files, which no worktree will have."""
    commits.require_repository(workspace)
    with git.locked(workspace):
        merging.require_clean(workspace, "`isolate: worktree`", untracked=False)
        branch, commit = git.branch(workspace), git.head(workspace)
        if not (branch and commit):
            raise UserError("`isolate: worktree` needs a branch that has a commit")
        base = Base(str(git.root(workspace)), branch, commit)
        return base, git.uncommitted(workspace)


def add(workspace: Workspace, base: Base, run_id: str, address: str) -> Worktree:
    digest = hashlib.sha256(f"{run_id} {address} {base}".encode()).hexdigest()[:10]
    words = layout.slug(address.rpartition("/")[0])
    # Named as the checkout is, since the folder's name is the project's.
    folder = state_dir().resolve() / "worktrees" / digest / Path(base.root).name
    tree = Worktree(base, str(folder), f"squadron/{words}-{digest}")
    inside = workspace.at(folder)
    with git.locked(workspace):
        if not ((folder / ".git").exists() and git.worktree_branch(inside)):
            # No step has run in a worktree that has no marker yet.
            _remove(workspace, tree, "--force", "--force")
            if not git.tip(workspace, tree.branch):
                git.surely(workspace, "branch", "--", tree.branch, base.commit)
            git.surely(workspace, "worktree", "add", "--", tree.folder, tree.branch)
            write_file(git.own_file(inside, git.WORKTREE_MARKER), tree.branch)
    # Git keeps no empty folder, and the steps may run in one.
    (folder / workspace.folder.resolve().relative_to(base.root)).mkdir(
        parents=True, exist_ok=True
    )
    return tree


def merge(workspace: Workspace, tree: Worktree, label: str) -> list[str]:
    """Merge its work and remove it. With conflicts, both sides stay; it lists them."""
    with git.locked(workspace):
        _commit_leftovers(workspace, tree, f"chore: {label}")
        if tip := git.tip(workspace, tree.branch):
            if (current := git.branch(workspace)) != tree.base.branch:
                raise UserError(
                    f'"{tree.branch}" merges into "{tree.base.branch}", and'
                    f" {tree.base.root} is now on {git.described(current)}; switch back"
                )
            if conflicts := merging.merge(workspace, tip, f"merge: {label}"):
                return conflicts
        close(workspace, tree, label)
    return []


def close(
    workspace: Workspace, tree: Worktree, label: str, *, discard: bool = False
) -> bool:
    """Remove the worktree. True if its branch stays, because it has unmerged work."""
    with git.locked(workspace):
        _commit_leftovers(workspace, tree, f"chore: {label} (not merged)")
        # Git asks for force where there are submodules. All else has been committed.
        _remove(workspace, tree, "--force")
        tip = git.tip(workspace, tree.branch)
        if tip and (discard or git.holds(workspace, "HEAD", tip)):
            git.surely(workspace, "branch", "-D", "--", tree.branch)
            return False
    return bool(tip)


def strayed_to(workspace: Workspace, tree: Worktree) -> str | None:
    """The branch that its steps left it on, if that is not its own."""
    inside = workspace.at(Path(tree.folder))
    current = git.branch(inside) if inside.exists(".git") else tree.branch
    return None if current == tree.branch else current


def _commit_leftovers(workspace: Workspace, tree: Worktree, message: str) -> None:
    inside = workspace.at(Path(tree.folder))
    if not inside.exists(".git"):
        return
    merging.require_rest(inside)
    if not git.branch(inside):
        # Commits on no branch would go with the worktree.
        raise UserError(
            f'the worktree {tree.folder} is on no branch; bring its work to "{tree.branch}"'
        )
    commits.commit_all(inside, message)
    _require_nothing_nested(inside)


def _remove(workspace: Workspace, tree: Worktree, *force: str) -> None:
    listing = git.git(workspace, "worktree", "list", "--porcelain").splitlines()
    if f"worktree {tree.folder}" in listing:
        git.surely(workspace, "worktree", "remove", *force, "--", tree.folder)
    shutil.rmtree(Path(tree.folder).parent, ignore_errors=True)


def _require_nothing_nested(inside: Workspace) -> None:
    """A submodule or inner repository goes with the worktree, its own commits too."""
    for entry in git.git(inside, "ls-files", "--stage", "-z").split("\0"):
        path = entry.partition("\t")[2]
        if entry.startswith("160000 ") and inside.exists(f"{path}/.git"):
            inner = inside.at(inside.folder / path)
            unpushed = ("-1", "HEAD", "--branches", "--not", "--remotes")
            if git.ask(inner, "rev-list", *unpushed) or git.ask(inner, "status", "-s"):
                raise UserError(
                    f"{inner.folder} is a repository with work that exists nowhere"
                    " else; push that, then resume"
                )
