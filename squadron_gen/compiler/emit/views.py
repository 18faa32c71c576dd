"""What each template is given. Every `str` here is Python source already."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

Options = Mapping[str, str]


class View:
    template: ClassVar[str]

    def __init_subclass__(cls, template: str) -> None:
        cls.template = template


@dataclass
class StepResult:
    """How the code names a step and its result. A later step that reads it fills this in."""

    id: str
    variable: str = ""


@dataclass
class Module(View, template="module"):
    source: str
    docstring: str
    partial: str
    from_prefect: Sequence[str]
    loader: str
    from_runtime: Sequence[str]
    aliased: Sequence[str]
    constants: Sequence[tuple[str, str]]


class Retries(NamedTuple):
    retries: int
    delays: str
    jitter: float | None
    on: Sequence[str]


@dataclass
class Task(View, template="task"):
    method: str
    arguments: Sequence[str]
    options: Options
    parameters: Options
    retry: Retries | None
    name: str = ""
    title: str = ""
    docstring: str = ""


@dataclass
class SubPipeline(View, template="subpipeline"):
    name: str
    parameters: Sequence[str]
    docstring: str
    settings: Options
    late_settings: Options
    body: Sequence[View]


@dataclass
class Flow(SubPipeline, template="flow"):
    title: str


@dataclass
class Function(View, template="function"):
    name: str
    # With their annotations. After the container's own come those that it reads outside.
    parameters: dict[str, str]
    captured: list[str] = field(default_factory=list)
    body: Sequence[View] = ()


@dataclass
class Opening(View, template="opening"):
    choices: Sequence[tuple[str, str, str]]
    marks_repository: bool
    commits: bool
    enters_branch: bool


@dataclass
class Step(View, template="step"):
    run: str
    result: StepResult
    task: str
    is_named_by_task: bool
    values: Options
    options: Options


@dataclass
class Transform(View, template="transform"):
    run: str
    result: StepResult
    value: str


@dataclass
class Gate(View, template="gate"):
    run: str
    result: StepResult
    prompt: str
    options: Options


@dataclass
class Checkpoint(View, template="checkpoint"):
    run: str
    id: str
    when: str


@dataclass
class Call(View, template="call"):
    run: str
    result: StepResult
    child: str
    args: str
    options: Options


@dataclass
class Loop(View, template="loop"):
    run: str
    result: StepResult
    method: str
    over: str
    turn: Function
    options: Options


@dataclass
class Block(View, template="block"):
    run: str
    result: StepResult
    method: str
    name: str
    body: Sequence[View]
    options: Options


@dataclass
class Retried(View, template="retried"):
    run: str
    result: StepResult
    method: str
    body: Function
    options: Options


class Branch(NamedTuple):
    label: str
    function: str
    is_task: bool
    arguments: Options


@dataclass
class Parallel(View, template="parallel"):
    run: str
    result: StepResult
    name: str
    branches: Sequence[Branch]
    options: Options


@dataclass
class When(View, template="when"):
    run: str
    result: StepResult
    test: str
    body: Sequence[View]


@dataclass
class If(View, template="if"):
    test: str
    body: Sequence[View]


@dataclass
class Arms(View, template="arms"):
    # The default has no test.
    arms: Sequence[tuple[str, Sequence[View]]]


@dataclass
class EmptyArm(View, template="empty_arm"):
    run: str


@dataclass
class Rounds(View, template="rounds"):
    run: str
    most: str
    body: Sequence[View]
    test: str
    exhausted: Sequence[View]


@dataclass
class Revision(View, template="revision"):
    run: str
    most: str
    options: Options
    body: Sequence[View]
    verdict: str
    exhausted: Sequence[View]


@dataclass
class Exhausted(View, template="exhausted"):
    run: str
    id: str
    reason: str
    # A word, or with `from_param` the code that gives one.
    choice: str
    from_param: bool


@dataclass
class Restart(View, template="restart"):
    start: str
    first: str
    stretches: Sequence[tuple[str, Sequence[View]]]
    body: Sequence[View]


@dataclass
class Jump(View, template="jump"):
    run: str
    id: str
    goes_back: bool
    start: str
    entry: str
    # None for the restart of a step inside the one that the jump follows.
    limit: int | None = None
    test: str = ""
    options: Options = field(default_factory=dict)


@dataclass
class Variables(View, template="variables"):
    """Filled in by the later steps that read them. Empty, it leaves no line."""

    not_run: dict[str, None] = field(default_factory=dict)
    lookups: dict[str, str] = field(default_factory=dict)


@dataclass
class Comment(View, template="comment"):
    lines: Sequence[str]
    body: Sequence[View]
