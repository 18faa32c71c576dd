"""Keep submodules in step with their repository, without asking any remote."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.workspace import Workspace

# In a worktree's copy of a submodule: a commit that the original has too.
_SHARED = "refs/remotes/squadron/shared"


def recorded(root: Workspace) -> dict[str, str]:
    """By path, the commit that the index has for each submodule."""
    rows = git.git(root, "ls-files", "--stage", "-z").split("\0")
    links = (row.partition("\t") for row in rows if row.startswith("160000 "))
    return {path: entry.split()[1] for entry, _, path in links}


def checked_out(root: Workspace) -> Iterator[tuple[str, str, Workspace]]:
    """The path, recorded commit and checkout of each submodule that has one."""
    for path, commit in recorded(root).items():
        if (root.folder / path / ".git").exists():
            yield path, commit, root.at(root.folder / path)


def edited(root: Workspace) -> list[str]:
    """Those with changes that have not been committed inside them."""
    return [
        path
        for path, _, inner in checked_out(root)
        if git.query(inner, "status", "--porcelain")
    ]


def undeclared(workspace: Workspace, paths: Iterable[str]) -> list[str]:
    """Those that are repositories, and that `.gitmodules` does not say how to fetch."""
    inner = [path for path in paths if os.path.exists(workspace.folder / path / ".git")]
    if not inner:
        return []
    root = git.at_root(workspace)
    prefix = git.git(workspace, "rev-parse", "--show-prefix").rstrip("\n")
    search = (
        "config",
        "--file=.gitmodules",
        "--fixed-value",
        "--get-regexp",
        r"\.path$",
    )
    return [path for path in inner if not git.query(root, *search, prefix + path)]


@contextmanager
def kept_in_sync(workspace: Workspace) -> Iterator[None]:
    """For a switch or a merge. Git leaves submodules behind, for a commit to take back."""
    before = recorded(root := git.at_root(workspace))
    yield
    move(root, before, recorded(root))


def move(root: Workspace, old: Mapping[str, str], new: Mapping[str, str]) -> None:
    """Check out the new commit of each submodule for which the two differ."""
    for path, commit in new.items():
        inner = root.at(root.folder / path)
        if commit == old.get(path) or not inner.exists(".git"):
            continue
        if not git.resolve(inner, commit):
            raise UserError(
                f"the submodule {path} lacks the commit {commit[:12]}; run"
                " `git submodule update`, then resume"
            )
        if commit != git.head(inner):
            with kept_in_sync(inner):
                git.uninterrupted(inner, "switch", "--detach", commit)


def copy_into(worktree: Workspace, root: Workspace) -> None:
    """Give a new worktree a clone of each submodule that `root` has checked out."""
    for path, commit in recorded(worktree).items():
        original, copy = root.at(root.folder / path), worktree.folder / path
        if not original.exists(".git") or (copy / ".git").exists():
            continue
        source = str(original.folder)
        git.uninterrupted(worktree, "clone", "--no-checkout", "--", source, str(copy))
        inner = worktree.at(copy)
        git.uninterrupted(inner, "checkout", "--force", "--detach", commit)
        git.uninterrupted(inner, "update-ref", _SHARED, commit)
        if url := git.query(original, "config", "remote.origin.url"):
            git.uninterrupted(inner, "config", "--", "remote.origin.url", url)
        copy_into(inner, original)


def keep_commits(worktree: Workspace, root: Workspace, branch: str) -> None:
    """Put what was committed in each copy on a branch of the original."""
    for path, _, inner in checked_out(worktree):
        original, shared = root.at(root.folder / path), git.resolve(inner, _SHARED)
        if not (shared and original.exists(".git")):
            continue
        keep_commits(inner, original, branch)
        if git.head(inner) != shared:
            name = git.usable_ref_name(original, "refs/heads", branch)
            options = ("--no-tags", "--no-recurse-submodules", str(inner.folder))
            git.uninterrupted(original, "fetch", *options, f"+HEAD:refs/heads/{name}")
            git.uninterrupted(inner, "update-ref", _SHARED, "HEAD")
            root.warn(
                f"the new commits of the submodule {path} are on its branch"
                f' "{name}", and have not been pushed'
            )
