"""Reduce a pipeline to what decides its behaviour, as text that can be compared."""

import os
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from squadron_gen.analysis.diff.gate_sets import GateSet
from squadron_gen.analysis.gates import on_reject
from squadron_gen.analysis.unparsing import camel, data_of, unparse, unparse_condition
from squadron_gen.common.action_kinds import Trait
from squadron_gen.common.values import ABSENT, compact_json
from squadron_gen.compiler.model import (
    RUN_VALUES,
    Ask,
    Branch,
    Call,
    CommandToolNode,
    Condition,
    Const,
    End,
    Finally,
    GateNode,
    Group,
    Loop,
    MapOf,
    Operation,
    Parallel,
    Pipeline,
    Ref,
    Repeat,
    ShellCommand,
    StepNode,
    Steps,
    Subtask,
    Subtasks,
    Text,
    ToolNode,
    Transform,
    Value,
    bodies,
    child_of,
    has_checkpoint,
    isolate_of,
    rounds_of,
    subtasks_of,
    walk,
)
from squadron_gen.compiler.sites import Site
from squadron_gen.compiler.stops import heeded_gates, stopping_gates

Fields = dict[str, str]
ENVIRONMENTS = "deploy.environments."
# What a step has that is no part of its behaviour, or is described otherwise.
_APART = (
    *("id", "number", "span", "description", "readings", "choices"),
    *("kind", "action", "when", "restart", "rerun", "ships", "check", "rounds"),
    "untrusted",
)
# Options that the compiler copies from the params, or from a later step.
_DERIVED = ("inputs", "review_inputs", "next_review")


class StepFacts(NamedTuple):
    """A step, and all that its place in the file means for it."""

    site: Site
    fields: Fields
    # The list that holds it, in words; empty at the top.
    inside: str
    # The keys of its containers, outermost first.
    around: tuple[str, ...]
    # What must all be true for it to run: its own conditions and its containers'.
    tests: tuple[Condition, ...]
    # The keys of the gates and checkpoints that come before it.
    after: GateSet
    # The keys of the gates at which a no keeps it from running, whatever its tests say.
    stopped_by: GateSet
    # Of an earlier version that has been given the present ids: the id that it had.
    former_id: str = ""

    @property
    def step(self) -> StepNode:
        return self.site.step

    @property
    def permissions(self) -> str | None:
        """What its agent may do. None leaves that to the default."""
        action = self.step.action
        agents = [action] if isinstance(action, Ask) else subtasks_of(action)
        options = ChainMap(*(dict(agent.options) for agent in agents))
        return self.site.inherited.granted(options)


class ProjectInputs(NamedTuple):
    """What a pipeline's behaviour takes from the project around it."""

    # The setting `model.default`.
    default_model: str = ""
    # The files that have been renamed since, and their present paths.
    moves: Mapping[Path, Path] = {}
    # Whether some caller's work has to pass it, and whether its output decides what runs.
    is_check: bool = False
    is_judge: bool = False
    # The project's settings, for its default budget.
    settings: Mapping[str, str] = {}


class Facts(NamedTuple):
    pipeline: Pipeline
    fields: Fields
    steps: dict[str, StepFacts]
    project_inputs: ProjectInputs


def facts_of(pipeline: Pipeline, project_inputs: ProjectInputs | None = None) -> Facts:
    project_inputs = project_inputs or ProjectInputs()
    settings = {
        "name": pipeline.name,
        **pipeline.options,
        "env": pipeline.env,
        "budget": pipeline.budget,
        "secrets": {name: block or "" for name, block in pipeline.secrets.items()},
        **pipeline.hosting,
        "deploy": {k: v for k, v in pipeline.deploy.items() if _is_set(k, v)},
    }
    for name, own in pipeline.deploy.get("environments", {}).items():
        # With what it inherits, so that an edit shows in each one that it reaches.
        stated = {k: v for k, v in own.items() if _is_set(k, v)}
        settings[f"{ENVIRONMENTS}{name}"] = stated or "as deploy"
    fields = flatten({camel(name): value for name, value in settings.items()})
    for name, param in pipeline.params.items():
        declared = {
            "type": param.type or ABSENT,
            "required": param.required or ABSENT,
            "default": data_of(param.default),
            "untrusted": param.untrusted or ABSENT,
        }
        fields[f"args.{name}"] = compact_json(declared)
    for name, tool in pipeline.tools.items():
        key = "tools" if isinstance(tool, CommandToolNode) else "mcp"
        fields |= {f"{key}.{name}.{k}": text for k, text in tool_fields(tool).items()}
    reader = _Reader(pipeline, project_inputs.moves)
    reader.read(pipeline.steps, "", (), (), GateSet(), None)
    reader.read_stops(pipeline.steps, GateSet())
    return Facts(pipeline, fields, reader.found, project_inputs)


def _is_set(key: str, value: object) -> bool:
    return bool(value) and key != "environments"


def environment_of(field: str) -> tuple[str, str]:
    """The environment that a field is of, if any, and the field as `deploy` has it."""
    if not field.startswith(ENVIRONMENTS):
        return "", field
    name, _, key = field.removeprefix(ENVIRONMENTS).partition(".")
    return name, f"deploy.{key}"


def tool_fields(tool: ToolNode) -> Fields:
    settings: dict[str, object] = {}
    if isinstance(tool, CommandToolNode):
        settings["description"] = tool.description
        for name, param in tool.args.items():
            settings[f"args.{name}"] = param.declaration
        settings["run"] = unparse(tool.command).strip()
        settings["shell"] = None if tool.command.is_bash else "sh"
        settings["permissions"] = "sandboxed" if tool.is_sandboxed else None
        settings["network"] = tool.network
    for name, value in tool.options.items():
        settings[name] = value.entries if isinstance(value, MapOf) else value
    settings["untrusted"] = tool.untrusted or None
    if tool.confirm is not None:
        settings["confirm"] = {camel(k): v for k, v in tool.confirm.items()} or True
    return flatten(settings)


def flatten(settings: Mapping[str, object]) -> Fields:
    """One field for each value, and for each entry of a map."""
    fields: Fields = {}
    for name, value in settings.items():
        if isinstance(value, Mapping):
            fields |= {f"{name}.{key}": unparse(value[key]) for key in sorted(value)}
        elif value is not None and value != ():
            fields[name] = unparse(value)
    return fields


def conjuncts(condition: Condition | None) -> Iterator[Condition]:
    match condition:
        case None | Const(True):
            pass
        case Operation("&&", operands):
            for operand in operands:
                yield from conjuncts(operand)
        case _:
            yield condition


class _Reader:
    def __init__(self, pipeline: Pipeline, moves: Mapping[Path, Path]) -> None:
        self.pipeline, self.moves = pipeline, moves
        self.numbered = {step.number: step for step in walk(pipeline.steps)}
        self.counts = Counter(step.id for step in walk(pipeline.steps))
        self.found: dict[str, StepFacts] = {}
        self.keys: dict[int, str] = {}

    def read(
        self,
        steps: Steps,
        inside: str,
        around: tuple[str, ...],
        tests: tuple[Condition, ...],
        after: GateSet,
        parent: Site | None,
    ) -> GateSet:
        """Returns `after`, with the gates among these steps."""
        for step in steps:
            key = step.id if self.counts[step.id] == 1 else f"{inside}/{step.id}"
            own = (*tests, *conjuncts(step.when))
            if isinstance(step.action, Finally):
                # A failure leads here past every gate.
                after = GateSet()
            site = Site(step, self.pipeline, parent)
            self.found[key] = StepFacts(
                site, self.fields(step), inside, around, own, after, GateSet()
            )
            self.keys[step.number] = key
            ended = [
                self.read(
                    body, f"{key}{label}", (*around, key), (*own, *more), after, site
                )
                for label, more, body in _lists(step)
            ]
            for gates in (*ended, *([GateSet.of(key)] if asks_a_person(step) else [])):
                after |= gates
        return after

    def read_stops(self, steps: Steps, outer: GateSet) -> None:
        """`outer` are the gates at which a no keeps the whole list from running."""
        earlier = GateSet()
        for step in steps:
            read = (self.numbered[number] for number in heeded_gates(step))
            heeded = self.set_of(gate for gate in read if on_reject(gate) == "stop")
            own = GateSet() if isinstance(step.action, Finally) else earlier - heeded
            key = self.keys[step.number]
            self.found[key] = self.found[key]._replace(stopped_by=outer | own)
            for body in bodies(step):
                self.read_stops(body, outer | own)
            failing = (each for each in walk((step,)) if on_reject(each) == "fail")
            earlier |= self.set_of([*stopping_gates(step), *failing])

    def set_of(self, steps: Iterable[StepNode]) -> GateSet:
        return GateSet.of(*(self.keys[step.number] for step in steps))

    def fields(self, step: StepNode) -> Fields:
        common = {k: v for k, v in vars(step).items() if k not in _APART}
        settings = {"type": step.kind, **self.action(step)}
        settings |= {camel(k): v for k, v in common.items() if v is not None}
        settings["when"] = step.when and unparse_condition(step.when)
        settings["rerun"] = step.rerun
        settings["ships"] = step.ships or None
        settings["check"] = step.check or None
        settings["untrusted"] = step.untrusted or None
        if rounds := rounds_of(step):
            settings |= {"max": rounds.most, "until": rounds.until}
            settings["on_exhaust"] = rounds.on_exhaust
            settings["accept_if"] = rounds.accept_if
            settings["skip_if_met"] = rounds.skip_if_met or None
        for subtask in subtasks_of(step.action):
            settings[subtask.kind] = " ".join(
                map(unparse, _written(step, subtask.arguments))
            )
            for name, value in _options(step, subtask.options).items():
                entries = value.entries if isinstance(value, MapOf) else value
                settings[f"{subtask.kind}.{name}"] = entries
        if restart := step.restart:
            settings["restart"] = {
                "step": self.numbered[restart.target].id,
                "when": unparse_condition(restart.when),
                "maxRestarts": restart.limit,
            }
            if restart.on_exhaust != "report":
                settings["restart.onExhaust"] = restart.on_exhaust
        return flatten(settings)

    def action(self, step: StepNode) -> dict[str, object]:
        match action := step.action:
            case ShellCommand():
                shell = None if action.is_bash else "sh"
                return {
                    "command": unparse(action).strip(),
                    "shell": shell,
                    "every": action.every,
                }
            case Transform(value=MapOf(entries)) if step.kind == "outputs":
                return {"outputs": entries}
            case Transform(value=value):
                return {
                    "transform": (
                        compact_json(data_of(value))
                        if isinstance(value, Const)
                        else value
                    )
                }
            case Call(target=Pipeline(path=path), args=args):
                own = self.moves.get(self.pipeline.path, self.pipeline.path)
                file = os.path.relpath(self.moves.get(path, path), own.parent)
                return {"file": file, "args": args}
            case Call(target=target, args=args):
                return {"file": target, "args": args}
            case Subtasks(checkpoint=checkpoint):
                return {"checkpoint": checkpoint}
            case Repeat(commits=Text() as commits):
                return {"commit_each_iteration": commits}
            case Repeat():
                return {}
            case End(message=message):
                return {"message": message}
            case Branch(arms=arms) if not isinstance(action, Group):
                tests = (unparse_condition(test) for test, _ in arms)
                return {f"condition {n}": test for n, test in enumerate(tests, 1)}
        inner, settings = bodies(step), dict(vars(action))
        settings |= _options(step, settings.pop("options", {}))
        if isolate := isolate_of(step):
            settings["isolate"] = "worktree"
            settings |= {f"isolate.{key}": value for key, value in isolate.items()}
        settings.pop("arms", None)
        if isinstance(action, Loop) and step.kind == "loop":
            # Under the names that this form has for them.
            settings["on_item_error"] = settings.pop("on_item_failure", None)
            if best := action.best:
                settings["best"] = f"{best.prefer} {unparse(best.score)}".strip()
        if settings.pop("source", None):
            del settings["over"]
        if on_reject(step) == "stop":
            settings.pop("on_reject", None)
        if isinstance(action, Ask):
            settings["tools"] = tuple(sorted(grant.name for grant in action.tools))
        if isinstance(action, Parallel):
            # Only these merges give the order of the branches a meaning.
            is_ordered = unparse(settings.get("merge")) in ("array", "first")
            settings["branches"] = (list if is_ordered else sorted)(action.branches)
        return {
            camel(name): value
            for name, value in settings.items()
            if name != "kind" and not any(value is body for body in inner)
        }


def _written(step: StepNode, values: Iterable[Value]) -> list[Value]:
    """Without what the compiler adds: the run's memory, and the step's own results."""
    return [
        value
        for value in values
        if not isinstance(value, Ref)
        or value.filters
        or (value.source == "run" and value.name in RUN_VALUES.values())
        or not (value.source == "run" or value.target == step.number)
    ]


def _options(step: StepNode, options: Mapping[str, Value]) -> dict[str, Value]:
    return {
        name: value
        for name, value in options.items()
        if name not in _DERIVED and _written(step, [value])
    }


def asks_a_person(step: StepNode) -> bool:
    is_gate = isinstance(step.action, GateNode) or has_checkpoint(step)
    return is_gate or any(map(asks_a_person, steps_called(step)))


def steps_called(step: StepNode) -> Iterator[StepNode]:
    """Those of the sub-pipeline that the step runs, if it runs one."""
    return walk(child.steps if (child := child_of(step)) else ())


def verdict_subtasks(step: StepNode) -> list[Subtask]:
    return [
        subtask
        for subtask in subtasks_of(step.action)
        if subtask.kind.has(Trait.JUDGES)
    ]


def is_agent(step: StepNode) -> bool:
    """Whether the step's agent may be allowed to change things."""
    kinds = [subtask.kind for subtask in subtasks_of(step.action)]
    return isinstance(step.action, Ask) or any(kind.has(Trait.WORKS) for kind in kinds)


def may_write(current: StepFacts) -> bool:
    return is_agent(current.step) and current.permissions not in ("none", "read-only")


def _lists(step: StepNode) -> Iterator[tuple[str, tuple[Condition, ...], Steps]]:
    """Each list in a container: its label, and what must be true for it to run."""
    match step.action:
        case Parallel(branches=branches):
            yield from ((f"/{name}", (), body) for name, body in branches.items())
        case Branch(arms=arms) if step.kind != "group":
            missed: list[Condition] = []
            for number, (test, body) in enumerate(arms, 1):
                label = "default" if test == Const(True) else f"condition {number}"
                yield f"/{label}", (*missed, *conjuncts(test)), body
                missed.append(Operation("!", (test,)))
        case _:
            yield from (("", (), body) for body in bodies(step))
