"""Find the edits after which an agent or a sandbox may change more files."""

from collections.abc import Iterator, Mapping

from squadron_gen.analysis.diff.changes import Risk
from squadron_gen.analysis.diff.facts import Facts, may_write, steps_called
from squadron_gen.analysis.markup import brief, code
from squadron_gen.analysis.write_patterns import (
    Bound,
    bounds_of,
    is_held_to,
    lifting_patterns,
)
from squadron_gen.compiler import model


def write_risks(
    old: Facts | None, new: Facts, pairs: Mapping[str, str]
) -> Iterator[Risk]:
    """`pairs` has, for each step that was there before, the key that it had then."""
    for key, now in new.steps.items():
        is_call = isinstance(now.step.action, model.Call)
        calls_model = is_call and model.may_call_model(now.step)
        own_and_called = (now.step, *steps_called(now.step))
        has_sandbox = any(map(model.is_sandboxed_command, own_and_called))
        if not (may_write(now) or calls_model or has_sandbox):
            continue
        before = bounds_of(old.steps[pairs[key]].site) if old and key in pairs else []
        after = bounds_of(now.site)
        if before == after:
            continue
        for bound in before:
            if not is_held_to(after, bound):
                text = f"{code(key)} is no longer held to {brief(str(bound))}"
                yield Risk("Writes widened", text)
        lifted = lifting_patterns(before, new.pipeline)
        for pattern in lifting_patterns(after, new.pipeline):
            if not Bound((pattern,)).is_within(Bound(tuple(lifted))):
                text = f"{code(key)} may now change {code(pattern)}, which is protected"
                yield Risk("Writes widened", text)
