"""What can be told of a gate, and of the steps around it, without a run."""

from squadron_gen.analysis.unparsing import unparse
from squadron_gen.compiler import model
from squadron_gen.compiler.membership import searches_a_value
from squadron_gen.compiler.model import StepNode
from squadron_gen.compiler.stops import heeded_gates, steps_read


def on_reject(step: StepNode) -> str | None:
    """`stop`, `continue` or `fail`; or None for a step that is no gate."""
    if not isinstance(step.action, model.GateNode):
        return None
    return unparse(step.action.options.get("on_reject")) or "stop"


def gates_of_goals(step: StepNode) -> set[int]:
    """The steps that its `until` and `accept_if` read. A no there starts another round."""
    rounds = model.rounds_of(step)
    goals = (rounds.until, rounds.accept_if) if rounds else ()
    tests = (goal.condition for goal in goals if isinstance(goal, model.RoundTest))
    return {ref.target for ref in steps_read(tests)}


def last_readers(pipeline: model.Pipeline) -> dict[int, int]:
    """For each gate that a condition reads, the last step that may heed a no at it."""
    steps = list(model.walk(pipeline.steps))
    gates = {step.number for step in steps if on_reject(step)}
    found: dict[int, int] = {}
    for step in steps:
        for gate in (heeded_gates(step) | gates_of_goals(step)) & gates:
            *_, last = model.walk((step,))
            found[gate] = max(found.get(gate, 0), last.number)
    return found


def can_fail(step: StepNode) -> bool:
    """Other than by a no, which no `onError` covers. A plain gate cannot."""
    needs_value = any(
        ref.filters
        or (ref.need >= model.Need.FIELD and ref.path)
        or ref.need is model.Need.VALUE
        for ref, _ in step.readings
    )
    arms = step.action.arms if isinstance(step.action, model.Branch) else ()
    tests = [step.when, *(test for test, _ in arms)]
    if needs_value or step.restart or any(map(searches_a_value, tests)):
        return True
    match step.action:
        case model.GateNode():
            return False
        case model.Call(target=model.Pipeline(steps=steps, params=params)):
            return bool(step.timeout or params) or any(map(can_fail, steps))
        case model.End(fails=fails):
            return fails
        case _ if model.is_isolated(step):
            return True
        case model.Parallel() | model.Branch():
            inside = (inner for body in model.bodies(step) for inner in body)
            return bool(step.timeout) or any(map(can_fail, inside))
    return True
