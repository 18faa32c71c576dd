"""Bring back, on another worker, a worktree that a deployed run had open."""

from pathlib import Path

from squadron_gen.common.files import write_file
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git import worktree_setup, worktrees
from squadron_gen.lifecycle.git.worktrees import Worktree
from squadron_gen.lifecycle.workspace import Workspace


def _marker(worktree: Path) -> Path:
    """It is there from when the files are back until the worktree has been set up."""
    return worktree.parent / ".restored"


def add(clone: Workspace, folder: Path, commit: str, made_for: str) -> Workspace:
    """A worktree at that commit, with no files yet. `made_for` is its own branch."""
    worktrees.remove(clone, folder, "--force", "--force")
    options = ("--detach", "--no-checkout", "--", str(folder), commit)
    git.git(clone, "worktree", "add", *options)
    inside = clone.at(folder)
    write_file(git.git_path(inside, git.WORKTREE_MARKER), made_for)
    write_file(_marker(folder), "")
    return inside


def is_restored(tree: Worktree) -> bool:
    return _marker(tree.path).exists()


def prepare(workspace: Workspace, tree: Worktree) -> None:
    """Once the clone has been set up, since hooks and submodules come from there."""
    with git.locked(workspace):
        worktree_setup.prepare(workspace.at(tree.path), git.at_root(workspace))
    worktrees.make_folder(tree, workspace.folder)


def mark_ready(tree: Worktree) -> None:
    _marker(tree.path).unlink()
