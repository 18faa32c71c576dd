"""Find the clones, worktrees and reports that runs have left in the state folder."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from squadron_gen.common.errors import UserError
from squadron_gen.common.exposure import WRITTEN_FILES
from squadron_gen.common.folders import state_dir
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.documents.layout import file_part
from squadron_gen.lifecycle.git import worktrees
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runs.gc.leftovers import ANOTHER_SERVERS, Leftover, RunCheck, is_id
from squadron_gen.runs.summaries import RunFolders
from squadron_gen.runtime.hosting.worker.clones import FLOW_FILE

_FORKS = "a fork worked in it; `git worktree remove` removes it"
# A folder is moved here first. Half of a clone would look like one with changes.
_TRASH = "trash"
_REPORTS = ("reports", WRITTEN_FILES)


def clones(runs: RunCheck) -> Iterator[Leftover]:
    for folder in _by_run(worktrees.CLONES):
        run, note = folder.name, folder / ".git" / FLOW_FILE
        last_used = max(e.lstat().st_mtime for e in (folder, *folder.glob(".git/*")))
        if runs.stays(run) or not runs.is_old(run, last_used):
            continue
        is_ours = runs.is_ours(run, note.read_text() if note.is_file() else "")
        why_kept = _work_in_clone(folder) if is_ours else ANOTHER_SERVERS
        remove = partial(_remove_clone, folder)
        yield Leftover("clone", str(folder), run, remove, why_kept)


def reports(runs: RunCheck) -> Iterator[Leftover]:
    """With the lists of files that steps wrote, which nobody needs to hear of apart."""
    for folder in (each for name in _REPORTS for each in _by_run(name)):
        if folder.name in runs.going:
            remove = partial(shutil.rmtree, folder)
            yield Leftover("report folder", str(folder), folder.name, remove)


def reports_of(run: str) -> list[Path]:
    folders = (
        state_dir() / name / each for name in _REPORTS for each in {run, file_part(run)}
    )
    return [folder for folder in folders if folder.is_dir()]


def left_worktrees(by_run: Iterable[tuple[str, RunFolders]]) -> Iterator[Leftover]:
    """Those of local runs. A deployed run's go with its clone."""
    for run, folders in by_run:
        if folders.fork and os.path.isdir(folders.fork):
            yield Leftover("worktree", folders.fork, run, why_kept=_FORKS)
        for folder in filter(_is_left_worktree, map(Path, folders.worktrees)):
            remove = partial(_remove_worktree, folder)
            why_kept = _work_in_worktree(folder)
            yield Leftover("worktree", str(folder), run, remove, why_kept)


def move_to_trash(folder: Path) -> None:
    (trash := state_dir() / _TRASH).mkdir(exist_ok=True)
    folder.rename(trash / uuid.uuid4().hex)


def empty_trash() -> None:
    if (trash := state_dir() / _TRASH).exists():
        shutil.rmtree(trash)


def _by_run(name: str) -> list[Path]:
    found = sorted((state_dir() / name).glob("*"))
    return [f for f in found if is_id(f.name) and f.is_dir() and not f.is_symlink()]


def _is_left_worktree(folder: Path) -> bool:
    home = state_dir().resolve() / worktrees.WORKTREES
    return folder.parent.parent == home and folder.is_dir()


def _at(folder: Path) -> Workspace:
    # Or git would answer for a repository around a damaged one.
    alone = {"GIT_CEILING_DIRECTORIES": str(folder.parent)}
    return Workspace(folder, git.without_locations(os.environ) | alone)


def _work_in_clone(folder: Path) -> str | None:
    """In words, what would be lost with it."""
    try:
        clone = _at(folder)
        for checkout in filter(Path.is_dir, [folder, *worktrees.listed(clone)]):
            _require_clean(checkout)
        if git.git(clone, "rev-list", "-1", "--all", "--not", "--remotes"):
            return "it has commits or stashes that were never pushed"
    except UserError as error:
        return str(error)
    return None


def _work_in_worktree(folder: Path) -> str | None:
    try:
        _require_clean(folder)
        inside = _at(folder)
        others = (f"--exclude={git.branch(inside)}", "--branches", "--remotes")
        if git.git(inside, "rev-list", "-1", "HEAD", "--not", *others):
            return "it has commits that were never merged or pushed"
    except UserError as error:
        return str(error)
    return None


def _require_clean(folder: Path) -> None:
    inside = _at(folder)
    options = ("--porcelain", "--untracked-files=normal", "--ignore-submodules=none")
    if git.git(inside, "status", *options):
        raise UserError(f"there are uncommitted changes in {folder}")
    worktrees.require_nothing_nested(inside)


def _remove_clone(folder: Path) -> None:
    if work := _work_in_clone(folder):
        raise UserError(work)
    for each in filter(_is_left_worktree, worktrees.listed(_at(folder))):
        worktrees.remove(_at(folder), each, "--force")
    move_to_trash(folder)


def _remove_worktree(folder: Path) -> None:
    if work := _work_in_worktree(folder):
        raise UserError(work)
    repository = _at(git.git_path(_at(folder), "objects").parent)
    with git.locked(repository):
        worktrees.remove(repository, folder, "--force")
