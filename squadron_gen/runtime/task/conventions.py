"""Find the repository's conventions for the agent of a step."""

from dataclasses import replace
from pathlib import Path

from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.conventions import conventions_at_start
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.task.context import TaskContext


def conventions_for(context: TaskContext, cwd: str | None) -> list[tuple[str, str]]:
    """A worktree has those of the run's own checkout, since it may hold the run's edits."""
    folder, start = context.folder(cwd).resolve(), context.start
    env = git.without_locations(context.variables)
    workspace = Workspace(folder, env, warn=context.warn, start=start)
    if start and start.outer:
        original = folder
        for checkout, worktree in reversed(context.step_env.moves):
            if original.is_relative_to(worktree):
                original = Path(checkout) / original.relative_to(worktree)
        if original != folder and original.is_relative_to(start.outer.root):
            folder, top = original, Path(start.outer.root)
            workspace = replace(workspace, folder=top, start=start.outer)
    return conventions_at_start(workspace, folder, context.notes.started)
