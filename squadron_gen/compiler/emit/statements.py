"""Write lists of steps as the statements of a function."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import assert_never

from squadron_gen.compiler import model
from squadron_gen.compiler.emit.chores import (
    actions,
    may_commit,
    repeat_body,
    rounds_loop,
)
from squadron_gen.compiler.emit.conditions import Conditions, known_outcome
from squadron_gen.compiler.emit.expressions import Expressions, keywords
from squadron_gen.compiler.emit.literals import comment, literal, sentences
from squadron_gen.compiler.emit.names import snake
from squadron_gen.compiler.emit.options import (
    child_arguments,
    container_options,
    gate_options,
)
from squadron_gen.compiler.emit.rendering import render
from squadron_gen.compiler.emit.restarts import Cycle, carriers, cycles
from squadron_gen.compiler.emit.tasks import task_call
from squadron_gen.compiler.model import Step, Steps

# Adds a function with this name, body and parameters, and gives the name that it got.
_Define = Callable[..., str]


def join(statements: Iterable[str]) -> str:
    """Single lines stay together; anything longer gets room around it."""
    out: list[str] = []
    for statement in statements:
        if out:
            out.append("\n\n" if "\n" in statement or "\n" in out[-1] else "\n")
        out.append(statement)
    return "".join(out)


class Statements:
    def __init__(self, write: Expressions) -> None:
        self.write, self.unit = write, write.unit
        self.conditions = Conditions(write)

    def block(self, steps: Steps) -> str:
        return join(self._span(steps, 0, len(steps) - 1, cycles(steps), None))

    def _span(
        self,
        steps: Steps,
        first: int,
        last: int,
        inner: list[Cycle],
        around: Cycle | None,
    ) -> list[str]:
        """The statements for some of a list's steps, each followed by its jumps."""
        out: list[str] = []
        starts = {cycle.first: cycle for cycle in inner}
        while first <= last:
            if cycle := starts.get(first):
                out.append(self._cycle(steps, cycle))
                first = cycle.last
            else:
                out += [self._step(steps[first]), *self._jumps(steps, first, around)]
            first += 1
        return out

    def _cycle(self, steps: Steps, cycle: Cycle) -> str:
        entries = sorted({jump.target for jump in cycle.jumps})
        ends = [*(entry - 1 for entry in entries[1:]), cycle.last]
        *guarded, rest = (
            join(self._span(steps, entry, end, cycle.inner, cycle))
            for entry, end in zip(entries, ends, strict=True)
        )
        if not guarded:
            return render("restart", body=rest)
        # Overlapping ranges share a loop, and a variable says where to come back in.
        ids = [steps[entry].id for entry in entries]
        stretches = [(literal(ids[: n + 1]), body) for n, body in enumerate(guarded)]
        first = literal(ids[0])
        return render(
            "overlap",
            start=self.unit.start,
            first=first,
            stretches=stretches,
            body=rest,
        )

    def _jumps(self, steps: Steps, position: int, around: Cycle | None) -> list[str]:
        out = []
        for carrier in carriers(steps[position]):
            assert carrier.restart
            _, when, limit, on_exhaust = carrier.restart
            name = literal(carrier.id)
            test = f"run.restarting({name})"
            if carrier is steps[position]:
                if known_outcome(when) is False:
                    continue
                own = f", on_exhaust={literal(on_exhaust)}" * (on_exhaust != "continue")
                test = f"run.restart({name}, limit={limit}{own})"
                if known_outcome(when) is None:
                    test = f"{self.conditions.test(when, inside='&&')} and {test}"
            jump = (
                next((j for j in around.jumps if j.carrier is carrier), None)
                if around
                else None
            )
            moves = ["continue" if jump else "return"]
            if around and jump and any(j.target != around.first for j in around.jumps):
                moves.insert(0, f"{self.unit.start} = {literal(steps[jump.target].id)}")
            out.append(render("jump", test=test, actions=moves))
        return out

    def _step(self, step: Step) -> str:
        definitions: list[str] = []
        call = self._call(step, definitions)
        known = known_outcome(step.when) if step.when else True
        if step.when and not known:
            test = self.conditions.test(step.when)
            call = render("when", test=test, call=call, id=literal(step.id))
        if step.description.strip() and not model.is_leaf(step):
            rows = sentences(step.description).split("\n")
            call = "".join(f"# {comment(row)}\n" for row in rows) + call
        return "\n\n".join([*definitions, call])

    def _call(self, step: Step, definitions: list[str]) -> str:
        """The statement that runs the step. The functions that it names are added."""
        action, write = step.action, self.write
        name, label = literal(step.id), write.label(step.id)
        define = partial(self._define, definitions)
        options = {"on_error": literal(step.on_error)} if step.on_error else {}

        if step.rounds:
            once = self._call(replace(step, rounds=None, on_error=None), definitions)
            loop = rounds_loop(step, step.rounds, once, write)
            body = define(f"{label}_rounds", loop)
            return render("repeat", id=name, body=body, options=keywords(options))

        match action:
            case model.Shell() | model.Ask():
                return task_call(step, write, options)
            case model.Chores(chores=(only,), checkpoint=None):
                return task_call(step, write, options, only)
            case model.Chores():
                body = define(f"{label}_actions", actions(step, action, write))
                if action.checkpoint and self._failure_is_tolerated(step):
                    options["ask_if_failed"] = (
                        f'{write.value(action.checkpoint, label)} != "never"'
                        if isinstance(action.checkpoint, model.Text)
                        else literal(True)
                    )
                return render("group", id=name, body=body, options=keywords(options))
            case model.Transform():
                value = write.value(action.value, f"{label}_template")
                return render("transform", id=name, value=value)
            case model.Gate():
                prompt = write.value(action.prompt, f"{label}_prompt")
                options = gate_options(step, action, write) | options
                return render("gate", id=name, prompt=prompt, options=keywords(options))
            case model.Repeat():
                loop = repeat_body(step, action, self.block(action.steps), write)
                body = define(f"{label}_rounds", loop)
                options = container_options(step, write) | options
                return render("repeat", id=name, body=body, options=keywords(options))
            case model.Parallel():
                return self._parallel(step, action, define, options)
            case model.Loop():
                return self._loop(step, action, define, options)
            case model.Branch():
                body = define(label, self._arms(action))
                options = container_options(step, write) | options
                return render("branch", id=name, body=body, options=keywords(options))
            case model.Call():
                child = child_arguments(step, action, write)
                options = container_options(step, write) | options
                return render("call", id=name, arguments=child + keywords(options))
            case model.Broken():
                raise AssertionError("a pipeline with errors is never written")
        assert_never(action)

    def _define(
        self, definitions: list[str], label: str, body: str, *parameters: str
    ) -> str:
        name = self.unit.names.claim(snake(label), "steps")
        signature = [f"run: {self.unit.use('Run')}", *parameters]
        definitions.append(
            render("body", name=name, parameters=signature, body=body or "pass")
        )
        return name

    def _parallel(
        self, step: Step, action: model.Parallel, define: _Define, last: dict[str, str]
    ) -> str:
        branches = [
            (literal(label), define(label, self.block(body)))
            for label, body in action.branches.items()
        ]
        options = self.write.options(action.options, step.id)
        options |= container_options(step, self.write) | last
        return render(
            "parallel",
            id=literal(step.id),
            branches=branches,
            options=keywords(options),
        )

    def _loop(
        self, step: Step, loop: model.Loop, define: _Define, last: dict[str, str]
    ) -> str:
        write, label = self.write, self.write.label(step.id)
        listing = [task_call(step, write, last, loop.source)] if loop.source else []
        names = write.function.loop_variables
        kind = "str" if loop.fan_in else self.unit.use("Json")
        variables = f"{names[loop.item]}: {kind}", f"{names[loop.index]}: int"
        turn = define(f"{label}_turn", self.block(loop.steps), *variables)
        over = write.value(loop.over, f"{label}_items")
        options = {"fan_in": write.setting(loop.fan_in, label)} if loop.fan_in else {}
        options |= write.options(loop.options, label)
        goes_on = loop.options.get("on_item_failure") not in (None, model.Const("stop"))
        if goes_on and "isolate" not in options and self._may_commit:
            options["set_aside"] = literal(True)
        options |= container_options(step, write) | last
        call = render(
            step.kind,
            id=literal(step.id),
            over=over,
            body=turn,
            options=keywords(options),
        )
        return "\n".join([*listing, call])

    @cached_property
    def _may_commit(self) -> bool:
        every = (model.walk(pipeline.steps) for pipeline in self.unit.pipelines)
        return any(may_commit(step) for steps in every for step in steps)

    def _failure_is_tolerated(self, step: Step) -> bool:
        return step.on_error != "fail" if step.on_error else step in self._tolerated

    @cached_property
    def _tolerated(self) -> set[Step]:
        """The steps of the lists that go on past a failure."""
        pipeline, stop = self.write.pipeline, model.Const("fail")
        actions = (each.action for each in model.walk(pipeline.steps))
        lists = [each.steps for each in actions if isinstance(each, model.Repeat)]
        if pipeline.options.get("on_error", stop) != stop:
            lists.append(pipeline.steps)
        return {step for steps in lists for step in steps}

    def _arms(self, branch: model.Branch) -> str:
        arms: list[tuple[str, str]] = []
        written: list[tuple[model.Condition, Steps]] = []
        for test, steps in branch.arms:
            # Arms that do nothing would be the same code twice.
            if written and not steps and not written[-1][1]:
                test = model.Operation("||", (written.pop()[0], test))
            written.append((test, steps))
        for position, (test, steps) in enumerate(written):
            body = self.block(steps) or "run.nothing()"
            if known_outcome(test) and position == len(written) - 1:
                if not arms:
                    return body
                arms.append(("else", body))
            else:
                arms.append(
                    (f"{'elif' if arms else 'if'} {self.conditions.test(test)}", body)
                )
        return render("arms", arms=arms)
