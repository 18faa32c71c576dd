"""Tasks take whole results, and a flow says each thing once."""

import pickle

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import ABSENT
from squadron_gen.project.programs import Invalid, Program
from tests.support.offline import RealTimeSession

SOURCE = """\
name: main
args: {go: true}
steps:
  - {id: x, run: "echo '{\\"n\\": 1}'; echo noise >&2"}
"""


def with_steps(*steps):
    return SOURCE + "".join(f"  - {step}\n" for step in steps)


def code_of(run):
    return Program(run.folder / "main.yaml").module.text


def test_a_task_is_sent_only_the_fields_that_it_reads(offline, monkeypatch):
    sent, execute = [], RealTimeSession.execute

    def through_pickle(session, task, context, values):
        sent.append(pickle.loads(pickle.dumps(values)))
        return execute(session, task, context, sent[-1])

    monkeypatch.setattr(RealTimeSession, "execute", through_pickle)
    run = offline(with_steps("{id: y, run: 'echo ${x.exitCode} ${x.stderr}'}"))
    assert "def y_task(step: Step, x: Result)" in code_of(run)
    assert run.output == "0 noise"
    assert sent[-1]["x"].stdout is sent[-1]["x"].output is ABSENT


def test_a_filter_in_a_task_warns_once(offline):
    step = "{id: y, run: 'echo ${x.json.n | first | default(\"none\")}'}"
    run = offline(with_steps(step))
    assert run.output == "none"
    assert len([each for each in run.warnings if '"first"' in each]) == 1


@pytest.mark.parametrize(("go", "status"), [(True, "completed"), (False, "skipped")])
def test_steps_with_one_condition_share_an_if(offline, go, status):
    run = offline(
        with_steps(
            "{id: a, when: $args.go, run: echo a}",
            "{id: b, when: $args.go, run: 'echo ${a}'}",
            "{id: c, transform: $b.status}",
        ),
        {"go": go},
    )
    assert run.statuses["a"] == run.output == status
    assert code_of(run).count("if truthy(go)") == 1
    assert 'a = run.skip("a")' not in code_of(run)


def test_a_condition_is_tested_again_if_a_step_changes_it(offline):
    step = "when: $a.status != 'completed', run: echo"
    body = f"[{{id: a, {step}}}, {{id: b, {step}}}]"
    run = offline(with_steps(f"{{loop: {{max: 1, steps: {body}}}}}"))
    assert (run.statuses["a"], run.statuses["b"]) == ("completed", "skipped")


def test_a_missing_field_fails_each_step_whose_condition_reads_it(offline):
    step = "when: $x.json.m == 1, onError: continue, run: echo"
    run = offline(with_steps(f"{{id: a, {step}}}", f"{{id: b, {step}}}"))
    assert (run.statuses["a"], run.statuses["b"]) == ("failed", "failed")


def test_a_function_is_given_the_result_of_an_earlier_block(offline):
    run = offline(
        with_steps(
            "{id: p, parallel: {branches: {one: [{id: o, run: echo 7}]}}}",
            "{id: l, loop: {over: [1], steps: [{id: t, run: 'echo ${p.json.one}'}]}}",
        )
    )
    assert run.output == [7]
    assert " = p.result" not in code_of(run)


INTEGER = "name: main\nargs: {n: {type: integer, default: %s}}\nsteps: [{id: a, run: 'echo n${args.n}'}]"


@pytest.mark.parametrize("given", [12, 12.0, "12", " 12.0 "])
def test_an_integer_argument_takes_a_whole_number(offline, given):
    run = offline(INTEGER % 1, {"n": given})
    assert run.output == "n12"
    assert "def main(n: int = 1)" in code_of(run)


@pytest.mark.parametrize("given", [1.5, "1.5", True, "twelve", "", [1]])
def test_an_integer_argument_refuses_anything_else(offline, given):
    with pytest.raises(UserError, match="must be a whole number"):
        offline(INTEGER % 1, {"n": given})


def test_the_default_of_an_integer_argument_is_checked(offline):
    with pytest.raises(Invalid):
        offline(INTEGER % 1.5)
