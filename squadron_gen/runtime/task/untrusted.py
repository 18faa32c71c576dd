"""What a run does otherwise if its pipeline lets an outsider's text in.

The compiler refuses the steps that such text could misuse. These are the cases that it
allows because of what is done here.
"""

import os
from pathlib import Path

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.errors import UserError
from squadron_gen.common.settings import PROJECT_FILE
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git.merging import short_list
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.task.context import Action, TaskContext
from squadron_gen.runtime.task.project.git import CloseWorktree, LeaveOnBranch, SetAside

# The files that can say where a model's key is sent, in any folder.
_PROVIDER_SETTINGS = (
    *(".env", PROJECT_FILE, ".claude/settings*.json", ".codex/**"),
    *("opencode.json*", ".opencode/**", ".openclaw/**"),
)


def guard_untrusted(context: TaskContext, action: Action) -> None:
    """Call before the action is performed."""
    is_unmerged_work = isinstance(action, CloseWorktree | LeaveOnBranch | SetAside)
    if is_unmerged_work or action.kind is ActionKind.PULL_REQUEST:
        # These commit edits that nobody has approved, and a hook may run those.
        here = Workspace(Path(), context.variables)
        context.variables = dict(git.without_hooks(here).env)
    if action.kind.has(Trait.CALLS_MODEL):
        _check_provider_settings(context)


def _check_provider_settings(context: TaskContext) -> None:
    """No agent may write these files, but the checkout of a pull request can."""
    if not (start := context.start):
        return
    workspace = Workspace(Path(start.root), git.without_locations(os.environ))
    while start.outer:
        start = start.outer
    patterns = [f":(top,glob,icase)**/{each}" for each in _PROVIDER_SETTINGS]

    def differing_from(tree: str) -> set[str]:
        options = ("--name-only", "--no-renames", "--no-relative", "--diff-filter=d")
        listed = git.query(workspace, "diff", "-z", *options, tree, "--", *patterns)
        return set(filter(None, (listed or "").split("\0")))

    # A snapshot has the user's own edits, and a commit has the key files that it lacks.
    changed = differing_from(start.tree) & differing_from(start.commit or start.tree)
    if changed:
        raise UserError(
            f"{short_list(sorted(changed))} changed during this run, which takes in an"
            " outsider's text. Such a file can say where the model's key is sent, so no"
            " model is called. Put it back as it was, and resume"
        )
