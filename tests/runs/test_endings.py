"""Cancelling, stopping and reopening a run, with Prefect's state at each point."""

import signal

import pytest

from tests.support.project import eventually, is_gone

FINALLY = """
finally:
  - id: tell
    run: echo ${run.status} >> log; echo ${run.url} > url; test ! -f slow || sleep 600
"""
GATED = "name: main\nsteps: [{id: ask, gate: {prompt: Go?, onReject: fail}}]" + FINALLY
BUSY = 'name: main\nsteps: [{id: work, run: "echo $$ > pid; sleep 600"}]' + FINALLY


def state(api, run):
    return api.get(f"flow_runs/{run}").json()["state"]["name"]


def busy(project):
    project.write(BUSY)
    running = project.start("run", "main.yaml", "-v")
    eventually(lambda: project.lines("pid"))
    return running, running.stderr.split("Run ")[1].split()[0]


def test_cancelling_a_paused_run_drives_it_once_more(project, api):
    project.write(GATED)
    waiting = project.sq("run", "main.yaml", code=2)
    run = waiting.json["runId"]
    for _ in range(2):
        project.sq("runs", "cancel", run)
    assert (project.lines(), state(api, run)) == (["cancelled"], "Cancelled")
    assert project.lines("url")[0].endswith(f"/flow-run/{run}")
    late = project.sq("resume", "--token", waiting.token, "--approve", "yes", code=1)
    assert "was cancelled" in late.stderr


@pytest.mark.parametrize(
    "how", ["command", pytest.param("Prefect", marks=pytest.mark.slow)]
)
def test_cancelling_a_running_one_ends_its_command_first(project, api, how):
    running, run = busy(project)
    if how == "command":
        project.sq("runs", "cancel", run)
    else:
        api.post(f"flow_runs/{run}/set_state", json={"state": {"type": "CANCELLING"}})
    assert running.wait().json["status"] == "cancelled"
    assert (project.lines(), state(api, run)) == (["cancelled"], "Cancelled")
    assert is_gone(int(project.lines("pid")[0]))


@pytest.mark.slow
def test_an_interruption_is_no_end_and_a_cancel_can_be_made_to_stop(project, api):
    running, run = busy(project)
    running.signal(signal.SIGINT)
    assert '"finally" has not run' in running.wait().stderr and not project.lines()
    (project / "slow").touch()
    first = project.start("runs", "cancel", run)
    eventually(project.lines)
    project.sq("runs", "cancel", run, "--skip-finally")
    first.wait()
    project.sq("runs", "cancel", run)
    assert (project.lines(), state(api, run)) == (["cancelled"], "Cancelled")


@pytest.mark.slow
def test_a_finally_that_cannot_run_leaves_the_run_cancelled_and_can_be_tried_again(
    project, api
):
    project.write(GATED)
    run = project.sq("run", "main.yaml", code=2).json["runId"]
    project.write("steps: [")
    assert "has not run" in project.sq("runs", "cancel", run, code=1).stderr
    assert state(api, run) == "Cancelled"
    project.write(GATED)
    project.sq("runs", "cancel", run)
    assert project.lines() == ["cancelled"]


def test_until_pauses_with_exit_2(project, api):
    project.write("name: main\nsteps: [{id: a, run: ls}, {id: b, run: echo b}]")
    wrong = project.sq("run", "main.yaml", "--until", "aa", code=1)
    assert 'did you mean "a"' in wrong.stderr
    stopped = project.sq("run", "main.yaml", "--until", "a", code=2)
    run = stopped.json["runId"]
    assert f"squadron resume {run}" in stopped.stderr and state(api, run) == "Paused"
    assert project.sq("resume", run).json["output"] == "b"
