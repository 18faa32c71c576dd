"""Find the edits that switch off a safe default, for one step or for a whole file."""

import re
from collections.abc import Iterator

from squadron_gen.analysis.diff.changes import Risk
from squadron_gen.analysis.diff.facts import Facts, StepFacts
from squadron_gen.analysis.markup import code
from squadron_gen.analysis.unparsing import data_of, unparse
from squadron_gen.common.values import as_text
from squadron_gen.compiler import model
from squadron_gen.syntax.commands import ships

_REPEATS = "again after a crash, with nobody asked"


def file_default_risks(old: Facts, new: Facts) -> Iterator[Risk]:
    if new.fields.get("rerun") == "always" != old.fields.get("rerun"):
        yield Risk("Repeated unasked", f"any step may now run {_REPEATS}")


def default_risks(
    name: str, was: StepFacts, now: StepFacts, old: Facts, new: Facts
) -> Iterator[Risk]:
    before = was.step.rerun or old.fields.get("rerun")
    after = now.step.rerun or new.fields.get("rerun")
    is_relaxed = after != before and (after == "always" or before == "ask")
    if is_relaxed and was.step.rerun != now.step.rerun:
        yield Risk("Repeated unasked", f"{name} may now run {_REPEATS}")
    shows_it = any(ships(unparse(each)) for each in model.commands_of(now.step))
    if was.step.ships and not (now.step.ships or shows_it):
        text = f"{name} loses `ships`, so nobody is asked before it about open problems"
        yield Risk("Guard removed", text)
    if was.step.check and not now.step.check:
        text = f"{name} loses `check`, so later changes can ship without passing it"
        yield Risk("Check relaxed", text)
    if _is_bash(was.step) and _is_bash(now.step) is False:
        text = f"{name} now runs in `sh`, which goes on past a line that fails"
        yield Risk("Check relaxed", text)


def _is_bash(step: model.StepNode) -> bool | None:
    return step.action.is_bash if isinstance(step.action, model.ShellCommand) else None


def key_file_risks(name: str, was: StepFacts | None, now: StepFacts) -> Iterator[Risk]:
    before = _key_files(was.step) if was else set()
    for path in sorted(_key_files(now.step) - before):
        yield Risk("Key file exposed", f"{name} may now read {code(path)}")


def _key_files(step: model.StepNode) -> set[str]:
    action = step.action
    agents = [action] if isinstance(action, model.Ask) else model.subtasks_of(action)
    listed = (data_of(agent.options.get("allow_key_files")) for agent in agents)
    paths = (each if isinstance(each, list) else [each] for each in listed if each)
    return {as_text(path) for each in paths for path in each}


def key_setting_risks(old: str, new: str) -> Iterator[Risk]:
    """`old` and `new` are the setting `key_files`."""
    before, after = (
        [pattern.strip() for pattern in re.split(r"[,\n]", text) if pattern.strip()]
        for text in (old, new)
    )
    lost = [p for p in before if p not in after and not p.startswith("!")]
    excepted = [p[1:] for p in after if p not in before and p.startswith("!")]
    for pattern in (*lost, *excepted):
        yield Risk("Key file exposed", f"{code(pattern)} is no longer a key file")
