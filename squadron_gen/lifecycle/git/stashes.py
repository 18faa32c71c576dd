"""Notice that a worktree has popped a stash which was there before it.

Git has one list of stashes for all the worktrees of a repository. So where there is
nothing to stash, `git stash; git stash pop` takes someone else's.
"""

import json
from pathlib import Path

from squadron_gen.common.files import write_file
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git import staging
from squadron_gen.lifecycle.workspace import Workspace

_NOTE = "squadron-stashes"


def note(worktree: Workspace) -> None:
    """Remember those that there are as the worktree is made."""
    if stashes := _listed(worktree):
        _write(git.git_path(worktree, _NOTE), stashes, [])


def put_back(worktree: Workspace, start: str) -> list[str]:
    """The titles of those whose changes are in the worktree's work since `start`.

    Each is in the list again afterwards.
    """
    if not (file := git.git_path(worktree, _NOTE)).exists():
        return []
    noted, present = json.loads(file.read_bytes()), _listed(worktree)
    titles: dict[str, str] = noted["titles"]
    suspects = [id for id in titles if id not in present or id in noted["taken"]]
    if not suspects:
        return []
    files = staging.tree_to_compare(worktree)
    # A person may have popped or dropped it meanwhile, in their own checkout.
    taken = [id for id in suspects if _is_applied(worktree, id, start, files)]
    _write(file, titles, taken)
    for id in reversed(taken):
        if id not in present:
            git.uninterrupted(worktree, "stash", "store", f"--message={titles[id]}", id)
    return [titles[id] for id in taken]


def _listed(workspace: Workspace) -> dict[str, str]:
    rows = git.git(workspace, "stash", "list", "--format=%H %gs").split("\n")
    return dict(row.partition(" ")[::2] for row in rows if row)


def _write(file: Path, titles: dict[str, str], taken: list[str]) -> None:
    write_file(file, json.dumps({"titles": titles, "taken": taken}))


def _is_applied(worktree: Workspace, stash: str, start: str, files: str) -> bool:
    """Whether, in some file, the work has all that the stash did to it."""
    if not git.resolve(worktree, stash):
        return False
    sides = [(f"{stash}^", stash)]
    if untracked := git.resolve(worktree, f"{stash}^3"):
        sides.append((git.empty_tree(worktree), untracked))
    changed = set(git.changed_paths(worktree, start, files))
    for old, new in sides:
        for path in changed.intersection(git.changed_paths(worktree, old, new)):
            stashed = _changed_lines(worktree, old, new, path)
            added = {line for line in stashed if line.startswith("+")}
            if (added or stashed) <= _changed_lines(worktree, start, files, path):
                return True
    return False


def _changed_lines(workspace: Workspace, old: str, new: str, path: str) -> set[str]:
    options = ("--patch", "--text", "--unified=0", old, new, "--", f":(literal){path}")
    _, _, hunks = git.git(workspace, "diff-tree", *options).partition("\n@@")
    return {line for line in hunks.split("\n") if line.startswith(("+", "-"))}
