"""Gather what a step that talks to the forge has to be told of its run."""

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.values import text_at
from squadron_gen.runtime.session.checkout import last_state
from squadron_gen.runtime.session.forge_records import trigger_of
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.task.context import Action
from squadron_gen.runtime.values.forge import ForgeNotes


def forge_notes(scope: Scope, action: Action) -> ForgeNotes:
    session = scope.session
    verdicts = (
        (
            text_at(each, "step"),
            text_at(each, "kind"),
            text_at(each, "verdict") + (" (outdated)" if each["outdated"] else ""),
        )
        for each in scope.checks.verdicts()
    )
    return ForgeNotes(
        run_url=session.mode.host.url(),
        trigger=trigger_of(session.journal),
        branch=_branch_left(scope, action),
        verdicts=tuple(verdicts),
    )


def _branch_left(scope: Scope, action: Action) -> str | None:
    """A worktree is the run's own, so nobody else can have switched it."""
    if action.kind is not ActionKind.PULL_REQUEST or scope.step_env.moves:
        return None
    state = last_state(scope.session.journal)
    return state.branches.get(action.cwd or scope.step_env.cwd) if state else None
