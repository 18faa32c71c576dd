"""Find the edits after which a step runs with less of a person's say."""

from collections.abc import Iterator, Mapping

from squadron_gen.analysis.diff.changes import Risk
from squadron_gen.analysis.diff.facts import (
    Facts,
    StepFacts,
    asks_a_person,
    may_write,
    steps_called,
    verdict_subtasks,
)
from squadron_gen.analysis.diff.gate_sets import GateSet
from squadron_gen.analysis.diff.readers import references
from squadron_gen.analysis.diff.stops import Answers, failure_stops_run
from squadron_gen.analysis.diff.weakened_checks import weakened_review
from squadron_gen.analysis.gates import on_reject
from squadron_gen.analysis.markup import code
from squadron_gen.analysis.unparsing import unparse, unparse_condition
from squadron_gen.compiler.model import (
    Ask,
    Condition,
    Const,
    GateNode,
    Operation,
    Ref,
    StepNode,
    Transform,
    bodies,
    child_of,
    rounds_of,
)


def _unparsed(test: Condition) -> str:
    match test:
        case Operation("==", (Ref(field="approved") as approval, Const(True))):
            return unparse(approval)
    return unparse_condition(test)


def _options(step: StepNode) -> Mapping[str, object]:
    options = step.action.options if isinstance(step.action, GateNode) else {}
    return {k: v.value if isinstance(v, Const) else v for k, v in options.items()}


def _shown(gate: StepNode) -> Iterator[Ref]:
    return (ref for ref, role in gate.readings if role == "value")


def _stops_on_rejection(step: StepNode) -> bool:
    inner = map(_stops_on_rejection, steps_called(step))
    return on_reject(step) in ("stop", "fail") or any(inner)


def _is_about_a_no(test: Condition) -> bool:
    match test:
        case Operation("!" | "!=", _) | Operation("==", (_, Const(False))):
            return True
    return any(ref.field in ("skipped", "status") for ref in references(test))


def _defers(loop: StepFacts) -> bool:
    """Whether it asks a person once it has had its rounds."""
    return loop.fields.get("on_exhaust") == "checkpoint"


def added_tests(was: StepFacts, now: StepFacts) -> str:
    """The conditions that a step has gained, as one."""
    before = set(map(_unparsed, was.tests))
    return " && ".join(t for t in map(_unparsed, now.tests) if t not in before)


def _approvers(options: Mapping[str, object]) -> object:
    return options.get("required_approvers") or options.get("approvers")


def _needs_signature(options: Mapping[str, object], facts: Facts) -> bool:
    is_restricted = _approvers(options) or not options.get("allow_self_approval", True)
    return bool(is_restricted and facts.fields.get("signers"))


def widened_approvers(
    name: str, before: Mapping[str, object], after: Mapping[str, object]
) -> Iterator[Risk]:
    """`before` and `after` are the options of a gate."""
    if isinstance(named := _approvers(before), list):
        names = _approvers(after)
        if not isinstance(names, list):
            yield Risk("Approvers widened", f"anyone may approve {name}")
        elif more := [code(each) for each in names if each not in named]:
            text = f"{', '.join(more)} may now approve {name}"
            yield Risk("Approvers widened", text)
    may_self_approve = (
        each.get("allow_self_approval", True) for each in (before, after)
    )
    if list(may_self_approve) == [False, True]:
        text = f"whoever starts the run may now approve {name}"
        yield Risk("Approvers widened", text)


class GuardComparison:
    """Compares what stands between a person's answer and each step."""

    def __init__(self, old: Facts, new: Facts, pairs: dict[str, str]) -> None:
        self.old, self.new, self.pairs = old, new, pairs
        self.answers = Answers(new)
        self.successors = {before: key for key, before in pairs.items()}
        self.rekeyed = GateSet.of(*(k for k in old.steps if pairs.get(k) != k))
        # The steps whose results tell how a check went: also at second hand.
        self.telling: set[int] = set()
        self.gates = {
            s.step.number for s in old.steps.values() if asks_a_person(s.step)
        }
        steps = (each.step for each in old.steps.values())
        self.agents = {step.number for step in steps if isinstance(step.action, Ask)}
        for current in old.steps.values():
            step, tests = current.step, current.tests
            relays = isinstance(step.action, Transform) and any(
                ref.target in self.telling or ref.target in self.agents
                for ref, _ in step.readings
            )
            gives_verdict = (
                verdict_subtasks(step) or rounds_of(step) or "fanIn" in current.fields
            )
            is_guarded = any(map(self.is_guard, tests))
            if asks_a_person(step) or gives_verdict or relays or is_guarded:
                self.telling.add(step.number)

    def is_guard(self, test: Condition) -> bool:
        return any(
            ref.target in self.telling
            or ref.target in self.agents
            or ref.field in ("status", "exit_code")
            for ref in references(test)
        )

    def weakened(self) -> Iterator[Risk]:
        relied_on = {
            ref.target
            for current in self.old.steps.values()
            for test in current.tests
            for ref in references(test)
        }
        for key, was in self.old.steps.items():
            now = self.new.steps.get(self.successors.get(key, ""))
            stops_now = now and self.stops(now, self.new)
            if now and self.stops(was, self.old) and not stops_now and not _defers(now):
                what = "rejecting" if asks_a_person(was.step) else "a failure of"
                text = f"{what} {code(key)} no longer stops the run"
                yield Risk("Guard removed", text)
            still_holds = now and (
                asks_a_person(now.step) or (stops_now and _defers(was))
            )
            if asks_a_person(was.step) and not still_holds:
                whose = "the gate in " if child_of(was.step) else "the checkpoint of "
                whose = "" if isinstance(was.step.action, GateNode) else whose
                yield Risk("Gate removed", f"{whose}{code(key)} is gone")
            elif now and asks_a_person(was.step):
                yield from self.of_gate(code(key), was, now)
            yield from weakened_review(code(key), was, now, self.old, self.new)
            yield from self.of_answers(code(key), was, now)
            if not now or isinstance(now.step.action, GateNode):
                continue
            yield from self.of_step(code(self.successors[key]), was, now)
            relays = was.step.number in self.telling and was.step.number in relied_on
            if relays and was.fields.get("transform") != now.fields.get("transform"):
                text = f"{code(key)} carries an answer to later steps, and changes"
                yield Risk("Guard changed", text)

    def of_answers(
        self, name: str, was: StepFacts, now: StepFacts | None
    ) -> Iterator[Risk]:
        """The ways to heed a gate other than to be guarded by it."""
        gates = self.gates
        if not now:
            for test in filter(_is_about_a_no, was.tests):
                if any(ref.target in gates for ref in references(test)):
                    text = f"{name}, which ran on {code(_unparsed(test))}, is gone"
                    yield Risk("Guard removed", text)
            return
        tests = [each.fields.get("restart.when") for each in (was, now)]
        before, after = (
            each.step.restart and each.step.restart.on_exhaust for each in (was, now)
        )
        if before == "report" and after == "continue":
            text = f"{name} now runs out of restarts with no open problem"
            yield Risk("Check relaxed", text)
        elif before == "report" and tests[1] is None:
            yield Risk("Check relaxed", f"{name} no longer restarts")
        if before not in (None, "continue") and tests[1] not in (None, tests[0]):
            yield Risk(
                "Guard changed", f"{name} now restarts on {code(tests[1] or '')}"
            )
        kept = {(unparse(ref), role) for ref, role in now.step.readings}
        for ref, role in dict.fromkeys(was.step.readings):
            is_heeded = role == "restart" or (role == "value" and child_of(was.step))
            if is_heeded and ref.target in gates and (unparse(ref), role) not in kept:
                verb = "restarts on" if role == "restart" else "passes on"
                text = f"{name} no longer {verb} {code(unparse(ref))}"
                yield Risk("Guard removed", text)

    def of_step(self, name: str, was: StepFacts, now: StepFacts) -> Iterator[Risk]:
        if bodies(now.step):
            return
        kept = set(map(_unparsed, now.tests))
        lost = [
            _unparsed(test)
            for test in filter(self.is_guard, was.tests)
            if _unparsed(test) not in kept
            and not self.answers.goes_without_saying(test, now)
        ]
        if lost:
            text = f"{name} no longer needs {code(' && '.join(lost))}"
            yield Risk("Guard removed", text)
        else:
            yield from self.of_stops(name, was, now)
        unsure = was.after - (now.after - self.rekeyed)
        for gate in sorted(filter(self.successors.__contains__, unsure)):
            successor = self.new.steps[self.successors[gate]].step
            if asks_a_person(successor) and self.successors[gate] not in now.after:
                text = f"{name} no longer waits for {code(gate)}"
                yield Risk("Gate bypassed", text)
        for gate in sorted(now.after - was.after) if may_write(now) else ():
            asked = self.old.steps.get(self.pairs.get(gate, ""))
            if asked and asked.step.number > was.step.number:
                text = f"{name} may write, and now runs after {code(gate)}"
                yield Risk("Work moved past a gate", text)

    def of_stops(self, name: str, was: StepFacts, now: StepFacts) -> Iterator[Risk]:
        """A gate that is gone, goes on after a no, or now comes later, is reported apart."""
        unsure = was.stopped_by - (now.stopped_by - self.rekeyed)
        for before in sorted(filter(self.successors.__contains__, unsure)):
            gate = self.successors[before]
            still_stops = _stops_on_rejection(self.new.steps[gate].step)
            is_passed = self.answers.may_run_after_no(now, gate)
            if still_stops and gate in now.after and is_passed:
                text = f"{name} can now run after a no at {code(gate)}"
                yield Risk("Guard removed", text)

    def of_gate(self, name: str, was: StepFacts, now: StepFacts) -> Iterator[Risk]:
        before, after = _options(was.step), _options(now.step)
        if after.get("auto_approve") and not before.get("auto_approve"):
            yield Risk("Gate removed", f"{name} now approves itself")
        if added := added_tests(was, now):
            yield Risk("Gate narrowed", f"{name} now asks only when {code(added)}")
        shown = {unparse(ref._replace(filters=())) for ref in _shown(now.step)}
        for key in filter(before.get, ("preview", "items")):
            read = (ref._replace(filters=()) for ref in references(before[key]))
            lost = [text for text in map(unparse, read) if text not in shown]
            if lost or not after.get(key):
                what = code(lost[0]) if after.get(key) else f"its {code(key)}"
                yield Risk("Preview removed", f"{name} no longer shows {what}")
        read = (ref for test in now.tests for ref in references(test))
        for field in sorted({f"args.{r.name}" for r in read if r.source == "arg"}):
            if self.old.fields.get(field) not in (None, self.new.fields.get(field)):
                text = f"{name} asks only by {code(field)}, whose declaration changes"
                yield Risk("Gate narrowed", text)
        yield from widened_approvers(name, before, after)
        yield from self.of_pull_request(name, was.step, now.step)

    def of_pull_request(
        self, name: str, was: StepNode, now: StepNode
    ) -> Iterator[Risk]:
        before, after = _options(was), _options(now)
        old, new = before.get("pull_request"), after.get("pull_request")
        if old and not new:
            text = f"{name} leaves the pull request, so no forge verifies who approves"
            yield Risk("Approvers widened", text)
        elif isinstance(old, Ref) and isinstance(new, Ref):
            if unparse(old) != unparse(new):
                text = f"{name} now asks about {code(unparse(new))}"
                yield Risk("Guard changed", text)
        elif new and not old and _needs_signature(before, self.old):
            text = f"{name} takes the forge's word, and no longer needs a signature"
            yield Risk("Approvers widened", text)
        needed, left = (each.get("approvals", 1) for each in (before, after))
        if isinstance(needed, int) and isinstance(left, int) and left < needed:
            text = f"{name} needed {needed} approvals, and now needs {left}"
            yield Risk("Approvers widened", text)

    def stops(self, gate: StepFacts, facts: Facts) -> bool:
        """Whether a no, or running out of rounds, stops the run."""
        rounds = rounds_of(gate.step)
        gives_up = rounds and rounds.until and rounds.on_exhaust == "fail"
        fails_run = bool(gives_up) and failure_stops_run(gate, facts)
        return fails_run or _stops_on_rejection(gate.step)
