"""Commit a phase's or a round's work."""

from dataclasses import dataclass, replace

from squadron_gen.errors import UserError
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.changes import work_between
from squadron_gen.lifecycle.markdown import one_line
from squadron_gen.lifecycle.merging import some
from squadron_gen.lifecycle.workspace import Workspace


@dataclass(frozen=True)
class Commit:
    committed: bool
    message: str
    sha: str | None = None
    warnings: tuple[str, ...] = ()


def dirty_tree_warning(workspace: Workspace) -> str | None:
    """What to say before a pipeline that commits. An error outside a repository."""
    require_repository(workspace)
    # It only reads, and taking the lock would have a dry run write a file.
    if not (paths := git.uncommitted(workspace)):
        return None
    return (
        "this pipeline commits everything in the working tree, which already has "
        f"uncommitted changes: {some(paths)}"
    )


def commit_all(workspace: Workspace, message: str) -> Commit:
    """Commit the whole working tree, unless nothing changed. Hooks run as usual."""
    require_repository(workspace)
    with git.locked(workspace):
        if git.git(workspace, "ls-files", "--unmerged", "--", ":/"):
            raise UserError(
                "the repository has unresolved conflicts; resolve them first"
            )
        git.stage(workspace, ":/")
        if git.ask(workspace, "diff", "--cached", "--quiet") is not None:
            return Commit(False, message)
        _commit(workspace, message)
        return Commit(True, message, git.head(workspace))


def commit_file(workspace: Workspace, path: str, message: str) -> None:
    """Commit one file, if it changed and git can track it. All else stays as it is."""
    spec = f":(literal){path}"
    with git.locked(workspace):
        if git.ask(workspace, "status", "--porcelain", "-uall", "--", spec):
            git.surely(workspace, "add", "--", spec)
            _commit(workspace, message, spec)


def _commit(workspace: Workspace, message: str, *specs: str) -> None:
    hooks = git.own_file(workspace, "hooks")
    # A hook may take long, and must not outlive the run. Without one, leave no stale lock.
    run = (
        git.git
        if any(hooks.glob("*commit")) or any(hooks.glob("*commit-msg"))
        else git.surely
    )
    run(
        workspace,
        "commit",
        "--cleanup=whitespace",
        "--file=-",
        "--",
        *specs,
        stdin=git.with_trailer(workspace, message),
    )


def phase_message(
    phase: int, slice: str, iteration: int = 0, message: str | None = None
) -> str:
    """For the commit that ends a phase step. `iteration` is 0 outside a loop."""
    subject = message or one_line(f"chore: phase-{phase} slice {slice}")
    return subject + (f" (iteration {iteration})" if iteration else "")


def round_message(loop: str, iteration: int) -> str:
    return one_line(f"chore: loop-{loop} (iteration {iteration})")


def commit_round(workspace: Workspace, loop: str, iteration: int) -> Commit:
    """The commit that `commit_each_iteration` makes. Warns of a round with no work."""
    message = round_message(loop, iteration)
    with git.locked(workspace):
        before = git.mark(workspace)
        commit = commit_all(workspace, message)
        if before and commit.sha and work_between(workspace, before, commit.sha).paths:
            return commit
    warning = f'iteration {iteration} of "{loop}" left no changes of its own to commit'
    return replace(commit, warnings=(warning,))


def require_repository(workspace: Workspace) -> None:
    if not git.is_repository(workspace):
        cause = workspace.run(["git", "rev-parse", "--git-dir"]).stderr.strip()
        raise UserError(
            f"committing needs a git repository, and {workspace.folder} is not in a "
            f"usable one ({cause}); `git init` makes one"
        )
