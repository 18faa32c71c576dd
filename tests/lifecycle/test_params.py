"""Params in the fields that take only some words or numbers, and in templates."""

import json
import textwrap

import pytest

from squadron_gen.analysis.requirements.machine import find_requirements
from squadron_gen.common import choices
from squadron_gen.project.programs import Program
from squadron_gen.syntax.schema import schema_text
from tests.support.repositories import subjects, write
from tests.support.team import CONCERNS, FAIL

HEAD = "name: main\nparams: {slice: '101', p: required}\nmodel: sonnet\nsteps:\n"
FIRST = "- {id: first, run: touch first}\n"
REVIEW = '- review: {template: slice, checkpoint: "{p}"}'
PHASE = '- design: {phase: "{p}", review: slice}'
EXHAUST = """
- loop:
    name: it
    max: 1
    until: action.success
    on_exhaust: "{p}"
    steps: [{id: a, run: "false"}]
"""
COMMITS = (
    '- loop: {max: 1, commit_each_iteration: "{p}", steps: [{id: a, run: touch a}]}'
)
POLICY = """
- review: {name: one, template: slice}
- review: {name: two, template: slice}
- gate: {name: it, policy: "{p}", judge_from: one, review_from: two}
"""
EMIT = '- summary: {name: it, emit: ["{p}"]}'
EACH = """
- each: {source: [1, 2], as: n, on_item_failure: "{p}", steps: [{id: a, run: "false"}]}
"""
FAN = """
- fan_out: {name: it, models: [opus, haiku], fan_in: "{p}", inner: {review: {template: slice}}}
"""


@pytest.fixture
def given(sample, team, offline):
    return lambda steps, value: offline(
        HEAD + textwrap.dedent(steps), {"p": value}, cwd=str(sample.folder)
    )


@pytest.mark.parametrize(
    ("steps", "value", "status"),
    [
        (REVIEW, "on-concerns", "halted"),
        (REVIEW, "on-fail", "completed"),
        (REVIEW.replace("{p}", "on-{p}"), "concerns", "halted"),
        (EXHAUST, "fail", "failed"),
        (EXHAUST, "skip", "completed"),
        (EXHAUST, "checkpoint", "halted"),
        (EACH, "stop", "failed"),
        (EACH, "continue", "completed"),
    ],
)
def test_the_value_decides_how_the_run_ends(given, team, steps, value, status):
    team.reviews.append(CONCERNS)
    assert given(steps, value).status == status


@pytest.mark.parametrize(
    ("value", "status"), [("never", "completed"), ("always", "halted")]
)
def test_a_tolerated_failure_asks_unless_the_value_is_never(given, value, status):
    steps = '- {review: {template: arch, checkpoint: "{p}"}, onError: continue}'
    assert given(steps, value).status == status


@pytest.mark.parametrize("phase", "45")
def test_phase(given, sample, phase):
    assert given(PHASE, phase).status == "completed"
    assert subjects(sample)[-1] == f"chore: phase-{phase} slice 101"


@pytest.mark.parametrize(("value", "count"), [("true", 2), ("False", 1)])
def test_commit_each_iteration(given, sample, value, count):
    assert given(COMMITS, value).status == "completed"
    assert len(subjects(sample)) == count


@pytest.mark.parametrize(
    ("steps", "value"), [(POLICY, "most-severe"), (FAN, "first_pass")]
)
def test_verdicts_are_reduced(given, team, steps, value):
    team.reviews.append(FAIL)
    verdict = given(steps, value).outcome.steps["it"].verdict
    assert verdict == ("FAIL" if steps is POLICY else "PASS")


@pytest.mark.parametrize("value", ["rotate", "stdout"])
def test_emit(given, team, value):
    given(f"{EMIT}\n- dispatch: {{prompt: Next}}", value)
    assert ("Summary number 1" in team.prompts("work")[0]) == (value == "rotate")


def test_restore(given, team):
    given(
        '- summary: {}\n- summary: {restore: "{p}"}\n- dispatch: {prompt: Go}', "true"
    )
    assert len(team.asked("summary")) == 1 and "number 1" in team.prompts("work")[0]


@pytest.mark.parametrize(
    ("steps", "value", "message"),
    [
        (REVIEW, "on-fial", '"checkpoint" cannot be "on-fial"; did you mean "on-fail"'),
        (PHASE, "9", "a whole number from 0 to 7"),
        (PHASE, "2", "choose from: 4, 5, 6, 7"),
        (EXHAUST, "", '"on_exhaust" cannot be ""'),
        (COMMITS, "yes", "give true or false"),
        (POLICY, "findings-addressed", "choose from: most-severe"),
        (EMIT, "mail", '"emit" cannot be "mail"'),
        ('- summary: {emit: "{p}"}', "mail", '"emit" cannot be "mail"'),
        ('- devlog: "{p}"', "explicit", "choose from: auto"),
        ('- squash: {kind: "{p}"}', "arch", "choose from: slice, tasks"),
    ],
)
def test_a_wrong_value_is_refused_before_the_first_step(
    given, sample, steps, value, message
):
    run = given(FIRST + steps, value)
    assert message in run.json["error"] and not sample.exists("first")
    pipeline = Program(run.folder / "main.yaml").pipeline
    assert (
        message in find_requirements(pipeline, {"p": value}, sample.folder).missing()[0]
    )
    assert not find_requirements(pipeline, {}, sample.folder).missing()


def test_a_sub_pipelines_value_is_checked_before_the_run(sample, team):
    write(sample, "child.yaml", HEAD + REVIEW)
    call = "- {id: child, pipeline: {file: child.yaml, args: {p: maybe}}}"
    write(sample, "main.yaml", f"name: main\nsteps:\n{FIRST}{call}")
    pipeline = Program(sample.folder / "main.yaml").pipeline
    assert "comes from p" in find_requirements(pipeline, {}, sample.folder).missing()[0]


def test_a_param_may_be_just_what_the_schema_allows():
    def found(node, name):
        if isinstance(node, dict):
            if node.get("if") in (
                {"$ref": "#/$defs/placeholder"},
                {"$ref": "#/$defs/fromArgument"},
            ):
                yield name, node["else"]
            for key, inner in node.items():
                is_field = key not in ("else", "then", "items")
                yield from found(inner, key if is_field else name)

    definitions = json.loads(schema_text("pipeline"))["$defs"]
    fields = list(found(definitions, ""))
    assert {name for name, _ in fields} == {
        "devlog",
        *choices.WORDS,
        *choices.FLAGS,
        *choices.NUMBERS,
    }
    for name, rule in fields:
        if "enum" in rule:
            assert tuple(rule["enum"]) == choices.WORDS.get(name, choices.WORDS["mode"])
        elif numbers := choices.NUMBERS.get(name):
            assert (rule["minimum"], rule.get("maximum", numbers[-1])) == (
                numbers[0],
                numbers[-1],
            )


def test_compact_fills_its_template(given, sample, team):
    template = "instructions: Keep {p} of {slice}, in {_project}."
    write(sample, "project-documents/user/compaction/default.yaml", template)
    given("- dispatch: {prompt: Work}\n- compact: {}", "the plan")
    assert "Keep the plan of 101, in project." in team.prompts("summary")[0]
