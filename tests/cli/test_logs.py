"""`squadron logs`, on runs in real processes."""

import json
import re
import shlex
import signal

import pytest

from tests.support.model_server import ModelServer, call
from tests.support.project import eventually
from tests.support.terminal import Terminal

AGENT = """
    name: main
    budget: {tokens: 300}
    steps:
      - {id: fix, spawn: {agent: anthropic, model: sonnet, permissions: full, task: Go}}
"""
HOLD = "touch held; until test -e go; do sleep 0.1; done"


@pytest.fixture
def model(project):
    with ModelServer() as server:
        project.env |= server.env()
        yield server


def calls(execution):
    return [e["arguments"]["command"] for e in execution["entries"] if "arguments" in e]


def test_a_killed_agent_shows_its_calls_and_they_count_once(project, model, api):
    commands = ["echo one", "echo two", HOLD]
    model.queue(*(call("shell", command=each) for each in commands), "Done")
    project.write(AGENT)
    driver = project.start("run", "main.yaml")
    eventually((project / "held").exists)
    driver.signal(signal.SIGKILL)
    driver.wait()
    run = project.sq("runs", "show", "latest", "--json").json["runId"]

    log = project.sq("logs", run, "fix", "--json").json
    (killed,) = log["executions"]
    assert (killed["status"], calls(killed)) == ("killed", commands)
    assert killed["usage"] == log["usage"] and log["usage"]["inputTokens"] == 300

    halted = project.sq("resume", run, code=2).json
    assert "360 tokens so far" in halted["requiresApproval"]["prompt"]
    assert len(model.requests) == 3
    done = project.sq("resume", run, "--approve", "yes").json
    assert done["usage"]["inputTokens"] == 400
    text = project.sq("logs", run).stdout
    assert "  killed, 300 tokens in" in text and ": completed, 400 tokens in" in text

    own = {"artifacts": {"flow_run_id": {"any_": [run]}}}
    found = api.post("/artifacts/filter", json=own).json()
    (page,) = [each["data"] for each in found if each["key"] == "transcript-main-fix"]
    assert page.index("echo two") < page.index("killed") < page.index("Done")


def test_a_failure_ends_with_the_command_that_shows_it(project, api):
    project.write("""
        name: failing
        steps:
          - {id: sum, transform: "2"}
          - id: all
            parallel: {branches: {one: [{id: it's, run: 'echo why >&2; exit 3'}]}}
    """)
    failed = project.sq("run", "main.yaml", code=1)
    run, command = failed.json["runId"], failed.json["logs"]
    assert shlex.split(command) == ["squadron", "logs", run, "all/one/it's"]
    assert failed.stderr.endswith(f"{command}\n")
    assert failed.json["error"].endswith("(exit 3): why")
    assert api.get(f"/flow_runs/{run}").json()["state"]["message"].endswith(command)
    assert (
        "  stderr\n    why\n  failed\n" in project.sq(*shlex.split(command)[1:]).stdout
    )
    assert "  output\n    2\n" in project.sq("logs", run, "sum").stdout
    assert 'did you mean "sum"' in project.sq("logs", run, "summ", code=1).stderr


@pytest.mark.slow
def test_the_terminal_and_a_follower_see_an_agent_at_work(project, model):
    model.queue(call("shell", command=HOLD), "Done")
    project.write(AGENT.replace("name: main", "name: followed"))
    with Terminal(project, "run", "main.yaml") as terminal:
        terminal.await_text('shell {"command": "touch held')
        assert float(re.search(r"\$(\S+)  120 tokens", terminal.text)[1]) > 0
        eventually((project / "held").exists)
        run = project.sq("runs", "--pipeline", "followed", "--json").json[0]["runId"]
        assert "  running, 100 tokens in" in project.sq("logs", run).stdout
        follower = project.start("logs", run, "--follow", "--json")
        eventually(lambda: "touch held" in follower.stdout)
        (project / "go").touch()
        terminal.finish(0)
    lines = [json.loads(line) for line in follower.wait().stdout.splitlines()]
    kinds = "agent system prompt call result message end run"
    assert [line["kind"] for line in lines] == kinds.split()
    assert lines[-1]["status"] == "completed"
