"""A gate beside a working branch, on a real server: who is told, and how it is answered."""

import re
import signal

import pytest

from tests.support.hosts import Prefect
from tests.support.project import answer, eventually
from tests.support.terminal import Terminal

PIPELINE = """
name: {name}
steps:
  - id: both
    parallel:
      branches:
        asks:
          - {{id: ask, gate: {{prompt: Make it?, onReject: continue{more}}}}}
          - {{id: make, run: touch made}}
        works:
          - {{id: poll, run: 'until test -e {file}; do sleep 0.05; done'}}
"""


def write(project, name, more="", file="made"):
    project.write(PIPELINE.format(name=name, more=more, file=file))


def token_in(read):
    return eventually(lambda: re.search(r"--token (\w+) --approve no", read()))[1]


def test_a_yes_from_a_second_shell_reaches_the_working_run(project, api, name):
    write(project, name)
    running = project.start("run", "main.yaml")
    token = token_in(lambda: running.stderr)
    assert "Make it?" in running.stderr
    (listed,) = project.sq(
        "runs", "--pipeline", name, "--status=waiting", "--json"
    ).json
    assert listed["status"] == "running"
    assert [gate["resumeToken"] for gate in listed["waiting"]] == [token]
    assert "running (1 gate waits)" in project.sq("runs", "--pipeline", name).stdout

    assert answer(project, token).json["status"] == "completed"
    assert running.wait().code == 0
    server = Prefect("")
    server.http = api
    run = listed["runId"]
    states = server.get(f"flow_run_states/?flow_run_id={run}")
    assert "Paused" not in [state["name"] for state in states]
    assert [key for key in server.inputs(run) if "driver" in key] == ["sq-driver-1"]


def test_a_second_shell_approves_the_working_runs_own_steps_and_variables(
    project, name
):
    text = PIPELINE.format(name=name, more="", file="made")
    text = text.replace("touch made", "'echo $TARGET > made'")
    project.write(text)
    running = project.start("run", "main.yaml", env={"TARGET": "staging"})
    token = token_in(lambda: running.stderr)

    project.write(text.replace("echo $TARGET", "echo edited"))
    assert (
        "were edited, but the run is working" in answer(project, token, code=1).stderr
    )
    project.write(text)
    done = answer(project, token, env={"TARGET": "production"})
    assert "again" not in done.stderr and running.wait().code == 0
    assert (project / "made").read_text() == "staging\n"


def test_the_terminal_asks_while_the_other_branch_works(project, name):
    write(project, name)
    with Terminal(project, "run", "main.yaml") as terminal:
        terminal.await_text("Approve?")
        terminal.type("yes\n")
        assert "completed" in terminal.finish(0)


@pytest.mark.slow
def test_a_question_is_withdrawn_at_its_deadline(project, name):
    write(project, name, more=", timeout: 4s")
    with Terminal(project, "run", "main.yaml") as terminal:
        shown = terminal.finish(0)
    assert shown.index("Approve?") < shown.index("no longer asked here")


@pytest.mark.slow
def test_a_question_stays_open_as_the_run_pauses(project, name):
    write(project, name, file="go")
    with Terminal(project, "run", "main.yaml") as terminal:
        terminal.await_text("Approve?")
        terminal.type("ye")
        (project / "go").touch()
        listing = "runs", "--pipeline", name, "--json"
        eventually(lambda: project.sq(*listing).json[0]["status"] == "halted")
        terminal.type("s\n")
        assert terminal.finish(0).count("Approve?") == 1
    assert (project / "made").exists()


@pytest.mark.slow
def test_later_prints_the_commands_and_asks_no_more(project, name):
    write(project, name, file="go")
    with Terminal(project, "run", "main.yaml") as terminal:
        terminal.await_text("Approve?")
        terminal.type("later\n")
        terminal.await_text("--approve no")
        (project / "go").touch()
        assert terminal.finish(2).count("Approve?") == 1


@pytest.mark.slow
def test_ctrl_c_at_the_question_stops_the_working_run(project, name):
    write(project, name)
    with Terminal(project, "run", "main.yaml") as terminal:
        terminal.await_text("Approve?")
        terminal._process.send_signal(signal.SIGINT)
        assert "Continue with: squadron resume" in terminal.finish(1)
