"""Tell what a gate's answer means for a step, in one version of a pipeline."""

from squadron_gen.analysis.diff.facts import Facts, StepFacts
from squadron_gen.analysis.gates import can_fail, on_reject
from squadron_gen.analysis.policy.states import ConditionReader, StepEnding
from squadron_gen.analysis.unparsing import unparse_condition
from squadron_gen.compiler.model import (
    Branch,
    Condition,
    Loop,
    Operation,
    Parallel,
    ReadAsLiteral,
    Ref,
    Text,
)
from squadron_gen.compiler.stops import steps_read


def failure_stops_run(current: StepFacts, facts: Facts) -> bool:
    top, *inner = [facts.steps[key] for key in current.around] + [current]
    policies = [
        top.step.on_error or facts.fields.get("onError"),
        *(each.step.on_error for each in inner),
    ]
    carries_on = any(map(outlasts_failure, [top, *inner][:-1]))
    return not carries_on and set(policies) <= {None, "fail"}


def outlasts_failure(container: StepFacts) -> bool:
    """Whether it may complete though one of its branches or items has failed."""
    action = container.step.action
    flags_items = isinstance(action, Loop) and action.goes_past_failures
    return flags_items or container.fields.get("failFast") == "false"


class Answers:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self._conditions = ConditionReader(facts.pipeline, {})
        self._keys = {each.step.id: key for key, each in facts.steps.items()}

    def may_run_after_no(self, current: StepFacts, gate: str) -> bool:
        number = self.facts.steps[gate].step.number
        return gate not in current.stopped_by and all(
            self._conditions.may_be(test, True, number, StepEnding.REJECTED)
            for test in current.tests
        )

    def goes_without_saying(self, test: Condition, current: StepFacts) -> bool:
        """Whether the test holds whenever the step runs, as a gate's yes does.

        The test may be of another version of the pipeline.
        """
        stated = set(map(unparse_condition, current.tests))
        waiting, seen = [test], set[str]()
        for each in waiting:
            if (text := unparse_condition(each)) in stated or text in seen:
                continue
            seen.add(text)
            if not (gate := self._gate_that_assures(each, current)):
                return False
            # A gate that is skipped stops nothing.
            waiting += gate.tests
        return True

    def _gate_that_assures(
        self, test: Condition, current: StepFacts
    ) -> StepFacts | None:
        names = {ref.name for ref in steps_read([test])}
        key = self._keys.get(names.pop(), "") if len(names) == 1 else ""
        if key not in current.stopped_by:
            return None
        gate = self.facts.steps[key]
        if not (on_reject(gate.step) and self._is_answered(gate, current)):
            return None
        number = gate.step.number
        test = _renumbered(test, number)
        is_open = self._conditions.may_be(test, False, number, StepEnding.COMPLETED)
        return None if is_open else gate

    def _is_answered(self, gate: StepFacts, current: StepFacts) -> bool:
        """Whether a run that passes the gate's tests has its answer by that step."""
        own = [self.facts.steps[k].step for k in gate.around if k not in current.around]
        if not all(isinstance(step.action, Parallel | Branch) for step in own):
            return False
        is_in_round = any("max" in self.facts.steps[k].fields for k in gate.around)
        is_strict = failure_stops_run(gate, self.facts) and not is_in_round
        return is_strict or not can_fail(own[0] if own else gate.step)


def _renumbered(test: Condition, number: int) -> Condition:
    """A test of one step, with the number that the step has in this version."""
    match test:
        case Ref("step"):
            return test._replace(target=number)
        case Operation(operator, operands):
            return Operation(operator, tuple(_renumbered(o, number) for o in operands))
        case ReadAsLiteral(Text((Ref("step") as ref,))):
            return ReadAsLiteral(Text((ref._replace(target=number),)))
    return test
