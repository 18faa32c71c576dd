"""Find the edits after which work no longer has to pass a command or a sub-pipeline."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping

from squadron_gen.analysis.diff.changes import Risk
from squadron_gen.analysis.diff.facts import (
    Facts,
    StepFacts,
    asks_a_person,
    may_write,
)
from squadron_gen.analysis.diff.guards import added_tests
from squadron_gen.analysis.diff.judges import deciders
from squadron_gen.analysis.diff.stops import failure_stops_run
from squadron_gen.analysis.markup import code
from squadron_gen.compiler import model

_ONLY_PRINTS = re.compile(
    r"(?:(?:echo|printf|sleep|date|true)\b[^\n;&|`(>]*(?:\n|\Z))+"
)
_CHECKS = re.compile(
    "(?<!la)test|check(?!out)|lint|verif|valid|smoke|scan|audit|health", re.IGNORECASE
)


def check_risks(old: Facts, new: Facts, pairs: Mapping[str, str]) -> Iterator[Risk]:
    """`pairs` has, for each step that was there before, the key that it had then."""
    successors = {before: key for key, before in pairs.items()}
    checks, judges = checks_in(old), set(deciders(old))
    for key, was in old.steps.items():
        if key not in checks and was.step not in judges:
            continue
        if not (now := new.steps.get(successors.get(key, ""))):
            if key in checks:
                text = f"{code(key)}, which the work had to pass, is gone"
                yield Risk("Check removed", text)
            continue
        name = code(successors[key])
        if failure_stops_run(was, old) and not failure_stops_run(now, new):
            yield Risk("Check relaxed", f"a failure of {name} no longer stops the run")
        if (added := added_tests(was, now)) and not asks_a_person(was.step):
            yield Risk("Check relaxed", f"{name} now runs only when {code(added)}")
        if overtaken := _overtaken(was, now, old, new, successors):
            yield Risk("Check relaxed", f"{code(overtaken)} no longer waits for {name}")


def checks_in(facts: Facts) -> set[str]:
    """The commands, functions and calls whose failure could keep work from going on.

    Each comes before a gate, or between an agent that writes and a later step, or is
    part of a caller's check, or has the name of one, or says `check: true`.
    """
    steps = [s for s in facts.steps.items() if "finally" not in s[1].around]
    writers = [each.step.number for _, each in steps if may_write(each)]
    gates = [each.step.number for _, each in steps if asks_a_person(each.step)]
    acting = [each.step.number for _, each in steps if _acts(each.step)]
    tested = {
        ref.target
        for _, each in steps
        for ref, role in each.step.readings
        if role != "value" and ref.field in ("status", "exit_code")
    }
    found = set()
    for key, current in steps:
        number, action = current.step.number, current.step.action
        is_between = writers and writers[0] < number < acting[-1]
        is_placed = is_between or number in tested or (gates and number < gates[-1])
        can_fail = isinstance(action, model.PythonNode | model.Call) or (
            isinstance(action, model.ShellCommand)
            and not _ONLY_PRINTS.fullmatch(current.fields["command"])
        )
        # What a gate lets through is the work itself, unless it reads as a check.
        asked = gates[max(0, bisect_left(gates, number) - 1)] if gates else -1
        is_reworked = bisect_left(writers, number) > bisect_right(writers, asked)
        if current.after and not is_reworked:
            is_placed = False
        elif facts.project_inputs.is_check:
            is_placed = True
        is_placed = is_placed or _reads_as_check(current)
        is_heeded = number in tested or failure_stops_run(current, facts)
        if current.step.check or (can_fail and is_placed and is_heeded):
            found.add(key)
    return found


def _reads_as_check(current: StepFacts) -> bool:
    return bool(
        _CHECKS.search(f"{current.step.id} {current.fields.get('command', '')}")
    )


def _acts(step: model.StepNode) -> bool:
    return model.is_leaf(step) or isinstance(step.action, model.Call)


def _overtaken(
    was: StepFacts,
    now: StepFacts,
    old: Facts,
    new: Facts,
    successors: Mapping[str, str],
) -> str | None:
    """A gate that it came before and now follows, or else the last step if that now leads."""
    for gate in sorted(now.after - was.after):
        if gate in old.steps and old.steps[gate].step.number > was.step.number:
            return gate
    last = next(
        k for k, s in reversed(old.steps.items()) if "finally" not in (k, *s.around)
    )
    ahead = new.steps.get(successors.get(last, ""))
    is_work = _acts(old.steps[last].step) and not _reads_as_check(old.steps[last])
    is_passed = ahead and ahead.step.number < now.step.number
    return successors[last] if is_passed and is_work else None
