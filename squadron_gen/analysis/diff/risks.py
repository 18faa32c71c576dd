"""Pick out the changes that let a pipeline do more, or with fewer people asked."""

import re
from collections.abc import Iterator

from squadron_gen.analysis.diff.approvers import own_question_risks
from squadron_gen.analysis.diff.changes import (
    Risk,
    RiskTitle,
    edits_between,
    pair_steps,
)
from squadron_gen.analysis.diff.commands_as_checks import check_risks
from squadron_gen.analysis.diff.defaults import (
    default_risks,
    file_default_risks,
    key_file_risks,
)
from squadron_gen.analysis.diff.endings import ending_risks
from squadron_gen.analysis.diff.facts import (
    Facts,
    StepFacts,
    environment_of,
    is_agent,
    may_write,
)
from squadron_gen.analysis.diff.forge import forge_risks
from squadron_gen.analysis.diff.guards import GuardComparison
from squadron_gen.analysis.diff.isolation import isolation_risks
from squadron_gen.analysis.diff.judges import judge_risks, values_of_judges
from squadron_gen.analysis.diff.readers import arguments_among
from squadron_gen.analysis.diff.sandboxes import sandbox_risks
from squadron_gen.analysis.diff.spending import spending_risks
from squadron_gen.analysis.diff.starts import start_risks
from squadron_gen.analysis.diff.tool_risks import declaration_risks, grant_risks
from squadron_gen.analysis.diff.untrusted import untrusted_risks
from squadron_gen.analysis.diff.values import value_risks
from squadron_gen.analysis.diff.writes import write_risks
from squadron_gen.analysis.markup import brief, code, now_has
from squadron_gen.analysis.unparsing import unparse
from squadron_gen.compiler.model import (
    Call,
    CommandValue,
    PythonNode,
    Ref,
    ShellCommand,
    StepNode,
    bodies,
    commands_of,
    grants_of,
)

# With none set, a step has `edit`, or whatever the pipeline that calls its file has.
_LEVELS = ("none", "read-only", "edit", None, "sandboxed", "full")
_HOSTING: dict[str, RiskTitle] = {
    "deploy.secrets": "New secret",
    "deploy.git": "Git account changed",
    "deploy.setup": "Command changed",
    "deploy.packages": "Environment changed",
    "deploy.jobVariables": "Environment changed",
    "deploy.repository": "Environment changed",
    "deploy.pool": "Environment changed",
}


def risks_between(old: Facts | None, new: Facts | None) -> Iterator[Risk]:
    """A file that is gone can no longer run, so it has none."""
    if not new:
        return
    pairs = pair_steps(old, new)
    if old:
        yield from _of_settings(old, new)
        yield from _of_hosting(old, new)
        yield from file_default_risks(old, new)
        yield from GuardComparison(old, new, pairs).weakened()
        yield from own_question_risks(old.pipeline, new.pipeline)
        yield from check_risks(old, new, pairs)
        yield from ending_risks(old, new, pairs)
        yield from judge_risks(old, new, pairs)
        yield from value_risks(old, new, pairs)
        judged = arguments_among(values_of_judges(new), new.pipeline)
        yield from start_risks(old.pipeline, new.pipeline, judged)
        yield from spending_risks(old, new, pairs)
    yield from declaration_risks(old, new)
    yield from forge_risks(old, new, pairs)
    yield from untrusted_risks(old, new, pairs)
    yield from write_risks(old, new, pairs)
    for name, block in new.pipeline.secrets.items():
        if not old or old.pipeline.secrets.get(name, "") != block:
            source = f" from the block {code(block)}" if block else ""
            yield Risk("New secret", f"{code(name)}{source}")
    feeding = _feeding_raw(new)
    for key, now in new.steps.items():
        was = old.steps[pairs[key]] if old and key in pairs else None
        if was and now.step.number in feeding and was.fields != now.fields:
            text = f"{code(key)} changes, and its value is run as shell code"
            yield Risk("Command changed", text)
        yield from _of_command(code(key), was, now)
        yield from _of_powers(code(key), was, now, new)
        yield from sandbox_risks(code(key), was, now)
        yield from isolation_risks(code(key), was, now)
        yield from grant_risks(code(key), was, now)
        yield from key_file_risks(code(key), was, now)
        if old and was:
            yield from default_risks(code(key), was, now, old, new)


def _of_settings(old: Facts, new: Facts) -> Iterator[Risk]:
    raw = {
        f"args.{ref.name}"
        for current in new.steps.values()
        for ref in _raw_values(current.step).values()
        if ref.source == "arg"
    }
    has_commands = any(_runs_commands(each.step) for each in new.steps.values())
    for field, _, now_text in edits_between(old.fields, new.fields):
        if field in raw:
            text = f"{code(field)} is run as shell code, and its declaration changes"
            yield Risk("Command changed", text)
        elif has_commands and _is_surrounding(field):
            text = f"every command {now_has(field, now_text)}"
            yield Risk("Environment changed", text)
    for name in sorted(old.pipeline.secrets.keys() - new.pipeline.secrets.keys()):
        in_shell = re.compile(rf"\$\{{?{name}\b")
        if any(
            name in _variables(each.step)
            or any(in_shell.search(unparse(c)) for c in commands_of(each.step))
            for each in new.steps.values()
        ):
            text = f"{code(name)} is still read, but is no longer masked"
            yield Risk("Secret exposed", text)


def _feeding_raw(facts: Facts) -> set[int]:
    """The numbers of the steps whose values some command runs as shell code."""
    found = set()
    for current in facts.steps.values():
        for ref in _raw_values(current.step).values():
            around = (facts.steps[key].step.number for key in current.around)
            found |= set(around) if ref.source == "loop" else {ref.target}
    return found


def _of_hosting(old: Facts, new: Facts) -> Iterator[Risk]:
    was, now = (each.fields.get("signers", "").splitlines() for each in (old, new))
    if was and not now:
        yield Risk("Approvers widened", "approvals need no signature now")
    for line in now if was else ():
        if line not in was:
            text = f"{code(line.split()[0])} has a new key among the signers"
            yield Risk("Approvers widened", text)
    for field, _, value in edits_between(old.fields, new.fields):
        if (title := _HOSTING.get(environment_of(field)[1])) and value is not None:
            yield Risk(title, f"{code(field)} is now {brief(value)}")


def _is_surrounding(field: str) -> bool:
    return field == "cwd" or field.startswith("env.")


def _runs_commands(step: StepNode) -> bool:
    has_tools = any(grant.tool for grant in grants_of(step))
    return has_tools or isinstance(step.action, ShellCommand | PythonNode | Call)


def _raw_values(step: StepNode) -> dict[str, Ref]:
    parts = (part for command in commands_of(step) for part in command.parts)
    return {
        unparse(p.ref): p.ref for p in parts if isinstance(p, CommandValue) and p.raw
    }


def _variables(step: StepNode) -> set[str]:
    return {ref.name for ref, _ in step.readings if ref.source == "env"}


def _of_command(name: str, was: StepFacts | None, now: StepFacts) -> Iterator[Risk]:
    before = was.fields if was else {}
    for value in sorted(
        _raw_values(now.step).keys() - (_raw_values(was.step) if was else {})
    ):
        text = f"{name} runs {code(value)} as shell code"
        yield Risk("New raw value", text)
    for field, old, new in edits_between(before, now.fields):
        if field == "command" and new is not None:
            text = f"{name} runs {brief(new)}"
            yield Risk("New command" if old is None else "Command changed", text)
        elif field == "call" and new is not None:
            text = f"{name} calls {code(new)}"
            yield Risk("New command" if old is None else "Command changed", text)
        elif field.startswith("args.") and "call" in before and "call" in now.fields:
            yield Risk("Command changed", f"{name} {now_has(field, new)}")
        elif field == "file" and new and isinstance(now.step.action, Call):
            yield Risk("New sub-pipeline", f"{name} calls {code(new)}")
        elif (
            was
            and (
                _is_surrounding(field) or (field == "input" and "command" in now.fields)
            )
            and (_runs_commands(now.step) or bodies(now.step))
        ):
            text = f"{name} {now_has(field, new)}"
            yield Risk("Environment changed", text)


def _is_raised(was: str | None, now: str | None) -> bool:
    may_inherit_full = (was, now) == ("sandboxed", None)
    return may_inherit_full or _LEVELS.index(now) > _LEVELS.index(was)


def _of_powers(
    name: str, was: StepFacts | None, now: StepFacts, new: Facts
) -> Iterator[Risk]:
    fresh = _variables(now.step) - (_variables(was.step) if was else set())
    for secret in sorted(fresh & new.pipeline.secrets.keys()):
        yield Risk("Secret used", f"{name} now reads {code(secret)}")
    if not (is_agent(now.step) or isinstance(now.step.action, Call)):
        return
    granted = code(now.permissions) if now.permissions else "the default permissions"
    if not was or not (is_agent(was.step) or isinstance(was.step.action, Call)):
        if may_write(now):
            yield Risk("New agent", f"{name} has {granted}")
    elif _is_raised(was.permissions, now.permissions):
        before = code(was.permissions) if was.permissions else "the default"
        text = f"{name} goes from {before} to {granted}"
        yield Risk("Permissions raised", text)
