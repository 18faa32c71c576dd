"""Write the settings of `Run` that concern all of a pipeline's gates."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from squadron_gen.compiler import model
from squadron_gen.compiler.approvers import (
    asks_a_person,
    has_gates,
    rules_for_own_questions,
)
from squadron_gen.compiler.emit.expressions import Expressions, keywords
from squadron_gen.compiler.emit.literals import literal
from squadron_gen.compiler.model import Pipeline, Reading, Ref, StepNode, Text, Value
from squadron_gen.compiler.shipping import may_ship
from squadron_gen.compiler.sites import sites_of

_IN_A_COMMAND = re.compile(r"\$\{?([A-Z][A-Z0-9_]*)\b")
# These differ between any two terminals or workers, and choose nothing that a person approves.
_OF_THE_SESSION = re.compile(
    r"PATH|PWD|OLDPWD|HOME|USER|LOGNAME|HOSTNAME|SHELL|SHLVL|TERM|TMPDIR|DISPLAY|LANG"
    r"|COLUMNS|LINES|VIRTUAL_ENV|(?:SSH|LC|XDG|PREFECT|RUNNER)_.*"
    r"|GITHUB_(?:OUTPUT|ENV|PATH|STEP_SUMMARY|WORKSPACE)"
)


def gate_settings(write: Expressions) -> Iterator[tuple[str, str]]:
    root, unit = write.pipeline, write.unit
    if has_gates(root):
        yield "has_gates", "True"
    if options := _approvers(root):
        code = f"{unit.use('Approvers')}({', '.join(keywords(options))})"
        yield "approvers", unit.constant("approvers", code)
    if stretches := _stretches(root):
        calls = (f"{unit.use('Variables')}({each.arguments})" for each in stretches)
        yield "variables", unit.constant("variables", f"[{', '.join(calls)}]")


def _approvers(root: Pipeline) -> dict[str, str]:
    rules = rules_for_own_questions(root)
    options = {}
    if names := sorted({name for rule in rules for name in rule.names}):
        options["names"] = literal(names)
    if not all(rule.allows_self_approval for rule in rules):
        options["allow_self_approval"] = "False"
    if rules and rules[0].is_on_forge:
        options["on_forge"] = "True"
    return options


@dataclass
class _Stretch:
    """The variables that are read from a step that may ask, up to the next one."""

    step: str
    question: set[str] = field(default_factory=set)
    tasks: set[str] = field(default_factory=set)
    flow: set[str] = field(default_factory=set)

    @property
    def read(self) -> dict[str, set[str]]:
        groups = {"question": self.question, "tasks": self.tasks, "flow": self.flow}
        return {key: names for key, names in groups.items() if names}

    @property
    def arguments(self) -> str:
        options = {key: literal(sorted(names)) for key, names in self.read.items()}
        return ", ".join([literal(self.step), *keywords(options)])


def _stretches(root: Pipeline) -> list[_Stretch]:
    """In written order, and only as far as the last that reads a variable."""
    steps = list(model.family_steps(root))
    in_tasks = {step: _in_tasks(step) for step in steps}
    in_flow = {step: _in_flow(step) for step in steps}
    if not any(in_tasks[step] or in_flow[step] for step in steps):
        return []
    stretches = [_Stretch("")]
    for step in (site.step for site in sites_of(root)):
        conditions = _named([r for r in step.readings if r.role == "condition"])
        stretches[-1].flow |= conditions
        if asks_a_person(step) or may_ship(step):
            stretches.append(_Stretch(step.id))
        stretches[-1].tasks |= in_tasks[step]
        if isinstance(step.action, model.GateNode):
            stretches[-1].question |= in_flow[step]
        else:
            stretches[-1].flow |= in_flow[step]
    while stretches and not stretches[-1].read:
        stretches.pop()
    return stretches[1:]


def _in_tasks(step: StepNode) -> set[str]:
    """Those that a task takes from its own process."""
    child = model.child_of(step)
    given = [*step.env.values(), *(child.env.values() if child else ())]
    names = {name for value in given for name in _named_in(value)}
    if model.is_leaf(step):
        names |= _named([each for each in step.readings if each.role == "value"])
    for grant in model.grants_of(step):
        names |= _named(list(grant.tool.readings)) if grant.tool else set()
    for command in model.commands_of(step):
        found = _IN_A_COMMAND.findall(command.text_with("_"))
        names.update(name for name in found if not _OF_THE_SESSION.fullmatch(name))
    return names


def _in_flow(step: StepNode) -> set[str]:
    """Those that the flow reads for the step, apart from its `when`."""
    roles = ("restart",) if model.is_leaf(step) else ("restart", "value")
    names = _named([each for each in step.readings if each.role in roles])
    if isinstance(step.action, model.Branch | model.Repeat) or step.rounds:
        names |= _named([each for each in step.readings if each.role == "condition"])
    child = model.child_of(step)
    settings = child.options.values() if child else ()
    return names | {name for value in settings for name in _named_in(value)}


def _named(readings: list[Reading]) -> set[str]:
    return {ref.name for ref, _ in readings if ref.source == "env"}


def _named_in(value: Value) -> set[str]:
    parts = value.parts if isinstance(value, Text) else (value,)
    return {p.name for p in parts if isinstance(p, Ref) and p.source == "env"}
