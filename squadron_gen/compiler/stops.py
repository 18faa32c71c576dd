"""Which gates stop the steps after them, and which steps still run after a no."""

from collections.abc import Iterable, Iterator

from squadron_gen.compiler.model import (
    Branch,
    Call,
    Condition,
    Const,
    Finally,
    GateNode,
    Loop,
    Pipeline,
    Ref,
    StepNode,
    bodies,
    references_in,
)


def heeded_gates(step: StepNode) -> set[int]:
    """The numbers of the steps that its `when`, `restart` or arms' conditions read.

    It runs after a no at any of these that is a gate, and so do the steps inside it.
    """
    tests = [step.when, step.restart.when if step.restart else None]
    if isinstance(step.action, Branch):
        tests += (test for test, _ in step.action.arms)
    return {ref.target for ref in steps_read(tests)}


def steps_read(conditions: Iterable[Condition | None]) -> Iterator[Ref]:
    for condition in filter(None, conditions):
        yield from (ref for ref in references_in(condition) if ref.source == "step")


def stopping_gates(step: StepNode) -> list[StepNode]:
    """The gates in or at this step at which a no stops the steps after it.

    A call stands for the gates of its sub-pipeline, which no condition here can read.
    """
    match step.action:
        case GateNode(options=options):
            stops = options.get("on_reject", Const("stop")) == Const("stop")
            return [step] * (stops and options.get("auto_approve") != Const(True))
        case Call(target=Pipeline(steps=steps)):
            return [step] * any(map(stopping_gates, steps))
        case Call():
            return [step]
        case Loop() | Finally():
            return []
    inside = (inner for body in bodies(step) for inner in body)
    return [gate for inner in inside for gate in stopping_gates(inner)]
