"""Prepare the statements of one step, and the functions of its containers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial
from typing import assert_never

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.compiler import model
from squadron_gen.compiler.commits import may_commit
from squadron_gen.compiler.emit import views
from squadron_gen.compiler.emit.conditions import Conditions, may_fail, without_places
from squadron_gen.compiler.emit.isolation import options_with_isolate
from squadron_gen.compiler.emit.literals import comment, literal, sentences
from squadron_gen.compiler.emit.names import snake
from squadron_gen.compiler.emit.options import (
    budget_option,
    child_arguments,
    container_options,
    gate_options,
)
from squadron_gen.compiler.emit.outcomes import EarlierGates, verdicts_read
from squadron_gen.compiler.emit.rounds import rounds_loop
from squadron_gen.compiler.emit.scopes import FlowExpressions, Frame
from squadron_gen.compiler.emit.tasks import TaskUse
from squadron_gen.compiler.folding import known_outcome
from squadron_gen.compiler.model import StepNode, Steps
from squadron_gen.compiler.stops import steps_read, stopping_gates

Body = list[views.View]

# Python allows twenty nested blocks in a function. Deeper bodies get one of their own.
_MOST_BLOCKS = 8


class StepWriter:
    def __init__(self, write: FlowExpressions) -> None:
        self.write, self.conditions = write, Conditions(write)
        self._blocks = 0

    def statements(self, frame: Frame) -> Body:
        raise NotImplementedError

    @contextmanager
    def nested(self, blocks: int) -> Iterator[None]:
        self._blocks += blocks
        yield
        self._blocks -= blocks

    @contextmanager
    def _open(
        self,
        steps: Steps,
        *,
        is_cleared: bool,
        empty: views.VariablesView | None = None,
    ) -> Iterator[Frame]:
        """`is_cleared`: the results of its earlier goes are dropped as it starts."""
        write, initial = self.write, views.VariablesView()
        is_empty = is_cleared and all(frame.empty for frame in write.frames)
        write.frames.append(
            Frame(
                steps,
                write.run,
                write.depth,
                initial,
                (empty or initial) if is_empty else None,
            )
        )
        yield write.frames[-1]
        write.frames.pop()

    def block(self, steps: Steps, *, is_cleared: bool) -> Body:
        with self._open(steps, is_cleared=is_cleared) as frame:
            return [frame.initial, *self.statements(frame)]

    def on_exit(self, steps: Steps) -> Body:
        """Call before any list is open: the function reads results as they are at the end."""
        if not steps:
            return []
        with self._function("finally_steps", {}) as function:
            function.body = self.block(steps, is_cleared=True)
        return [views.OnExitView(function)]

    def on_stop(self, pipeline: model.Pipeline) -> Body:
        """The `outputs` again, for after a `stop`. Call it as `on_exit` is called."""
        steps = (s for each in model.family(pipeline) for s in model.walk(each.steps))
        # A file that is chosen at run time may have a `stop` too.
        may_stop = model.may_stop(pipeline.main_steps) or any(
            map(model.late_target, steps)
        )
        if not (pipeline.outputs and may_stop):
            return []
        with (
            self._function("outputs_after_stop", {}) as function,
            self.write.binding_results() as results,
        ):
            values = self._if_reached(model.MapOf(pipeline.outputs), "output")
            function.body = [results, views.OutputsView(values)]
        return [views.OnStopView(function)]

    def _if_reached(self, value: model.Value, name: str) -> str:
        """Code that gives None if a step that the value needs has not run."""
        if isinstance(value, model.MapOf):
            pairs = (
                f"{literal(key)}: {self._if_reached(item, f'{name}_{key}')}"
                for key, item in value.entries.items()
            )
            return "{" + ", ".join(pairs) + "}"
        if isinstance(value, model.ListOf):
            items = (self._if_reached(item, name) for item in value.items)
            return "[" + ", ".join(items) + "]"
        needed = (
            ref
            for ref in model.references_in(value)
            if ref.source == "step" and all(f.name != "default" for f in ref.filters)
        )
        tests = dict.fromkeys(f"{self.write.result(ref)}.status" for ref in needed)
        code = self.write.value(value, name)
        return f"{code} if {' and '.join(tests)} else None" if tests else code

    def step(self, step: StepNode) -> Body:
        write, names = self.write, self.write.names[step]
        test = self.test_of(step)
        body = self._work(step)
        if test:
            options = self._skip_options(step)
            body = [views.WhenView(write.run, names.result, test, body, options)]
        if test or write.frames[-1].guards:
            names.block_result = ""
        verdicts = verdicts_read(_deciding(step), write)
        return [*self._described(step, [names.before, *verdicts, *body]), names.after]

    def steps_under_one_test(self, frame: Frame, count: int) -> Body:
        """From the frame's position on, for steps that `shares_test` has matched."""
        write, first = self.write, frame.position
        steps = frame.steps[first : first + count]
        test = self.test_of(steps[0])
        verdicts = verdicts_read(steps_read([steps[0].when]), write)
        frame.guards.append(guard := views.Guard())
        body: Body = []
        for frame.position, step in enumerate(steps, first):
            names = write.names[step]
            body += self._described(step, [names.before, *self._work(step)])
            body.append(names.after)
            names.block_result = ""
        frame.guards.pop()
        skipped = [self.skip(step, guard, self._skip_options(step)) for step in steps]
        return [*verdicts, views.WhenAllView(test, body, skipped)]

    def shares_test(self, first: StepNode, step: StepNode) -> bool:
        """Whether testing the first step's condition once does for a later step too."""
        if not (first.when and step.when) or known_outcome(first.when):
            return False
        if without_places(first.when) != without_places(step.when):
            return False
        if may_fail(first.when) and self._failure_is_tolerated(first):
            return False  # A missing field has to fail each of them.
        # These say that they act on further verdicts, whether they run or not.
        return not any(_deciding_besides_when(each) for each in (first, step))

    def test_of(self, step: StepNode) -> str:
        """The code for its `when`. Empty if it always runs."""
        if not step.when or known_outcome(step.when):
            return ""
        return self.conditions.test(step.when)

    def skip(
        self, step: StepNode, guard: views.Guard, options: views.Options
    ) -> views.SkipView:
        run, names = self.write.run, self.write.names[step]
        return views.SkipView(
            run, guard, names.result, names.before, names.after, options
        )

    def _skip_options(self, step: StepNode) -> dict[str, str]:
        """A step whose test reads a missing field fails, even as it is skipped."""
        if not may_fail(step.when):
            return {}
        is_guard = isinstance(step.action, model.GateNode | model.End)
        if is_guard and self._failure_is_tolerated(step):
            # A guard whose condition cannot be told must not let the run through.
            return {"on_error": literal("fail")}
        return _on_error(step)

    def _work(self, step: StepNode) -> Body:
        """What the step does once its condition holds."""
        write = self.write
        options = _on_error(step) | budget_option(step.budget, write)
        if rounds := step.rounds:
            own_rounds = partial(self._own_rounds, step, rounds)
            body = [self._container(step, "repeat", options, own_rounds, "rounds")]
        else:
            body = self._action(step, options)
        if step.ships:
            return [views.ShipsView(write.run, write.names[step].result), *body]
        return body

    def _described(self, step: StepNode, body: Body) -> Body:
        """Under the step's description, unless its task's docstring holds that."""
        uses = self.write.tasks.uses.get(step, [])
        if not step.description.strip() or (uses and uses[0].task.docstring):
            return body
        lines = sentences(step.description).split("\n")
        return [views.CommentView([*map(comment, lines)], body)]

    def _action(self, step: StepNode, options: dict[str, str]) -> Body:
        write, action = self.write, step.action
        run, result, label = write.run, write.names[step].result, write.label(step.id)
        match action:
            case (
                model.ShellCommand()
                | model.Ask()
                | model.WaitNode()
                | model.PythonNode()
                | model.Subtasks(subtasks=(_,), checkpoint=None)
            ):
                return [self._task(step, write.tasks.uses[step][0], options, result)]
            case model.Subtasks():
                options = options | self._ask_if_failed(step, action)
                return [
                    self._container(
                        step,
                        "group",
                        options,
                        partial(self._actions, step, action),
                        "actions",
                    )
                ]
            case model.Transform() if step.kind == "outputs":
                return [views.OutputsView(write.value(action.value, "output"))]
            case model.End():
                message = write.value(action.message, f"{label}_message")
                return [views.EndView(run, result, step.kind, message, _on_error(step))]
            case model.Transform():
                return [
                    views.TransformView(
                        run,
                        result,
                        write.value(action.value, f"{label}_template"),
                        _on_error(step),
                    )
                ]
            case model.GateNode():
                prompt = write.value(action.prompt, f"{label}_prompt")
                return [
                    views.GateView(
                        run, result, prompt, gate_options(step, action, write) | options
                    )
                ]
            case model.Repeat():
                options = container_options(step, write) | options
                return [
                    self._container(
                        step,
                        "repeat",
                        options,
                        partial(self._rounds, step, action),
                        "rounds",
                    )
                ]
            case model.Group():
                options = (
                    options_with_isolate(action, label, write)
                    | container_options(step, write)
                    | options
                )
                steps = partial(self.block, action.steps, is_cleared=False)
                return [self._container(step, "steps", options, steps, "steps")]
            case model.Branch():
                options = container_options(step, write) | options
                return [
                    self._container(
                        step, "branch", options, partial(self._arms, action), "arms"
                    )
                ]
            case model.Parallel():
                return [self._parallel(step, action, options)]
            case model.Loop():
                return self._loop(step, action, options)
            case model.Call():
                child = child_arguments(step, action, write)
                return [
                    views.CallView(
                        run, result, *child, container_options(step, write) | options
                    )
                ]
            case model.Finally():
                return []  # `on_exit` has it, before the first step.
            case model.InvalidStep():
                raise AssertionError("a pipeline with errors is never written")
        assert_never(action)

    def _task(
        self,
        step: StepNode,
        use: TaskUse,
        options: dict[str, str],
        result: views.StepResult | None = None,
    ) -> views.StepView:
        if step.rerun:
            options = options | {"rerun": literal(step.rerun)}
        if step.check:
            options = options | {"check": literal(True)}
        values = self.write.task_arguments(use)
        result = result or views.StepResult(literal(use.id))
        return views.StepView(
            self.write.run, result, use.task.name, use.is_named_by_task, values, options
        )

    def _container(
        self,
        step: StepNode,
        method: str,
        options: dict[str, str],
        body: Callable[[], Body],
        role: str,
    ) -> views.View:
        """A `with` block, unless its body has to be a function."""
        write, names, label = (
            self.write,
            self.write.names[step],
            self.write.label(step.id),
        )
        # A step's own rounds hold its result's variable, so stay in one function.
        is_deep = self._blocks >= _MOST_BLOCKS and not step.rounds
        if "retry" in options or "isolate" in options or is_deep:
            with self._function(f"{label}_{role}", {}) as function:
                function.run_type = "Round" if method == "repeat" else "Run"
                function.body = body()
            return views.RetriedView(write.run, names.result, method, function, options)
        names.assigns_in_place = not self._failure_is_tolerated(step)
        name = write.unit.names.claim(snake(label), role)
        with write.running_as(name), self.nested(2):
            statements = body()
        return self._with_block(step, method, name, options, statements)

    def _with_block(
        self,
        step: StepNode,
        method: str,
        name: str,
        options: dict[str, str],
        body: Body,
    ) -> views.BlockView:
        run, names = self.write.run, self.write.names[step]
        has_body = bool(views.written(body))
        names.block_result = f"{name}.result"
        return views.BlockView(
            views.ContainerView(run, names.result, method, name, options, has_body),
            body,
        )

    @contextmanager
    def _function(
        self, label: str, parameters: dict[str, str]
    ) -> Iterator[views.FunctionView]:
        with (
            self.nested(-self._blocks),
            self.write.in_function(label, parameters) as function,
        ):
            yield function

    def _actions(self, step: StepNode, subtasks: model.Subtasks) -> Body:
        """Nothing is committed before the checkpoint is passed."""
        write, (main, *rest) = self.write, self.write.tasks.uses[step]
        result = views.StepResult(literal(step.id))
        body: Body = [self._task(step, main, {}, result)]
        write.own[step.id] = result
        body += [self._task(step, use, {}) for use in rest]
        del write.own[step.id]
        if subtasks.checkpoint:
            at = sum(
                not subtask.kind.has(Trait.COMMITS) for subtask in subtasks.subtasks
            )
            when = write.setting(subtasks.checkpoint, step.id)
            body.insert(at, views.CheckpointView(write.run, literal(step.id), when))
        return body

    def _ask_if_failed(
        self, step: StepNode, subtasks: model.Subtasks
    ) -> dict[str, str]:
        if step.rounds or not (
            subtasks.checkpoint and self._failure_is_tolerated(step)
        ):
            return {}
        if isinstance(subtasks.checkpoint, model.Text):
            return {
                "ask_if_failed": f'{self.write.value(subtasks.checkpoint, step.id)} != "never"'
            }
        return {"ask_if_failed": literal(True)}

    def _own_rounds(self, step: StepNode, rounds: model.RoundLimits) -> Body:
        """Squadron's `loop` field, which repeats one step."""
        write, names = self.write, self.write.names[step]
        body = self._action(step, {})

        @cache
        def verdict() -> str:
            if not rounds.decider:
                return ""
            if rounds.skip_if_met:
                return write.reference(_verdict_of(step))
            # Unless a step has read it already, the loop's result needs no variable.
            match body:
                case [views.BlockView()] if not names.result.variable:
                    return f"{names.block_result}.verdict"
                case [views.StepView() as call] if not names.result.variable:
                    call.result = views.StepResult(names.result.id)
                    return f"{write.variable(call.result, step.id)}.verdict"
            return f"{write.variable(names.result, step.id)}.verdict"

        return [rounds_loop(step, rounds, body, verdict, write)]

    def _rounds(self, step: StepNode, repeat: model.Repeat) -> Body:
        write, rounds = self.write, repeat.rounds
        uses = list(write.tasks.uses.get(step, []))
        in_place = write.names[step].before if write.run != "run" else None

        def verdict() -> str:
            inside = (*repeat.steps, *model.walk(repeat.steps))
            decider = next((each for each in inside if each.id == rounds.decider), None)
            if rounds.skip_if_met:
                # It is read even if no round has run.
                frame.position = 0
            return write.reference(_verdict_of(decider)) if decider else ""

        with self._open(repeat.steps, is_cleared=True, empty=in_place) as frame:
            frame.is_repeated = True
            body = self.statements(frame)
            rejected = EarlierGates(stopping_gates(step)).test(write.run, set())
            goes_on = [f"not {rejected}"] if rejected else []
            if repeat.commits:
                commit = self._task(step, uses.pop(0), {})
                tests = list(goes_on)
                if isinstance(repeat.commits, model.Text):
                    tests.append(write.value(repeat.commits, step.id))
                body.append(
                    views.IfView(" and ".join(tests), [commit]) if tests else commit
                )
            out = [frame.initial, rounds_loop(step, rounds, body, verdict, write)]
            for resolve in uses:
                call = self._task(step, resolve, {"on_error": literal("fail")})
                out.append(
                    views.IfView(
                        " and ".join([*goes_on, f"{write.run}.has_open_findings"]),
                        [call],
                    )
                )
        return out

    def _arms(self, branch: model.Branch) -> Body:
        written: list[tuple[model.Condition, Steps]] = []
        for test, steps in branch.arms:
            # Arms that do nothing would be the same code twice.
            if written and not steps and not written[-1][1]:
                test = model.Operation("||", (written.pop()[0], test))
            written.append((test, steps))
        arms: list[tuple[str, Body]] = []
        for position, (test, steps) in enumerate(written, 1):
            is_default = known_outcome(test) and position == len(written)
            code = "" if is_default else self.conditions.checked(test)
            body: Body = (
                self.block(steps, is_cleared=False)
                if steps
                else [views.EmptyArmView(self.write.run)]
            )
            if is_default and not arms:
                return body
            arms.append((code, body))
        return [views.ArmsView(arms)]

    def _parallel(
        self, step: StepNode, action: model.Parallel, last: dict[str, str]
    ) -> views.View:
        write = self.write
        options = (
            options_with_isolate(action, step.id, write)
            | container_options(step, write)
            | last
        )
        name = write.unit.names.claim(snake(write.label(step.id)), "branches")
        branches: Body = [
            self._branch(step, name, label, steps)
            for label, steps in action.branches.items()
        ]
        return self._with_block(step, "parallel", name, options, branches)

    def _branch(
        self, parallel: StepNode, name: str, label: str, steps: Steps
    ) -> views.BranchView:
        """`name` is that of the parallel's block."""
        if use := self._only_task(parallel, steps):
            values = self.write.task_arguments(use)
            return views.BranchView(name, literal(label), use.task.name, True, values)
        with self._function(f"{label}_branch", {}) as function:
            function.body = self.block(steps, is_cleared=False)
        return views.BranchView(
            name, literal(label), function.name, False, function.captured
        )

    def _only_task(self, parallel: StepNode, steps: Steps) -> TaskUse | None:
        """The task of a branch that needs no function, since it is that task alone."""
        if len(steps) != 1 or not isinstance(
            (step := steps[0]).action, model.SingleTask
        ):
            return None
        (use,) = self.write.tasks.uses[step]
        has_more = (
            step.when
            or use.may_fail(self.write)
            or step.restart
            or step.rounds
            or step.on_error
            or step.budget
            or step.rerun
            or step.ships
            or step.check
        )
        is_shared = step.description.strip() and not use.task.docstring
        results = use.results.values()
        reads_within = any(ref.target >= parallel.number for ref in results)
        return (
            None
            if has_more or is_shared or reads_within or not use.is_named_by_task
            else use
        )

    def _loop(self, step: StepNode, loop: model.Loop, last: dict[str, str]) -> Body:
        write, label, listing = self.write, self.write.label(step.id), []
        for use in write.tasks.uses.get(step, []):
            write.own[use.id] = views.StepResult(literal(use.id))
            on_error = {key: code for key, code in last.items() if key == "on_error"}
            listing.append(self._task(step, use, on_error, write.own[use.id]))
        over = write.value(loop.over, f"{label}_items")
        write.own.clear()
        names = write.function.loop_variables
        kind = "str" if loop.fan_in else write.unit.use("Json")
        with self._function(
            f"{label}_turn", {names[loop.item]: kind, names[loop.index]: "int"}
        ) as turn:
            turn.body = self._turn(loop)
        options = {"fan_in": write.setting(loop.fan_in, label)} if loop.fan_in else {}
        if loop.best:
            options["prefer"] = literal(loop.best.prefer)
        options |= options_with_isolate(loop, label, write)
        if not (loop.fan_in or loop.best):
            options |= self._item_options(step, loop)
        options |= container_options(step, write) | last
        method, result = "best_of" if loop.best else step.kind, write.names[step].result
        return [
            *listing,
            views.LoopView(write.run, result, method, over, turn, options),
        ]

    def _turn(self, loop: model.Loop) -> Body:
        with self._open(loop.steps, is_cleared=True) as frame:
            body = [frame.initial, *self.statements(frame)]
            if loop.best and loop.best.score:
                body.append(views.ScoreView(self.write.reference(loop.best.score)))
        return body

    def _item_options(self, step: StepNode, loop: model.Loop) -> dict[str, str]:
        """What the run has to know of a loop's steps before it starts an item."""
        options, limit = {}, loop.options.get("max_concurrent", model.Const(1))
        is_sequential = limit == model.Const(1)
        may_be_sequential = is_sequential or not isinstance(limit, model.Const)
        may_reject = may_be_sequential and any(map(stopping_gates, loop.steps))
        goes_on = loop.goes_past_failures or may_reject
        if goes_on and not model.is_isolated(step) and self._may_commit:
            options["set_aside"] = literal(True)
        if not is_sequential and model.may_stop(loop.steps):
            options["may_stop"] = literal(True)
        return options

    @cached_property
    def _may_commit(self) -> bool:
        every = (model.walk(pipeline.steps) for pipeline in self.write.unit.pipelines)
        return any(may_commit(step) for steps in every for step in steps)

    def _failure_is_tolerated(self, step: StepNode) -> bool:
        return step.on_error != "fail" if step.on_error else step in self._tolerated

    @cached_property
    def _tolerated(self) -> set[StepNode]:
        """The steps of the lists that go on past a failure."""
        pipeline, stop = self.write.pipeline, model.Const("fail")
        actions = (each.action for each in model.walk(pipeline.steps))
        lists = [each.steps for each in actions if isinstance(each, model.Repeat)]
        if pipeline.options.get("on_error", stop) != stop:
            lists.append(pipeline.steps)
        return {step for steps in lists for step in steps}


def _on_error(step: StepNode) -> dict[str, str]:
    return {"on_error": literal(step.on_error)} if step.on_error else {}


def _deciding(step: StepNode) -> list[model.Ref]:
    """The results that its `when` and its arms' conditions read, or that it reduces."""
    return [*steps_read([step.when]), *_deciding_besides_when(step)]


def _deciding_besides_when(step: StepNode) -> list[model.Ref]:
    arms = step.action.arms if isinstance(step.action, model.Branch) else ()
    tests = [test for test, _ in arms]
    legs = (
        leg
        for subtask in model.subtasks_of(step.action)
        if subtask.kind in (ActionKind.MOST_SEVERE, ActionKind.FINDINGS_ADDRESSED)
        for leg in subtask.arguments
        if isinstance(leg, model.Ref)
    )
    return [*steps_read(tests), *legs]


def _verdict_of(step: StepNode) -> model.Ref:
    return model.Ref("step", step.id, (), step.span, "verdict", step.number)
