"""Find the edits that send the run's work, or the forge's token, somewhere new."""

from collections.abc import Iterator

from squadron_gen.analysis.diff.changes import Risk, edits_between
from squadron_gen.analysis.diff.facts import Facts, StepFacts
from squadron_gen.analysis.markup import code, now_has

# What each type of step does on the forge, and its fields that say where.
_WRITES = {
    "pullRequest": (
        "pushes, and opens a pull request",
        ("pull-request", "pull-request.base"),
    ),
    "merge": ("merges a pull request", ("merge-pull-request",)),
    "comment": ("posts a comment", ("comment.number", "comment.pull_request")),
}


def forge_risks(old: Facts | None, new: Facts, pairs: dict[str, str]) -> Iterator[Risk]:
    for field, _, value in edits_between(old.fields if old else {}, new.fields):
        if old and field.startswith("forge."):
            yield Risk("Forge changed", f"the run {now_has(field, value)}")
    for key, now in new.steps.items():
        was = old.steps[pairs[key]] if old and key in pairs else None
        yield from _of_step(code(key), was, now)
    for key, was in old.steps.items() if old else ():
        kept = (new.steps[own] for own, former in pairs.items() if former == key)
        if "checks" in was.fields and not any("checks" in k.fields for k in kept):
            yield Risk("Check removed", f"{code(key)} no longer waits for CI")


def _of_step(name: str, was: StepFacts | None, now: StepFacts) -> Iterator[Risk]:
    if was and "checks" in was.fields and "checks" in now.fields:
        is_tolerated = now.step.on_error in ("skip", "continue")
        was_heeded = was.step.on_error not in ("skip", "continue") or was.step.restart
        if is_tolerated and was_heeded and not now.step.restart:
            yield Risk(
                "Check relaxed", f"the run now goes on if the CI of {name} fails"
            )
    if now.step.kind not in _WRITES:
        return
    effect, targets = _WRITES[now.step.kind]
    if not was or was.step.kind != now.step.kind:
        yield Risk("New forge step", f"{name} {effect}")
        return
    for field, _, value in edits_between(was.fields, now.fields):
        if field in targets:
            yield Risk("Forge changed", f"{name} {now_has(field, value)}")
