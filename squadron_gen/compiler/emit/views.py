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
class ModuleView(View, template="module"):
    source: str
    docstring: str
    partial: str
    from_prefect: Sequence[str]
    loader: str
    from_runtime: Sequence[str]
    aliased: Sequence[str]
    constants: Sequence[tuple[str, str]]
    origins: Mapping[str, str]


@dataclass
class ToolView(View, template="tool"):
    name: str
    parameters: Options
    kind: str
    declaration: str


class Retries(NamedTuple):
    retries: int
    delays: str
    jitter: float | None
    on: Sequence[str]


@dataclass
class TaskView(View, template="task"):
    method: str
    arguments: Sequence[str]
    options: Options
    parameters: Options
    retry: Retries | None
    name: str = ""
    title: str = ""
    docstring: str = ""


@dataclass
class SubPipelineView(View, template="subpipeline"):
    name: str
    parameters: Sequence[str]
    docstring: str
    settings: Options
    late_settings: Options
    body: Sequence[View]


@dataclass
class FlowView(SubPipelineView, template="flow"):
    title: str


@dataclass
class FunctionView(View, template="function"):
    name: str
    # With their annotations. After the container's own come those that it reads outside.
    parameters: dict[str, str]
    captured: list[str] = field(default_factory=list)
    body: Sequence[View] = ()


@dataclass
class OpeningView(View, template="opening"):
    choices: Sequence[tuple[str, str, str]]
    marks_repository: bool
    commits: bool
    enters_branch: bool


@dataclass
class OnExitView(View, template="on_exit"):
    body: FunctionView


@dataclass
class StepView(View, template="step"):
    run: str
    result: StepResult
    task: str
    is_named_by_task: bool
    values: Options
    options: Options


@dataclass
class TransformView(View, template="transform"):
    run: str
    result: StepResult
    value: str
    on_error: str = ""


@dataclass
class GateView(View, template="gate"):
    run: str
    result: StepResult
    prompt: str
    options: Options


@dataclass
class CheckpointView(View, template="checkpoint"):
    run: str
    id: str
    when: str


@dataclass
class CallView(View, template="call"):
    run: str
    result: StepResult
    child: str
    args: str
    options: Options


@dataclass
class LoopView(View, template="loop"):
    run: str
    result: StepResult
    method: str
    over: str
    turn: FunctionView
    options: Options


@dataclass
class BlockView(View, template="block"):
    run: str
    result: StepResult
    method: str
    name: str
    body: Sequence[View]
    options: Options


@dataclass
class RetriedView(View, template="retried"):
    run: str
    result: StepResult
    method: str
    body: FunctionView
    options: Options


class BranchView(NamedTuple):
    label: str
    function: str
    is_task: bool
    arguments: Options


@dataclass
class ParallelView(View, template="parallel"):
    run: str
    result: StepResult
    name: str
    branches: Sequence[BranchView]
    options: Options


@dataclass
class WhenView(View, template="when"):
    run: str
    result: StepResult
    test: str
    body: Sequence[View]
    # The step's own, if its test can fail.
    on_error: str = ""


class Skipped(NamedTuple):
    result: StepResult
    # For a container: the variables of the results inside it.
    before: View
    after: View


@dataclass
class StopView(View, template="stop"):
    run: str
    test: str
    # The same for all the steps that can stand under this one.
    shared_test: str
    skipped: list[Skipped] = field(default_factory=list)
    body: list[View] = field(default_factory=list)


@dataclass
class BreakView(View, template="break"):
    test: str


@dataclass
class VerdictsReadView(View, template="verdicts_read"):
    run: str
    results: Sequence[str]


@dataclass
class ShipsView(View, template="ships"):
    run: str
    result: StepResult


@dataclass
class IfView(View, template="if"):
    test: str
    body: Sequence[View]


@dataclass
class ArmsView(View, template="arms"):
    # The default has no test.
    arms: Sequence[tuple[str, Sequence[View]]]


@dataclass
class EmptyArmView(View, template="empty_arm"):
    run: str


@dataclass
class RoundsView(View, template="rounds"):
    run: str
    # Empty for a loop with no `until`, whose one round has to go well.
    most: str
    options: Options
    body: Sequence[View]
    test: str
    exhausted: Sequence[View]


@dataclass
class RevisionView(View, template="revision"):
    run: str
    most: str
    options: Options
    body: Sequence[View]
    test: str
    # What `accepts` is given.
    accepted: str
    exhausted: Sequence[View]


@dataclass
class ExhaustedView(View, template="exhausted"):
    run: str
    id: str
    reason: str
    # A word, or with `from_param` the code that gives one.
    choice: str
    from_param: bool


@dataclass
class RestartView(View, template="restart"):
    start: str
    first: str
    stretches: Sequence[tuple[str, Sequence[View]]]
    body: Sequence[View]


@dataclass
class JumpView(View, template="jump"):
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
class VariablesView(View, template="variables"):
    """Filled in by the later steps that read them. Empty, it leaves no line."""

    not_run: dict[str, None] = field(default_factory=dict)
    lookups: dict[str, str] = field(default_factory=dict)


@dataclass
class CommentView(View, template="comment"):
    lines: Sequence[str]
    body: Sequence[View]
