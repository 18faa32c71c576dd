"""Begin a run after its first steps, without skipping a gate, or stop it after one."""

from collections.abc import Sequence

from squadron_gen.common.errors import UserError, suggest
from squadron_gen.compiler import model


def steps_before(pipeline: model.Pipeline, step_id: str) -> list[str]:
    """The steps that `--from` passes over. A gate is never one of them."""
    steps = pipeline.steps
    ids = [step.id for step in pipeline.main_steps]
    if step_id not in ids:
        raise UserError(
            f'no top-level step is called "{step_id}"; {suggest(step_id, ids)}'
        )
    passed, before = [], steps[: ids.index(step_id)]
    for step in before:
        tests_a_step = any(
            ref.source == "step" and role == "condition" for ref, role in step.readings
        )
        if isinstance(step.action, model.GateNode) and not tests_a_step:
            continue
        if _may_hold_gate(step):
            raise _could_skip(step_id, step)
        passed.append(step.id)
        if isinstance(step.action, model.Loop) and step.action.source:
            passed.append(step.action.source.name(step.id))
        if _may_pause(step):
            # Its work is passed over, but a person is still asked.
            passed.append(f"{step.id}!checkpoint")
    # Nor may a later gate's condition rest on a result that this run will not have.
    skipped = tuple(step for step in before if step.id in passed)
    unknown = {step.number for step in model.walk(skipped)}
    for step in model.walk(steps[len(before) :]):
        roles = {role for ref, role in step.readings if ref.target in unknown}
        steers = "condition" in roles or not isinstance(step.action, model.GateNode)
        if roles and steers and _may_hold_gate(step):
            raise _could_skip(step_id, step)
        if roles:
            around = (each for each in model.walk(steps) if step in model.walk((each,)))
            unknown |= {each.number for each in (*around, *model.walk((step,)))}
    return passed


def _could_skip(start: str, step: model.StepNode) -> UserError:
    return UserError(
        f'starting at "{start}" could skip a gate at "{step.id}"; use'
        f" `squadron runs fork RUN --from {start}`, which asks again"
    )


def _may_pause(step: model.StepNode) -> bool:
    for each in model.walk((step,)):
        child = model.child_of(each)
        if model.has_checkpoint(each) or (child and any(map(_may_pause, child.steps))):
            return True
    return False


def _may_hold_gate(step: model.StepNode) -> bool:
    for each in model.walk((step,)):
        child = model.child_of(each)
        unknown = isinstance(each.action, model.Call) and not child
        if unknown or isinstance(each.action, model.GateNode):
            return True
        if child and any(map(_may_hold_gate, child.steps)):
            return True
    return False


def check_until(pipeline: model.Pipeline, step_id: str, passed: Sequence[str]) -> None:
    """Raises UserError unless a run could stop after this step."""
    ids = [step.id for step in model.walk(pipeline.main_steps)]
    if step_id not in ids:
        raise UserError(
            f'--until: no step of {pipeline.path.name} is called "{step_id}";'
            f" {suggest(step_id, ids)}"
        )
    before = tuple(step for step in pipeline.steps if step.id in passed)
    if any(step.id == step_id for step in model.walk(before)):
        raise UserError(f'--until: "{step_id}" comes before the step of --from')
