"""What each template is given. Every `str` here is Python source already."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

Options = Mapping[str, str]


class View:
    template: ClassVar[str]
    # Whether it has a blank line on each side, even if it is one line long.
    stands_apart: ClassVar[bool] = False

    def __init_subclass__(cls, template: str) -> None:
        cls.template = template

    @property
    def is_blank(self) -> bool:
        """Whether it leaves no line."""
        return False

    def variables(self) -> Mapping[str, object]:
        """Those of its template."""
        return vars(self)


def written(statements: Sequence[View]) -> list[View]:
    return [each for each in statements if not each.is_blank]


@dataclass(eq=False)
class Guard:
    """An `if` that runs several steps of a list, or else skips them all."""


@dataclass
class StepResult:
    """How the code names a step and its result. A later step that reads it fills this in."""

    id: str
    variable: str = ""
    # The guards that every reader stands under, after the step. None if it has no reader.
    read_under: frozenset[Guard] | None = None

    def note_read(self, guards: Iterable[Guard] = ()) -> None:
        under = frozenset(guards)
        self.read_under = under if self.read_under is None else self.read_under & under


@dataclass
class ModuleView(View, template="module"):
    source: str
    docstring: str
    partial: str
    from_prefect: Sequence[str]
    loader: str
    # The names of each import statement.
    from_runtime: Sequence[Sequence[str]]
    constants: Sequence[tuple[str, str]]
    origins: Mapping[str, str]


@dataclass
class ToolView(View, template="tool"):
    name: str
    parameters: Options
    kind: str
    declaration: str


@dataclass
class TaskView(View, template="task"):
    method: str
    values: Sequence[str]
    options: Options
    parameters: Options
    # The variables for what it reads from results.
    fields: Options
    retry: Options
    name: str = ""
    title: str = ""
    docstring: str = ""


@dataclass
class SubPipelineView(View, template="subpipeline"):
    name: str
    parameters: Sequence[str]
    docstring: str
    body: Sequence[View]


@dataclass
class FlowView(SubPipelineView, template="flow"):
    title: str
    settings: Options


@dataclass
class ConfigureView(View, template="configure"):
    stands_apart = True

    settings: Options


@dataclass
class FunctionView(View, template="function"):
    name: str
    # With their annotations. After the container's own come those that it reads outside.
    parameters: dict[str, str]
    run_type: str = "Run"
    # The code that its caller gives for each of the latter.
    captured: dict[str, str] = field(default_factory=dict)
    # The variables for the fields of its item that steps read.
    fields: dict[str, str] = field(default_factory=dict)
    body: Sequence[View] = ()


@dataclass
class ChoicesView(View, template="choices"):
    stands_apart = True

    choices: Sequence[tuple[str, str, str]]

    @property
    def is_blank(self) -> bool:
        return not self.choices


@dataclass
class OnExitView(View, template="on_exit"):
    body: FunctionView


@dataclass
class OnStopView(View, template="on_stop"):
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
    options: Options


@dataclass
class OutputsView(View, template="outputs"):
    stands_apart = True

    values: str


@dataclass
class EndView(View, template="end"):
    run: str
    result: StepResult
    method: str
    message: str
    options: Options


@dataclass
class ScoreView(View, template="score"):
    value: str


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
class ContainerView(View, template="container"):
    run: str
    result: StepResult
    method: str
    name: str
    options: Options
    has_body: bool

    def variables(self) -> Mapping[str, object]:
        is_read = self.result.read_under is not None
        return {**vars(self), "is_named": self.has_body or is_read}


@dataclass
class BlockView(View, template="block"):
    container: ContainerView
    body: Sequence[View]


@dataclass
class RetriedView(View, template="retried"):
    run: str
    result: StepResult
    method: str
    body: FunctionView
    options: Options


@dataclass
class BranchView(View, template="branch"):
    parallel: str
    label: str
    function: str
    is_task: bool
    values: Options


@dataclass
class VariablesView(View, template="variables"):
    """Filled in by the later steps that read them. Empty, it leaves no line."""

    not_run: dict[str, None] = field(default_factory=dict)
    lookups: dict[str, str] = field(default_factory=dict)

    @property
    def is_blank(self) -> bool:
        return not (self.not_run or self.lookups)


@dataclass
class WhenView(View, template="when"):
    run: str
    result: StepResult
    test: str
    body: Sequence[View]
    # The step's `on_error`, if its test can fail.
    options: Options


@dataclass
class SkipView(View, template="skip"):
    run: str
    guard: Guard
    result: StepResult
    # For a container: the variables of the results inside it.
    before: VariablesView
    after: VariablesView
    options: Options

    def variables(self) -> Mapping[str, object]:
        under = self.result.read_under
        return {**vars(self), "is_read": under is not None and self.guard not in under}


@dataclass
class WhenAllView(View, template="when_all"):
    test: str
    body: Sequence[View]
    skipped: Sequence[SkipView]


@dataclass
class StopView(View, template="stop"):
    test: str
    # The same for all the steps that can stand under this one.
    shared_test: str
    guard: Guard = field(default_factory=Guard)
    skipped: list[SkipView] = field(default_factory=list)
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

    @property
    def is_blank(self) -> bool:
        return not self.arms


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
class CommentView(View, template="comment"):
    lines: Sequence[str]
    body: Sequence[View]
