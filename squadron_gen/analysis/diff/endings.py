"""Find the edits after which a `fail` or a `stop` holds less back."""

from collections.abc import Iterator, Mapping

from squadron_gen.analysis.diff.changes import Risk
from squadron_gen.analysis.diff.facts import Facts, StepFacts
from squadron_gen.analysis.diff.guards import added_tests
from squadron_gen.analysis.diff.stops import outlasts_failure
from squadron_gen.analysis.markup import code
from squadron_gen.compiler import model


def ending_risks(old: Facts, new: Facts, pairs: Mapping[str, str]) -> Iterator[Risk]:
    """`pairs` has, for each step that was there before, the key that it had then."""
    successors = {before: key for key, before in pairs.items()}
    for key, was in old.steps.items():
        if not isinstance(was.step.action, model.End):
            continue
        now = new.steps.get(successors.get(key, ""))
        if not (now and isinstance(now.step.action, model.End)):
            text = f"{code(key)}, which could end the run, is gone"
            yield Risk("Guard removed", text)
            continue
        name = code(successors[key])
        if added := added_tests(was, now):
            yield Risk(
                "Guard changed", f"{name} now ends the run only if {code(added)}"
            )
        if (was.step.kind, now.step.kind) == ("fail", "stop"):
            yield Risk("Check relaxed", f"{name} now completes the run that it failed")
        if _ends_run(was, old) and not _ends_run(now, new):
            yield Risk("Guard removed", f"{name} no longer ends the run")
        for later, earlier in pairs.items():
            step = new.steps[later].step
            was_behind = old.steps[earlier].step.number > was.step.number
            acts = model.is_leaf(step) or isinstance(step.action, model.Call)
            if acts and was_behind and step.number < now.step.number:
                yield Risk("Guard removed", f"{code(later)} now comes before {name}")


def _ends_run(end: StepFacts, facts: Facts) -> bool:
    """The pipeline's own `onError` covers no `fail`, and nothing covers a `stop`."""
    around = [facts.steps[key] for key in end.around]
    policies = {each.step.on_error for each in (*around, end)}
    is_covered = any(map(outlasts_failure, around)) or policies - {None, "fail"}
    return end.step.kind == "stop" or not is_covered
