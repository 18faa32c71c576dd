"""Which steps come to a verdict, and which references read one."""

from squadron_gen.common.action_kinds import Trait
from squadron_gen.compiler.model import (
    Ref,
    StepNode,
    child_of,
    late_target,
    subtasks_of,
    walk,
)

_PARTS_OF_A_VERDICT = {"verdict", "score", "criteria", "findings"}


def may_judge(step: StepNode) -> bool:
    """Whether it, or a step inside it, may come to a verdict."""
    for each in walk((step,)):
        child = child_of(each)
        if (
            any(task.kind.has(Trait.JUDGES) for task in subtasks_of(each.action))
            or late_target(each)
            or (child and any(map(may_judge, child.steps)))
        ):
            return True
    return False


def reads_verdict(ref: Ref) -> bool:
    """Whether it reads what a review decided, and not only that it ran."""
    is_reduced = ref.field in ("judgment", "review")
    return is_reduced or not _PARTS_OF_A_VERDICT.isdisjoint(ref.path)
