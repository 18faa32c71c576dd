"""A cancel cleans up as far as it can, and says what it has left."""

import signal

import pytest

from tests.support.project import eventually

GATED = """
name: main
steps: [{id: ask, gate: Go?}]
finally:
  - {id: slow, run: 'echo slow >> log; test -e fast || sleep 600'}
  - {id: down, run: echo down >> log}
"""
SPENT = """
name: main
agent: anthropic
budget: {tokens: 1}
steps:
  - {id: think, spawn: {model: sonnet, task: Think}}
  - STEP
finally:
  - {id: sum-up, spawn: {model: sonnet, task: Sum up}}
  - {id: down, run: 'echo ${run.status} >> log'}
"""
MORE = "{id: more, spawn: {model: sonnet, task: More}}"


def test_a_cancel_at_a_spent_budget_skips_the_agent_and_cleans_up(offline, model):
    model.queue("Done.")
    run = offline(SPENT.replace("STEP", MORE))
    assert "is spent" in run.prompts[0]
    run.cancel()
    assert (run.lines(), run.statuses["sum-up"]) == (["cancelled"], "skipped")
    assert any("so the answer is no" in warning for warning in run.warnings)


def test_a_no_to_more_budget_still_cleans_up(offline, model):
    model.queue("Done.")
    run = offline(SPENT.replace("STEP", MORE)).answer(False)
    assert (run.status, run.lines()) == ("failed", ["failed"])


def test_a_failed_run_that_is_cancelled_in_its_finally_keeps_its_error(
    project, model, api
):
    model.queue("Done.")
    project.env |= model.env()
    project.write(SPENT.replace("STEP", "{id: bad, run: 'echo no disk >&2; exit 4'}"))
    run = project.sq("run", "main.yaml", code=2).json["runId"]
    assert "no disk" in project.sq("runs", "cancel", run).stderr
    assert project.lines() == ["failed"]
    state = api.get(f"flow_runs/{run}").json()["state"]
    assert state["name"] == "Cancelled" and "no disk" in state["message"]
    assert "no disk" in project.sq("runs", "show", run, "--json").json["error"]


@pytest.mark.slow
def test_ctrl_c_during_the_finally_of_a_cancel_says_what_is_left(project):
    project.write(GATED)
    run = project.sq("run", "main.yaml", code=2).json["runId"]
    cancel = project.start("runs", "cancel", run)
    eventually(project.lines)
    cancel.signal(signal.SIGINT)
    stopped = cancel.wait()
    assert stopped.code == 1 and 'stopped at "finally/slow"' in stopped.stderr
    assert f"to finish it: squadron runs cancel {run}" in stopped.stderr
    (project / "fast").touch()
    project.sq("runs", "cancel", run)
    assert project.lines() == ["slow", "slow", "down"]


def test_the_advice_for_a_pipeline_that_has_moved_works_for_a_cancel(project):
    project.write(GATED)
    (project / "fast").touch()
    run = project.sq("run", "main.yaml", code=2).json["runId"]
    (project / "main.yaml").rename(project / "moved.yaml")
    assert (
        "squadron resume FILE RUN" in project.sq("runs", "cancel", run, code=1).stderr
    )
    assert project.sq("resume", "moved.yaml", run, code=1).json["status"] == "cancelled"
    assert project.lines() == ["slow", "down"]
    assert "was cancelled" in project.sq("resume", "moved.yaml", run, code=1).stderr
