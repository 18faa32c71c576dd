"""Put the result of a step to the project's post-action checks."""

from dataclasses import asdict, replace
from datetime import UTC, datetime

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import plain
from squadron_gen.hooks.contract import ActionResult, EventType, PostActionContext
from squadron_gen.hooks.plugins import Binding, run_binding
from squadron_gen.runtime.task.context import Action, TaskContext
from squadron_gen.runtime.task.project.dispatch import Phase
from squadron_gen.runtime.values.result import COMPLETED, Result

# Squadron's names for the steps of its phases, and for the documents that they leave.
_STEP_TYPES = {5: "tasks", 6: "implement", 7: "implement"}
_ARTIFACTS = {4: "design", 5: "tasks"}


def objection(
    bindings: list[Binding], action: Action, task_context: TaskContext, result: Result
) -> ActionResult | None:
    """The first check that fails, if one does."""
    for binding in bindings:
        context = _context(action, task_context, result)
        try:
            outcome = run_binding(binding, context)
        except UserError as error:
            outcome = ActionResult(False, binding.action.name, {}, str(error))
        if not outcome.success:
            return replace(outcome, error=task_context.mask(outcome.error))
    return None


def _context(
    action: Action, task_context: TaskContext, result: Result
) -> PostActionContext:
    phase = action.phase if isinstance(action, Phase) else None
    kind = action.kind if phase is None else ActionKind.DISPATCH
    output, review, notes = plain(result.output), result.review, task_context.notes
    shown = action.preview({}).get(action.kind)
    settings = shown if isinstance(shown, dict) else {}
    observed = ActionResult(
        success=result.status == COMPLETED,
        action_type=kind.value,
        outputs=output if isinstance(output, dict) else plain({"response": output}),
        error=result.error or None,
        verdict=result.verdict,
        findings=list(map(asdict, review.findings)) if review else [],
        score=review.score if review else None,
        criteria=review.criteria if review else None,
    )
    return PostActionContext(
        event=EventType.POST_ACTION,
        cwd=str(task_context.step_env.folder(getattr(action, "cwd", None))),
        params={**notes.undeclared, **settings.get("inputs", {}), **settings},
        action_type=kind.value,
        result=observed,
        run_id=notes.run_id,
        run_started_at=datetime.fromtimestamp(notes.started, UTC),
        step_name=notes.step,
        step_type=kind if phase is None else _STEP_TYPES.get(phase, "design"),
        iteration=notes.iteration,
        expected_artifact_kind=_ARTIFACTS.get(phase or 0),
    )
