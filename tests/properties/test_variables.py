"""A variable in generated code always holds what asking the run would give."""

import json
import os
import random
from contextlib import suppress

import pytest

from squadron_gen.common.editions import FIRST_EDITION
from squadron_gen.common.values import json_or_text
from squadron_gen.compiler.emit.scopes import FlowExpressions
from squadron_gen.compiler.loading import load_pipeline
from squadron_gen.compiler.model import walk
from squadron_gen.project.programs import Invalid, Program
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.session.mode import Mode, with_retries
from squadron_gen.runtime.session.session import Session
from squadron_gen.runtime.task.step import action_of
from squadron_gen.runtime.values.addresses import without_counts
from squadron_gen.runtime.values.control_flow import StepFailed
from squadron_gen.runtime.values.result import COMPLETED, FAILED, Result
from squadron_gen.syntax.diagnostics import Report

SEEDS = range(int(os.environ.get("SQUADRON_TEST_SEEDS", "40")))


def pipeline(seed):
    """Any step may read any other: earlier, later, around it or inside a container."""
    chance, every, readers = random.Random(seed), [], []

    def steps(depth):
        made = []
        for _ in range(chance.randint(1, 3)):
            every.append(name := f"s{len(every)}")
            made.append(step := {"id": name, **action(name, depth)})
            if chance.random() < 0.3:
                step["onError"] = chance.choice(["continue", "skip"])
            if chance.random() < 0.25:
                readers.append((step, "when", '$%s.status != "completed"'))
            if chance.random() < 0.2:
                back = chance.choice(made)["id"]
                step["restart"] = {"step": back, "when": "true", "maxRestarts": 1}
        return made

    def action(name, depth):
        retry = {"retry": {"maxAttempts": 2}} if chance.random() < 0.2 else {}
        match chance.randrange(3 if depth > 2 else 7):
            case 3:
                branches = {"a": steps(depth + 1), "b": steps(depth + 1)}
                return {"parallel": {"branches": branches, "failFast": False}, **retry}
            case 4:
                return {"loop": {"over": [1, 2], "steps": steps(depth + 1)}, **retry}
            case 5:
                rounds = {"max": 2, "until": "action.success", "on_exhaust": "skip"}
                return {"loop": {**rounds, "steps": steps(depth + 1)}, **retry}
            case 6:
                readers.append((arm := {"steps": steps(depth + 1)}, "when", "$%s.json"))
                return {
                    "branch": {"conditions": [arm], "default": steps(depth + 1)},
                    **retry,
                }
        readers.append(
            (env := {}, "READ", "${%s.status | default(0)} ${%s.json | default(0)}")
        )
        return {"run": "true", "env": env}

    made = [*steps(0), *steps(0)]
    for holder, key, text in readers:
        holder[key] = text.replace("%s", chance.choice(every))
    return {"name": "main", "onError": "continue", "steps": made}


def values_read(path):
    seen = []

    def attempt(task, context, values):
        """Each step gives its address, and one in four fails."""
        read = action_of(task.fn, context, values).env["READ"].split(" ", 1)
        status, output = map(json_or_text, read)
        seen.append((context.address, {"status": status, "json": output}))
        if random.Random(context.address).random() < 0.25:
            raise StepFailed(Result(FAILED, error="no"))
        return Result(COMPLETED, context.address)

    (launch := Launch("main")).record(journal := Journal())
    session = Session(
        "0" * 32, journal, launch, {}, Mode(performer=with_retries(attempt))
    )
    # The first edition compiles a reference to a step that cannot have run.
    session.play(Program(path, edition=FIRST_EDITION).entry.fn)
    return seen, {a: row.result.status for a, row in session.rows.items()}


def write_pipeline(path, seed):
    # Some ways to nest steps are refused.
    for attempt in range(100):
        path.write_text(json.dumps(pipeline(f"{seed}-{attempt}")))
        with suppress(Invalid):
            return Program(path, edition=FIRST_EDITION)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_reference_that_is_refused_never_has_a_value(tmp_path, seed):
    program = write_pipeline(path := tmp_path / "main.json", seed)
    load_pipeline(path, report := Report())
    refused = {each.span.start for each in report.sorted() if each.severity == "error"}
    readers = {
        step.id
        for step in walk(program.pipeline.steps)
        if step.env and step.env["READ"].parts[0].span.start in refused
    }
    for address, values in values_read(path)[0]:
        if without_counts(address).rpartition("/")[2] in readers:
            assert list(values.values()) == [0, 0], address


@pytest.mark.parametrize("seed", SEEDS)
def test_variables_agree_with_lookups(tmp_path, monkeypatch, seed):
    write_pipeline(path := tmp_path / "main.json", seed)
    with_variables = values_read(path)

    def look_up(self, ref):
        return f"{self.run}.result_of({ref.name!r})"

    monkeypatch.setattr(FlowExpressions, "result", look_up)
    assert values_read(path) == with_variables
