"""The front end for Squadron's step types."""

from collections.abc import Callable
from dataclasses import replace
from typing import assert_never

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.compiler.frontend import git_steps, repetition, squid, work_steps
from squadron_gen.compiler.frontend.context import Context, Form
from squadron_gen.compiler.frontend.verdict_gates import lower_verdict_gate
from squadron_gen.compiler.model import Action

_GATE = Form("gate", lower_verdict_gate, squadron=True)
_LOOP = Form(
    "loop", repetition.lower_loop, bodies=lambda c: [c["steps"]], squadron=True
)
_BRANCH = Form("branch", git_steps.lower_branch, squadron=True)
# The keys that tell Squadron's form from Squid's. The schema tests the same ones.
_GATE_KEYS = ("review_from", "judge_from", "policy")
_LOOP_KEYS = ("max", "until", "on_exhaust", "commit_each_iteration")


def _steps_for(kind: ActionKind) -> dict[str, Form]:
    """The step types whose main action is of this kind, by their keys."""
    match kind:
        case ActionKind.PHASE:
            phases = ("design", "tasks", "implement")
            return {
                key: Form(key, work_steps.lower_phase, squadron=True) for key in phases
            }
        case ActionKind.REVIEW:
            return _step(kind, work_steps.lower_review, may_be_empty=False)
        case ActionKind.DISPATCH:
            return _step(kind, work_steps.lower_dispatch)
        case ActionKind.SUMMARY | ActionKind.RESTORE:
            return _step(ActionKind.SUMMARY, work_steps.lower_summary)
        case ActionKind.COMPACT:
            return _step(kind, work_steps.lower_compact)
        case ActionKind.DEVLOG:
            return _step(kind, work_steps.lower_devlog)
        case ActionKind.COMMIT:
            return _step(kind, git_steps.lower_commit, may_be_empty=False)
        case ActionKind.SQUASH:
            return _step(kind, git_steps.lower_squash, may_be_empty=False)
        case ActionKind.ENTER | ActionKind.CHECK_TASKS | ActionKind.MERGE:
            return {"branch": replace(squid.FORMS["branch"], others={"op": _BRANCH})}
        case ActionKind.MOST_SEVERE | ActionKind.FINDINGS_ADDRESSED:
            others = dict.fromkeys(_GATE_KEYS, _GATE)
            return {"gate": replace(squid.FORMS["gate"], others=others)}
        case ActionKind.RUN | ActionKind.SPAWN | ActionKind.WAIT | ActionKind.PYTHON:
            return {}  # They have Squid's form.
        case (
            ActionKind.ISSUE
            | ActionKind.PULL_REQUEST
            | ActionKind.CHECKS
            | ActionKind.MERGE_PULL_REQUEST
            | ActionKind.COMMENT
        ):
            return {}  # Those of `forge_steps` have Squid's form too.
        case (
            ActionKind.RESOLVE
            | ActionKind.SOURCE
            | ActionKind.DRAW
            | ActionKind.REPORT
            | ActionKind.SET_ASIDE
            | ActionKind.WORKTREE
        ):
            return {}  # Parts of other steps.
    assert_never(kind)


def _step(
    kind: ActionKind, lower: Callable[[Context], Action], *, may_be_empty: bool = True
) -> dict[str, Form]:
    return {
        kind.value: Form(kind.value, lower, squadron=True, may_be_empty=may_be_empty)
    }


FORMS = {
    **{key: form for kind in ActionKind for key, form in _steps_for(kind).items()},
    "each": Form(
        "each", repetition.lower_each, bodies=lambda c: [c["steps"]], squadron=True
    ),
    "fan_out": Form(
        "fan_out",
        repetition.lower_fan_out,
        bodies=lambda c: [c["inner"]],
        squadron=True,
    ),
    "loop": replace(squid.FORMS["loop"], others=dict.fromkeys(_LOOP_KEYS, _LOOP)),
}
