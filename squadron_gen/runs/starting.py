"""Begin a run after its first steps, without skipping a gate."""

from squadron_gen.compiler import model
from squadron_gen.errors import UserError, suggest


def steps_before(pipeline: model.Pipeline, step_id: str) -> list[str]:
    """The steps that `--from` passes over. A gate is never one of them."""
    steps = pipeline.steps
    ids = [step.id for step in steps]
    if step_id not in ids:
        raise UserError(
            f'no top-level step is called "{step_id}"; {suggest(step_id, ids)}'
        )
    passed = []
    for step in steps[: ids.index(step_id)]:
        tests_a_step = any(
            ref.source == "step" and role == "condition" for ref, role in step.readings
        )
        if isinstance(step.action, model.Gate) and not tests_a_step:
            continue
        if _may_hold_gate(step):
            raise UserError(
                f'starting at "{step_id}" could skip a gate at "{step.id}"; use'
                f" `squadron runs fork RUN --from {step_id}`, which asks again"
            )
        passed.append(step.id)
        if isinstance(step.action, model.Loop) and step.action.source:
            passed.append(step.action.source.name(step.id))
        if _may_pause(step):
            # Its work is passed over, but a person is still asked.
            passed.append(f"{step.id}!checkpoint")
    return passed


def _may_pause(step: model.Step) -> bool:
    for each in model.walk((step,)):
        action, child = each.action, model.child_of(each)
        rounds = action.rounds if isinstance(action, model.Repeat) else each.rounds
        if (
            (isinstance(action, model.Chores) and action.checkpoint)
            or (rounds and rounds.on_exhaust == "checkpoint")
            or (child and any(map(_may_pause, child.steps)))
        ):
            return True
    return False


def _may_hold_gate(step: model.Step) -> bool:
    for each in model.walk((step,)):
        child = model.child_of(each)
        unknown = isinstance(each.action, model.Call) and not child
        if unknown or isinstance(each.action, model.Gate):
            return True
        if child and any(map(_may_hold_gate, child.steps)):
            return True
    return False
