"""The typed model that both dialects lower to and that every later stage reads.

Its dataclasses are compared by identity, so a step or a pipeline can key a table.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias, TypedDict

from squadron_gen.common.action_kinds import KIND_OF_METHOD, ActionKind, Trait
from squadron_gen.common.filters import Filter
from squadron_gen.common.values import ABSENT, Json
from squadron_gen.syntax.diagnostics import Span

# Values


class Const(NamedTuple):
    value: Json


class Need(IntEnum):
    """How far a step depends on a value that it reads being there."""

    OPTIONAL = 0
    # In a prompt or a gate: a missing field draws a warning.
    SHOWN = 1
    # A step that has completed must have the field.
    FIELD = 2
    # It must not be absent, for whatever reason.
    VALUE = 3


class Ref(NamedTuple):
    """A resolved reference. An argument with no name is all the arguments."""

    source: Literal["arg", "env", "loop", "step", "run", "tool"]
    name: str
    path: tuple[str, ...]
    span: Span
    # For a step: the attribute of its result, and the step's number in its file.
    field: str = ""
    target: int = -1
    # For `$id` alone, whose numbers go into text as the step printed them.
    as_printed: bool = False
    filters: tuple[Filter, ...] = ()
    need: Need = Need.OPTIONAL


# What `$run` has, and the runtime's names for it.
RUN_VALUES = {
    "id": "id",
    "url": "url",
    "costUsd": "cost_usd",
    "status": "status",
    "error": "error",
}


class Text(NamedTuple):
    parts: tuple[str | Ref, ...]
    is_json: bool = False
    # The field that it stands in, if that takes only some words or numbers.
    choice: str = ""
    # The file that it was read from, as the pipeline names it.
    file: str = ""


class ListOf(NamedTuple):
    items: tuple["Value", ...]


class MapOf(NamedTuple):
    entries: Mapping[str, "Value"]


Value: TypeAlias = Const | Ref | Text | ListOf | MapOf


class Choice(NamedTuple):
    """A param in a field with fixed values. `only` are those that fit the step."""

    text: Text
    only: tuple[Json, ...]


class ReadAsLiteral(NamedTuple):
    """A `${...}` operand of a condition."""

    text: Text


class Operation(NamedTuple):
    """A comparison, `&&`, `||` or `!`."""

    operator: str
    operands: tuple["Condition", ...]


Condition: TypeAlias = Const | Ref | Text | ReadAsLiteral | Operation


# Actions


class CommandValue(NamedTuple):
    """A value in a command."""

    ref: Ref
    raw: bool
    arithmetic: bool


@dataclass(frozen=True, eq=False, repr=False)
class ShellCommand:
    """A command, as its text and the values in it."""

    parts: tuple[str | CommandValue, ...]
    is_bash: bool = False
    # For a `wait`, which runs it until it succeeds: the time between two tries.
    every: Value | None = None
    # Whether a `shell` key chose the shell.
    names_shell: bool = False

    @property
    def has_values(self) -> bool:
        return any(isinstance(part, CommandValue) for part in self.parts)

    def text_with(self, value: str) -> str:
        """With this text in the place of each value."""
        return "".join(part if isinstance(part, str) else value for part in self.parts)


@dataclass(frozen=True, eq=False, repr=False)
class WaitNode:
    """A wait for a length of time."""

    duration: Value


@dataclass(frozen=True, eq=False, repr=False)
class PythonNode:
    """A call of one of the project's functions."""

    # As package.module:function.
    call: str
    args: Mapping[str, Value]


@dataclass(frozen=True, eq=False, repr=False)
class ToolNode:
    """A declaration under `tools` or `mcp`. `options` are under the runtime's names."""

    name: str
    options: Mapping[str, Value]
    # The options of the gate at which each call waits. None if calls do not wait.
    confirm: Mapping[str, Json] | None
    readings: tuple["Reading", ...]
    # Whether its results may hold an outsider's text.
    untrusted: bool = field(default=False, kw_only=True)


@dataclass(frozen=True, eq=False, repr=False)
class CommandToolNode(ToolNode):
    """A tool that runs a command with the agent's arguments."""

    description: str
    args: Mapping[str, "Param"]
    command: ShellCommand
    is_sandboxed: bool = False
    network: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class McpServerNode(ToolNode):
    """It has the option `command` or `url`."""


class ToolGrant(NamedTuple):
    """An entry of a step's `tools`. The built-in `ask` has no declaration."""

    name: str
    tool: ToolNode | None
    # The one tool that is granted, of a server's.
    only: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Ask:
    """A question for an agent. `options` are under the runtime's names."""

    kind: Literal[ActionKind.SPAWN, ActionKind.DISPATCH]
    prompt: Value
    options: Mapping[str, Value]
    attachments: tuple[Mapping[str, Value], ...] = ()
    schema: Json = None
    tools: tuple[ToolGrant, ...] = ()


class Subtask(NamedTuple):
    """One action of a Squadron step: a task that calls this method of its `Step`."""

    method: str
    arguments: tuple[Value, ...]
    options: Mapping[str, Value]

    @property
    def kind(self) -> ActionKind:
        return KIND_OF_METHOD[self.method]

    def name(self, step_id: str) -> str:
        """The name of its task, if it is not what the step is mainly for."""
        return f"{step_id} {self.kind}"


@dataclass(frozen=True, eq=False, repr=False)
class Subtasks:
    """The first is what the step is for. `checkpoint` says when it pauses."""

    subtasks: tuple[Subtask, ...]
    checkpoint: str | Text | None = None


class RoundTest(NamedTuple):
    """A condition as a loop's `until` or `accept_if`, and how it was written."""

    condition: Condition
    text: str


class RoundLimits(NamedTuple):
    # A placeholder in either makes it a value that only a run knows.
    most: int | Value
    until: str | Value | RoundTest | None
    # The step whose verdict `until` reads.
    decider: str | None
    on_exhaust: str | Text
    accept_if: str | Value | RoundTest | None = None
    skip_if_met: bool | Text = False


@dataclass(frozen=True, eq=False, repr=False)
class Repeat:
    """Squadron's `loop`, which runs its steps in rounds."""

    steps: "Steps"
    rounds: RoundLimits
    commits: bool | Text
    # The dispatch that fixes what the last review left.
    resolve: Subtask | None = None


@dataclass(frozen=True, eq=False, repr=False)
class GateNode:
    """A question for a person."""

    prompt: Value
    options: Mapping[str, Value]
    fields: tuple[Mapping[str, Json], ...]


@dataclass(frozen=True, eq=False, repr=False)
class Transform:
    """A value that is worked out in the flow, with no task."""

    value: Value


@dataclass(frozen=True, eq=False, repr=False)
class Parallel:
    """Named lists of steps that run at the same time."""

    branches: Mapping[str, "Steps"]
    options: Mapping[str, Value]


class Best(NamedTuple):
    """How a loop picks the one turn whose work it keeps."""

    prefer: Literal["highest", "lowest", "first"]
    # It is read at the end of each turn. "first" has none.
    score: Ref | None


@dataclass(frozen=True, eq=False, repr=False)
class Loop:
    """Steps that run once for each item."""

    over: Value
    item: str
    index: str
    steps: "Steps"
    options: Mapping[str, Value]
    # The task that lists the items, for `each` and for a pool's `fan_out`.
    source: Subtask | None = None
    # A `fan_out` has a reducer, and takes all its turns at once.
    fan_in: str | Text | None = None
    best: Best | None = None

    @property
    def goes_past_failures(self) -> bool:
        """Whether an item that fails may be flagged, so that the others still run."""
        return self.options.get("on_item_failure", Const("stop")) != Const("stop")


@dataclass(frozen=True, eq=False, repr=False)
class Branch:
    """The default is a last arm whose condition is true."""

    arms: tuple[tuple[Condition, "Steps"], ...]


@dataclass(frozen=True, eq=False, repr=False)
class Group(Branch):
    """Steps that stand together: a branch with one arm, which is always taken."""

    options: Mapping[str, Value]

    @property
    def steps(self) -> "Steps":
        return self.arms[0][1]


@dataclass(frozen=True, eq=False, repr=False)
class End:
    """`fail` or `stop`. No step follows it, apart from those under `finally`."""

    message: Value
    fails: bool


@dataclass(frozen=True, eq=False, repr=False)
class Call:
    """A sub-pipeline, or the name of one that is known only at run time."""

    target: "Pipeline | Value"
    args: Mapping[str, Value]


@dataclass(frozen=True, eq=False, repr=False)
class Finally:
    """A pipeline's `finally`, which stands as the last of its top-level steps."""

    steps: "Steps"


@dataclass(frozen=True, eq=False, repr=False)
class InvalidStep:
    """A step that has had an error reported. It keeps its inner steps checkable."""

    bodies: tuple["Steps", ...] = ()


# The actions that are always one task, named after their step.
SingleTask: TypeAlias = ShellCommand | Ask | WaitNode | PythonNode
Action: TypeAlias = (
    SingleTask
    | Subtasks
    | Repeat
    | GateNode
    | Transform
    | Parallel
    | Loop
    | Branch
    | End
    | Call
    | Finally
    | InvalidStep
)


# Steps and pipelines


class RetryPolicy(NamedTuple):
    attempts: int
    # Seconds after each failure; the last is repeated.
    delays: tuple[float, ...]
    jitter: bool
    on: tuple[str, ...]


class Restart(NamedTuple):
    target: int
    when: Condition
    limit: int
    # None if it has no condition, and so is meant to run out. "report" if it does not say.
    on_exhaust: str | None


class Reading(NamedTuple):
    """A reference that a step makes, and what for."""

    ref: Ref
    # With "restart", it is read after the step, to tell whether to go round again.
    role: Literal["value", "condition", "restart"]


@dataclass(frozen=True, eq=False, repr=False)
class StepNode:
    """One step: its action, and the keys that any step may have."""

    id: str
    # The position among all the file's steps, in written order.
    number: int
    kind: str
    span: Span
    action: Action
    description: str
    when: Condition | None
    retry: RetryPolicy | None
    restart: Restart | None
    timeout: float | None
    on_error: str | None
    # "ask" or "always", if it says what a resume does after it was cut off.
    rerun: str | None
    permissions: str | None
    budget: Mapping[str, float]
    env: Mapping[str, Value]
    cwd: Value | None
    input: Value | None
    readings: tuple[Reading, ...]
    # Squadron's `loop` field, which repeats this one step.
    rounds: RoundLimits | None = None
    choices: tuple[Choice, ...] = ()
    tags: tuple[str, ...] = ()
    # Whether it says that it pushes, publishes or merges.
    ships: bool = False
    # Whether it has to pass on the files that are approved or shipped.
    check: bool = False
    # Whether its result may hold an outsider's text, and the sources that may reach it.
    untrusted: bool = False
    trusts: tuple[str, ...] = ()
    # The patterns of its own `writes`. An agent's options have them too.
    writes: tuple[str, ...] | None = None
    # The hosts that its sandbox may reach. An agent's options have them too.
    network: tuple[str, ...] = ()


Steps: TypeAlias = tuple[StepNode, ...]


class Param(NamedTuple):
    name: str
    default: Json = ABSENT
    required: bool = False
    type: str | None = None
    description: str = ""
    declared: bool = True
    untrusted: bool = False

    @property
    def declaration(self) -> dict[str, Json]:
        """The keys that are set, as a file would have them."""
        stated: dict[str, Json] = {
            "type": self.type or ABSENT,
            "required": self.required or ABSENT,
            "default": self.default,
            "description": self.description.strip() or ABSENT,
        }
        return {key: value for key, value in stated.items() if value is not ABSENT}

    @property
    def must_be_given(self) -> bool:
        return self.required and self.default is ABSENT


class Repository(TypedDict, total=False):
    url: str
    branch: str
    saveWork: Json


class DeployBlock(TypedDict, total=False):
    """A pipeline's `deploy` key. Each schedule and trigger has its `args`."""

    args: dict[str, Json]
    schedules: list[dict[str, Json]]
    triggers: list[dict[str, Json]]
    # The triggers on the forge are not among those. Each is here as its tag.
    forgeTriggers: list[str]
    tags: list[str]
    concurrency: int
    packages: list[str]
    setup: Json
    secrets: dict[str, str]
    git: dict[str, str]
    repository: Repository
    jobVariables: dict[str, Json]
    modelLimits: dict[str, int]
    pool: str
    resumeOnCrash: int
    # Either may be the word "none". `compiler/caps.py` adds the defaults.
    budget: Json
    maxWaiting: int | str
    # `gates` and `failures` name blocks, and `late` is in seconds. Each may be "none".
    notify: dict[str, Json]
    # Each is whole: its own keys, laid over these.
    environments: dict[str, "DeployBlock"]


class HostingKeys(TypedDict, total=False):
    """What `deploy`, `forge`, `signers` and `results` come to."""

    deploy: DeployBlock
    signers: str
    results: str
    forge: dict[str, str]


@dataclass(frozen=True, eq=False, repr=False)
class Pipeline:
    """One file, with those that it calls inside its steps."""

    name: str
    path: Path
    description: str
    params: Mapping[str, Param]
    steps: Steps
    env: Mapping[str, Value]
    # `cwd`, `on_error`, `agent`, `model`, `fallback`, `permissions` and `writes`.
    options: Mapping[str, Value]
    budget: Mapping[str, float]
    tools: Mapping[str, ToolNode]
    # Each secret's variable, and its Prefect block if it has one.
    secrets: Mapping[str, str | None]
    hosting: HostingKeys
    # What it was compiled from.
    text: str
    prompt_files: Mapping[Path, str]
    signers_file: Path | None

    @property
    def deploy(self) -> DeployBlock:
        return self.hosting.get("deploy", {})

    @property
    def main_steps(self) -> Steps:
        return tuple(s for s in self.steps if not isinstance(s.action, Finally))

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(self.outputs)

    @property
    def outputs(self) -> Mapping[str, Value]:
        """The map under `outputs`, which stands as the last of the main steps."""
        for step in self.main_steps[-1:]:
            match step.kind, step.action:
                case "outputs", Transform(value=MapOf(entries)):
                    return entries
        return {}

    @property
    def finally_steps(self) -> Steps:
        last = self.steps[-1].action if self.steps else None
        return last.steps if isinstance(last, Finally) else ()


def bodies(step: StepNode) -> tuple[Steps, ...]:
    """The lists of steps directly inside a step, within its own file."""
    match step.action:
        case Parallel(branches=branches):
            return tuple(branches.values())
        case Loop(steps=steps) | Repeat(steps=steps) | Finally(steps=steps):
            return (steps,)
        case Branch(arms=arms):
            return tuple(steps for _, steps in arms)
        case InvalidStep(bodies=inside):
            return inside
    return ()


def walk(steps: Steps) -> Iterator[StepNode]:
    """Every step of a list, inner ones too, in written order."""
    for step in steps:
        yield step
        for body in bodies(step):
            yield from walk(body)


def subtasks_of(action: Action) -> tuple[Subtask, ...]:
    """The tasks that a Squadron step runs itself, apart from its inner steps."""
    match action:
        case Subtasks(subtasks=subtasks):
            return subtasks
        case Loop(source=Subtask() as source):
            return (source,)
        case Repeat(commits=commits, resolve=resolve):
            each_round = [Subtask("commit_round", (), {})] * bool(commits)
            return (*each_round, *([resolve] if resolve else []))
    return ()


def rounds_of(step: StepNode) -> RoundLimits | None:
    return step.action.rounds if isinstance(step.action, Repeat) else step.rounds


def terms(condition: Condition) -> Iterator[Condition]:
    """The condition and every operand within it, in written order."""
    yield condition
    for operand in condition.operands if isinstance(condition, Operation) else ():
        yield from terms(operand)


def references_in(condition: Condition) -> Iterator[Ref]:
    for term in terms(condition):
        value = term.text if isinstance(term, ReadAsLiteral) else term
        parts = value.parts if isinstance(value, Text) else (value,)
        yield from (part for part in parts if isinstance(part, Ref))


def grants_of(step: StepNode) -> tuple[ToolGrant, ...]:
    return step.action.tools if isinstance(step.action, Ask) else ()


def isolate_of(step: StepNode) -> Mapping[str, Value]:
    """The keys that its `isolate` sets, if that is a map."""
    isolate = _isolate(step.action)
    return isolate.entries if isinstance(isolate, MapOf) else {}


def is_isolated(step: StepNode) -> bool:
    return _isolate(step.action) is not None


def _isolate(action: Action) -> Value | None:
    if isinstance(action, Loop | Parallel | Group):
        return action.options.get("isolate")
    return None


def commands_of(step: StepNode) -> list[ShellCommand]:
    """Its own command, its worktrees' `setup`, or those of the tools that it grants."""
    if isinstance(step.action, ShellCommand):
        return [step.action]
    if isinstance(setup := isolate_of(step).get("setup"), Const):
        return [ShellCommand((str(setup.value),), is_bash=True)]
    tools = (grant.tool for grant in grants_of(step))
    return [tool.command for tool in tools if isinstance(tool, CommandToolNode)]


def is_sandboxed_command(step: StepNode) -> bool:
    """Whether it is a `run`, a `python` or a poll that asks for the sandbox itself."""
    is_command = isinstance(step.action, ShellCommand | PythonNode)
    return is_command and step.permissions == "sandboxed"


def has_checkpoint(step: StepNode) -> bool:
    """Whether it may ask a person about a verdict, or when rounds or restarts run out."""
    action = step.action
    rounds = rounds_of(step)
    return bool(
        (isinstance(action, Subtasks) and action.checkpoint)
        or (rounds and rounds.on_exhaust not in ("fail", "skip"))
        or (step.restart and step.restart.on_exhaust == "ask")
    )


def child_of(step: StepNode) -> Pipeline | None:
    if isinstance(step.action, Call) and isinstance(step.action.target, Pipeline):
        return step.action.target
    return None


def family(pipeline: Pipeline) -> list[Pipeline]:
    """Every pipeline that this one calls, callees first and itself last."""
    found: dict[Pipeline, None] = {}

    def visit(current: Pipeline) -> None:
        for step in walk(current.steps):
            if (child := child_of(step)) and child not in found:
                visit(child)
        found[current] = None

    visit(pipeline)
    return list(found)


def family_steps(pipeline: Pipeline) -> Iterator[StepNode]:
    """Every step of the pipelines that this one calls, and then its own."""
    return (step for member in family(pipeline) for step in walk(member.steps))


def files_of(pipeline: Pipeline) -> list[Path]:
    """Its own file, those that it calls, and the prompt files of them all."""
    members = reversed(family(pipeline))
    return [path for each in members for path in (each.path, *each.prompt_files)]


def has_agents_or_subtasks(pipeline: Pipeline) -> bool:
    actions = (step.action for step in walk(pipeline.steps))
    return any(isinstance(action, Ask) or subtasks_of(action) for action in actions)


def may_call_model(step: StepNode) -> bool:
    """Whether the step or one inside it may. An unknown sub-pipeline may."""
    match step.action:
        case Call(target=Pipeline(steps=steps)):
            return any(map(may_call_model, steps))
        case Ask() | Call() | InvalidStep():
            return True
    own = (subtask.kind.has(Trait.CALLS_MODEL) for subtask in subtasks_of(step.action))
    return any(own) or any(may_call_model(s) for body in bodies(step) for s in body)


def may_stop(steps: Steps) -> bool:
    """Whether a `stop` among them, or in a file that they call, can end the run."""
    for step in walk(steps):
        if isinstance(step.action, End) and not step.action.fails:
            return True
        if (child := child_of(step)) and may_stop(child.main_steps):
            return True
    return False


def is_leaf(step: StepNode) -> bool:
    """Whether the step runs as a Prefect task."""
    return isinstance(step.action, SingleTask | Subtasks)


def late_target(step: StepNode) -> Value | None:
    """The name of the sub-pipeline that a run has to compile for this step."""
    target = step.action.target if isinstance(step.action, Call) else None
    return None if isinstance(target, Pipeline) else target
