"""Find the edits to values that are written in one step and reach a command in another."""

from collections.abc import Iterator, Mapping

from squadron_gen.analysis.diff.changes import Risk, edits_between
from squadron_gen.analysis.diff.facts import Facts
from squadron_gen.analysis.diff.readers import (
    arguments_of_commands,
    holds_code,
    values_of_commands,
    values_of_guards,
)
from squadron_gen.analysis.markup import code, now_has
from squadron_gen.compiler.model import child_of


def value_risks(old: Facts, new: Facts, pairs: Mapping[str, str]) -> Iterator[Risk]:
    """`pairs` has, for each step that was there before, the key that it had then."""
    feeding = {ref.target for ref in values_of_commands(new.pipeline)}
    guarding = {ref.target for ref in values_of_guards(new.pipeline)} - feeding
    for key, former in pairs.items():
        step = new.steps[key].step
        if not (
            edits := edits_between(old.steps[former].fields, new.steps[key].fields)
        ):
            continue
        child = child_of(step)
        reaching = {
            f"args.{n}" for n in (arguments_of_commands(child) if child else ())
        }
        reaching |= {"transform"} if step.number in feeding else set()
        reaching |= {"over"} if holds_code((step,)) else set()
        for field, _, text in (edit for edit in edits if edit.field in reaching):
            what = f"{code(key)} {now_has(field, text)}, which reaches a command"
            yield Risk("Argument changed", what)
        if step.number in guarding and any(e.field == "transform" for e in edits):
            yield Risk("Argument changed", f"{code(key)} changes, and a guard reads it")
