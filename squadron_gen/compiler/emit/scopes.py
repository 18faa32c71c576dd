"""Keep track of where in a flow the code stands, and turn references into variables.

A result is a variable of the function whose list of steps holds both its step and
the reader. Other functions get it as a parameter.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from squadron_gen.compiler import model
from squadron_gen.compiler.emit import views
from squadron_gen.compiler.emit.expressions import Expressions
from squadron_gen.compiler.emit.literals import literal
from squadron_gen.compiler.emit.names import snake
from squadron_gen.compiler.emit.tasks import Tasks, TaskUse
from squadron_gen.compiler.emit.unit import Unit, is_optional
from squadron_gen.compiler.frontend.resolver import PARALLEL_BRANCH
from squadron_gen.compiler.model import Pipeline, Ref, StepNode, Steps


@dataclass
class StepNames:
    """What the code has for one step."""

    result: views.StepResult
    # Around a container, for the results inside it that later steps read.
    before: views.VariablesView = field(default_factory=views.VariablesView)
    after: views.VariablesView = field(default_factory=views.VariablesView)
    # Whether its body is in the same function, and has run whole if the flow goes on.
    assigns_in_place: bool = False
    # Whether its variable starts from a result that an earlier go has left.
    starts_from_lookup: bool = False
    # For a `with` block that no `if` stands around: the code for its result.
    block_result: str = ""


@dataclass
class Frame:
    """A list of steps that is being written."""

    steps: Steps
    run: str
    # How many functions stand around it, apart from the pipeline's own.
    depth: int
    # Where results that are read before their steps have run get their first value.
    initial: views.VariablesView
    # The place for NOT_RUN, if those steps are sure to have no result yet.
    empty: views.VariablesView | None
    position: int = 0
    # Whether it is the body of a loop of rounds.
    is_repeated: bool = False
    # Those that the present step stands under.
    guards: list[views.Guard] = field(default_factory=list)


class _Place(NamedTuple):
    parent: StepNode | None
    steps: Steps
    position: int


class FlowExpressions(Expressions):
    """Expressions in a pipeline's function, and in those of its containers."""

    def __init__(self, unit: Unit, pipeline: Pipeline, tasks: Tasks) -> None:
        super().__init__(unit, pipeline)
        self.tasks, self.run = tasks, "run"
        self.frames: list[Frame] = []
        self.functions: list[views.FunctionView] = []
        # Results that a step's own later actions read, by their ids.
        self.own: dict[str, views.StepResult] = {}
        # Set by each reference whose code needs an open run.
        self.has_read_the_run = False
        self._open: list[views.FunctionView] = []
        # The parameters of the lambda that is being written, by their loop variables.
        self._in_lambda: dict[str, str] = {}
        # Where results are looked up once, for a function that has no steps.
        self._bindings: views.VariablesView | None = None
        self._places = dict(_places(pipeline.steps, None))
        self._numbered = {step.number: step for step in self._places}
        self._counts = Counter(step.id for step in self._places)
        self._shared_names: dict[object, str] = {}
        self._brought_out: dict[tuple[StepNode, str], views.StepResult] = {}
        self.names = {
            step: StepNames(views.StepResult(literal(step.id))) for step in self._places
        }

    @property
    def depth(self) -> int:
        return len(self._open)

    @contextmanager
    def running_as(self, run: str) -> Iterator[None]:
        outer, self.run = self.run, run
        yield
        self.run = outer

    @contextmanager
    def in_function(
        self, label: str, parameters: dict[str, str]
    ) -> Iterator[views.FunctionView]:
        name = self.unit.names.claim(snake(self.function.prefix + label), "steps")
        self._open.append(function := views.FunctionView(name, parameters))
        with self.running_as("run"):
            yield function
        self.functions.append(self._open.pop())

    @contextmanager
    def binding_results(self) -> Iterator[views.VariablesView]:
        """Gives the statements that look up each top-level result which is read."""
        self._bindings = bindings = views.VariablesView()
        yield bindings
        self._bindings = None

    def per_item(
        self, container: model.Loop | model.Parallel, value: model.Value, name: str
    ) -> str:
        """The value, as a function of an item and its position if it reads either."""
        if isinstance(container, model.Loop):
            own = [container.item, container.index]
        else:
            own = [PARALLEL_BRANCH]
        parts = value.parts if isinstance(value, model.Text) else ()
        refs = (part for part in parts if isinstance(part, Ref))
        if not any(ref.source == "loop" and ref.name in own for ref in refs):
            return self.value(value, name)
        if isinstance(container, model.Loop):
            parameters = [self.function.loop_variables[each] for each in own]
        else:
            parameters = [self._shared_name(PARALLEL_BRANCH, "branch", "name"), "_"]
        self._in_lambda = dict(zip(own, parameters, strict=False))
        code = self.value(value, name)
        self._in_lambda = {}
        return f"lambda {', '.join(parameters)}: {code}"

    def task_arguments(self, use: TaskUse) -> dict[str, str]:
        codes = {}
        for name in use.parameters:
            if name in use.results:
                codes[name] = self.result(use.results[name])
            else:
                codes[name] = self.reference(use.values[name], exact=name in use.exact)
        return codes

    def step_numbered(self, number: int) -> StepNode:
        return self._numbered[number]

    def reference(self, ref: Ref, *, exact: bool = False) -> str:
        is_required = self.is_required(ref)
        self.has_read_the_run |= is_required or ref.source in ("env", "run", "step")
        code = self._unfiltered(ref, exact or is_required)
        return self.required(self.filtered(code, ref), ref)

    def _unfiltered(self, ref: Ref, exact: bool) -> str:
        match ref.source:
            case "env":
                return f"{self.run}.env({literal(ref.name)})"
            case "run":
                return f"{self.run}.{ref.name}"
            case "step":
                return self.read_from(self.result(ref), ref)
            case "loop":
                return self._loop_value(ref)
        if not ref.name:
            return self.dug(self.mapping_of_arguments(ref._replace(filters=())), ref)
        param, name = self.pipeline.params[ref.name], self.function.params[ref.name]
        if self._open:
            self._capture(name, self.unit.annotation(param), 0)
        if exact and not ref.path and is_optional(param):
            self.has_read_the_run = True
            return f"{self.run}.given({literal(name)}, {name})"
        return self.dug(name, ref)

    def _loop_value(self, ref: Ref) -> str:
        """A field of the item is bound once, at the top of the loop's function."""
        if parameter := self._in_lambda.get(ref.name):
            return self.dug(parameter, ref)
        item = self.function.loop_variables[ref.name]
        depth = max(
            depth
            for depth, function in enumerate(self._open, 1)
            if item in function.parameters and item not in function.captured
        )
        turn = self._open[depth - 1]
        if not ref.path:
            self._capture(item, turn.parameters[item], depth)
            return item
        wanted = self.name_for(ref._replace(filters=()))
        name = self._shared_name((item, ref.path), wanted, "value")
        turn.fields[name] = self.dug(item, ref)
        if depth < self.depth:
            self._capture(name, self.unit.use("Json"), depth)
        return name

    def _shared_name(self, key: object, name: str, role: str) -> str:
        """One name for a value, in every function that has it."""
        if key not in self._shared_names:
            self._shared_names[key] = self.unit.names.claim(name, role)
        return self._shared_names[key]

    def mapping_of_arguments(self, ref: Ref) -> str:
        each = ref._replace(need=model.Need.OPTIONAL)
        return self.mapping(
            {n: each._replace(name=n) for n in self.pipeline.params}, ""
        )

    def _capture(self, name: str, annotation: str, depth: int, code: str = "") -> None:
        """Pass a variable of the function at that depth down to the present one.

        With `code`, the function at that depth has no such variable, and gives that.
        """
        for function in self._open[depth:]:
            if name not in function.parameters:
                function.parameters[name] = annotation
                function.captured[name] = code or name
            code = ""

    def result(self, ref: Ref) -> str:
        """The code for the whole result that a reference reads."""
        if own := self.own.get(ref.name):
            return self.variable(own, ref.name, "action")
        target = self._numbered[ref.target]
        if not (place := self._meeting_place(target)):
            return self._outside_result(target, ref.name)
        frame, holder = place
        has_run = self._places[holder].position < frame.position
        guards = frame.guards if has_run else []
        if holder is target and ref.name == target.id:
            names = self.names[target]
            if has_run and names.block_result and not names.result.variable:
                return self._block_result(frame, target)
            name = self.variable(names.result, target.id, guards=guards)
            if not has_run:
                self._initialise(frame, target, name)
        elif has_run and holder is not target:
            self.names[holder].result.note_read(guards)
            name = self._bring_out(frame, holder, target, ref.name)
        else:
            return self._lookup(self.run, target, ref.name)
        if frame.depth < self.depth:
            self._capture(name, self.unit.use("Result"), frame.depth)
        return name

    def _outside_result(self, target: StepNode, key: str) -> str:
        """For a step that no open list holds."""
        lookup = self._lookup(self.run, target, key)
        if self._bindings is None or self._places[target].parent or key != target.id:
            return lookup
        name = self.variable(self.names[target].result, key)
        self._bindings.lookups[name] = lookup
        return name

    def _block_result(self, frame: Frame, target: StepNode) -> str:
        """The block's own name gives its result, so that needs no variable."""
        names = self.names[target]
        names.result.note_read()
        if frame.depth == self.depth:
            return names.block_result
        name = self._shared_name(target, snake(self.label(target.id)), "result")
        self._capture(name, self.unit.use("Result"), frame.depth, names.block_result)
        return name

    def variable(
        self,
        result: views.StepResult,
        step_id: str,
        role: str = "result",
        *,
        guards: Iterable[views.Guard] = (),
    ) -> str:
        """`guards` are those that the reader stands under, if it follows the step."""
        result.note_read(guards)
        label = snake(self.label(step_id))
        result.variable = result.variable or self.unit.names.claim(label, role)
        return result.variable

    def _meeting_place(self, target: StepNode) -> tuple[Frame, StepNode] | None:
        """The innermost open list that holds the step, and its step there that does."""
        holder = target
        while True:
            parent, steps, _ = self._places[holder]
            if frame := next((f for f in self.frames if f.steps is steps), None):
                return frame, holder
            if not parent:
                return None
            holder = parent

    def _initialise(self, frame: Frame, target: StepNode, name: str) -> None:
        if frame.empty and (self._counts[target.id] == 1 or frame is self.frames[0]):
            frame.empty.not_run[name] = None
        else:
            frame.initial.lookups[name] = self._lookup(frame.run, target, target.id)
            self.names[target].starts_from_lookup = True

    def _bring_out(
        self, frame: Frame, holder: StepNode, target: StepNode, key: str
    ) -> str:
        """A variable for a result inside a container, for the steps after that."""
        around, inner = self.names[holder], self.names[target]
        if (
            around.assigns_in_place
            and self._places[target].parent is holder
            and self._counts[key] == 1
            and not inner.starts_from_lookup
        ):
            name = self.variable(inner.result, key)
            around.before.not_run[name] = None
        else:
            result = self._brought_out.setdefault((holder, key), views.StepResult(""))
            name = self.variable(result, key)
            around.after.lookups[name] = self._lookup(frame.run, target, key)
        return name

    def _lookup(self, run: str, target: StepNode, key: str) -> str:
        """Ask the run. The step is named by its task or a constant, which mypy checks."""
        result, uses = self.names[target].result, self.tasks.uses.get(target, [])
        if uses and uses[0].id == target.id and uses[0].is_named_by_task:
            name = uses[0].task.name
        else:
            name = result.id = self.unit.constant(target.id, literal(target.id))
        turn = key.removeprefix(f"{target.id}_") if key != target.id else ""
        return f"{run}.result_of({name}{f', turn={int(turn)}' if turn else ''})"


def _places(steps: Steps, parent: StepNode | None) -> Iterator[tuple[StepNode, _Place]]:
    for position, step in enumerate(steps):
        yield step, _Place(parent, steps, position)
        for body in model.bodies(step):
            yield from _places(body, step)
