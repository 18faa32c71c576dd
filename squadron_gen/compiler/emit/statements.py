"""Write lists of steps as the statements of a function."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePath
from typing import assert_never

from squadron_gen.compiler import model
from squadron_gen.compiler.emit.chores import (
    actions,
    chore_call,
    repeat_body,
    rounds_loop,
)
from squadron_gen.compiler.emit.conditions import Conditions, known_outcome
from squadron_gen.compiler.emit.expressions import Expressions, keywords
from squadron_gen.compiler.emit.literals import comment, literal, sentences
from squadron_gen.compiler.emit.names import snake
from squadron_gen.compiler.emit.rendering import render
from squadron_gen.compiler.emit.restarts import Cycle, carriers, cycles
from squadron_gen.compiler.emit.tasks import JITTER, write_task
from squadron_gen.compiler.model import Pipeline, Step, Steps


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
            _, when, limit = carrier.restart
            name = literal(carrier.id)
            test = f"run.restarting({name})"
            if carrier is steps[position]:
                if known_outcome(when) is False:
                    continue
                test = f"run.restart({name}, limit={limit})"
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
        action, write, name = step.action, self.write, literal(step.id)

        def define(label: str, body: str, *parameters: str) -> str:
            function = self.unit.names.claim(snake(label), "steps")
            signature = [f"run: {self.unit.use('Run')}", *parameters]
            definitions.append(
                render("body", name=function, parameters=signature, body=body or "pass")
            )
            return function

        options = {"on_error": literal(step.on_error)} if step.on_error else {}
        if step.rounds:
            once = self._call(replace(step, rounds=None, on_error=None), definitions)
            body = define(
                f"{step.id}_rounds", rounds_loop(step, step.rounds, once, write)
            )
            return render("repeat", id=name, body=body, options=keywords(options))
        match action:
            case model.Chores(chores=(only,), checkpoint=None):
                return chore_call(step, only, write, options)
            case model.Chores():
                body = define(f"{step.id}_actions", actions(step, action, write))
                if action.checkpoint and self._failure_is_tolerated(step):
                    options["ask_if_failed"] = literal(True)
                return render("group", id=name, body=body, options=keywords(options))
            case model.Repeat():
                loop = repeat_body(step, action, self.block(action.steps), write)
                body = define(f"{step.id}_rounds", loop)
                options = self._scope(step) | options
                return render("repeat", id=name, body=body, options=keywords(options))
            case model.Shell() | model.Ask():
                if step.ask_before_rerun:
                    options["rerun"] = literal("ask")
                return render(
                    "step", options=keywords(options), arguments=write_task(step, write)
                )
            case model.Transform(value=value):
                return render(
                    "transform",
                    id=name,
                    value=write.value(value, f"{step.id}_template"),
                )
            case model.Gate():
                prompt = write.value(action.prompt, f"{step.id}_prompt")
                options = self._gate_options(step, action) | options
                return render("gate", id=name, prompt=prompt, options=keywords(options))
            case model.Parallel():
                branches = [
                    (literal(label), define(label, self.block(body)))
                    for label, body in action.branches.items()
                ]
                options = (
                    write.options(action.options, step.id) | self._scope(step) | options
                )
                return render(
                    "parallel", id=name, branches=branches, options=keywords(options)
                )
            case model.Loop():
                listing = [
                    chore_call(step, source, write, options)
                    for source in model.chores_of(action)
                ]
                item, index = (
                    write.function.loop_variables[n]
                    for n in (action.item, action.index)
                )
                variables = f"{item}: {self.unit.use('Json')}", f"{index}: int"
                turn = define(f"{step.id}_turn", self.block(action.steps), *variables)
                over = write.value(action.over, f"{step.id}_items")
                options = (
                    write.options(action.options, step.id) | self._scope(step) | options
                )
                if action.fan_in:
                    options = {"fan_in": literal(action.fan_in)} | options
                loop = render(
                    step.kind,
                    id=name,
                    over=over,
                    body=turn,
                    options=keywords(options),
                )
                return "\n".join([*listing, loop])
            case model.Branch():
                body = define(step.id, self._arms(action))
                options = self._scope(step) | options
                return render("branch", id=name, body=body, options=keywords(options))
            case model.Call():
                arguments = [
                    *self._child(step, action),
                    *keywords(self._scope(step) | options),
                ]
                return render("call", id=name, arguments=arguments)
            case model.Broken():
                raise AssertionError("a pipeline with errors is never written")
        assert_never(action)

    def _failure_is_tolerated(self, step: Step) -> bool:
        pipeline, stop = self.write.pipeline, model.Const("fail")
        if step.on_error:
            return step.on_error != "fail"
        if step in pipeline.steps:
            return pipeline.options.get("on_error", stop) != stop
        around = (each.action for each in model.walk(pipeline.steps))
        return any(isinstance(a, model.Repeat) and step in a.steps for a in around)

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

    def _gate_options(self, step: Step, gate: model.Gate) -> dict[str, str]:
        options = self.write.options(gate.options, step.id)
        if gate.fields:
            calls = (
                f"{self.unit.use('Field')}({', '.join(keywords({k: literal(v) for k, v in field.items()}))})"
                for field in gate.fields
            )
            options["fields"] = f"[{', '.join(calls)}]"
        return options | ({"timeout": literal(step.timeout)} if step.timeout else {})

    def _scope(self, step: Step) -> dict[str, str]:
        """The options that any container takes."""
        options = self.write.environment(step.env, step.id)
        if step.cwd:
            options["cwd"] = self.write.value(step.cwd, f"{step.id}_cwd")
        if step.permissions:
            options["permissions"] = literal(step.permissions)
        if step.timeout:
            options["timeout"] = literal(step.timeout)
        if retry := step.retry:
            given = {
                "attempts": retry.attempts,
                "delays": retry.delays,
                "jitter": retry.jitter and JITTER,
                "on": retry.on,
            }
            arguments = keywords({k: literal(v) for k, v in given.items() if v})
            options["retry"] = f"{self.unit.use('Retry')}({', '.join(arguments)})"
        return options

    def _child(self, step: Step, call: model.Call) -> list[str]:
        if isinstance(call.target, Pipeline):
            function = self.unit.functions[call.target]
            target = function.name
            args = {function.params[name]: value for name, value in call.args.items()}
        else:
            args = dict(call.args)
            unit, file = self.unit, self.write.value(call.target, f"{step.id}_file")
            unit.loads_at_run_time = unit.loads_at_run_time or unit.names.claim(
                "pipeline_file"
            )
            folder = os.path.relpath(self.write.pipeline.path.parent, unit.folder)
            within = (
                []
                if folder == "."
                else [f"folder={literal(PurePath(folder).as_posix())}"]
            )
            target = f"{unit.loads_at_run_time}({', '.join([file, *within])})"
        return [target, self.write.mapping(args, step.id)] if args else [target]
