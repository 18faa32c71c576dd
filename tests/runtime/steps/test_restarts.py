"""A restart that runs out while its condition still holds."""

import pytest

RESTART = 'restart: {step: work, when: $test.status == "failed", maxRestarts: 2%s}'
TEST = f"{{id: test, run: test -e mended && echo fine, onError: continue, {RESTART}}}"
WORK = "name: main\nsteps:\n- {id: work, run: echo work >> log}\n"
AFTER = "- {id: after, run: echo after >> log}\n"
FLAT = f"{WORK}- {TEST}\n{AFTER}"
IN_ARM = f"{WORK}- {{id: b, branch: {{conditions: [{{when: 1, steps: [{TEST}]}}]}}}}\n{AFTER}"
THRICE = ["work"] * 3


def test_by_default_the_run_goes_on_with_an_open_problem(offline):
    run = offline(FLAT % "" + "- {id: g, gate: {prompt: Go, onReject: fail}}")
    assert run.lines() == [*THRICE, "after"]
    assert (
        run.problems == [("restart", "test")] and "maxRestarts of 2" in run.prompts[0]
    )
    assert not run.answer().problems


def test_one_with_no_condition_is_meant_to_run_out(offline):
    run = offline(f"{WORK}- {{id: again, run: ls, restart: work}}")
    assert run.lines() == ["work"] * 4 and not run.problems


@pytest.mark.parametrize("text", [FLAT, IN_ARM], ids=["flat", "in an arm"])
def test_a_resume_after_fail_takes_the_last_pass_again(offline, tmp_path, text):
    run = offline(text % ", onExhaust: fail")
    assert run.status == "failed" and "maxRestarts of 2" in run.json["error"]
    assert run.lines() == THRICE
    (tmp_path / "mended").touch()
    assert run.resume().status == "completed"
    assert run.lines() == [*THRICE, "work", "after"]


@pytest.mark.parametrize("text", [FLAT, IN_ARM], ids=["flat", "in an arm"])
def test_ask_waits_for_a_person(offline, text):
    run = offline(text % ", onExhaust: ask")
    assert "maxRestarts of 2" in run.prompts[0]
    assert run.answer(False).status == "failed" and run.lines() == THRICE
    assert run.resume().answer().status == "completed"
    assert run.lines() == [*THRICE, "after"]


def test_the_answer_is_not_the_output(offline):
    own = "{step: a, when: $a == 7, maxRestarts: 0, onExhaust: ask}"
    run = offline(f"name: main\nsteps: [{{id: a, run: echo 7, restart: {own}}}]")
    assert run.answer().output == 7


def test_nothing_happens_if_the_last_pass_succeeds(offline):
    text = (FLAT % ", onExhaust: fail").replace("-e mended", "$(wc -l < log) = 3")
    run = offline(text)
    assert run.status == "completed" and not run.warnings


def test_a_resume_after_fail_asks_the_last_passs_gate_again(offline):
    own = '{step: work, when: "!$ask.approved", maxRestarts: 1, onExhaust: fail}'
    run = offline(f"{WORK}- {{id: ask, gate: Good, restart: {own}}}\n{AFTER}")
    assert run.answer(False).answer(False).status == "failed"
    assert run.resume().prompts == ["Good"] and run.lines() == THRICE
    assert run.answer().lines() == [*THRICE, "after"]
