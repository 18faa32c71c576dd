"""MCP servers: the published ones, and the tests' own over stdio and HTTP."""

import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from squadron_gen.runtime import CommandTool, Step
from squadron_gen.runtime.task.context import RunChannel, TaskContext
from squadron_gen.runtime.task.tools.toolbox import served_name
from squadron_gen.runtime.values.control_flow import StepFailed
from squadron_gen.runtime.values.environment import StepEnvironment
from tests.support.hosts import free_port, git
from tests.support.mcp_pipelines import AGENTS, NOTES, SCRIPT, pipeline
from tests.support.model_server import Say, call
from tests.support.project import eventually, is_gone

BIN = Path(sys.executable).parent


def test_a_server_with_no_tool_fails_the_step(offline, model):
    script = "from mcp.server.mcpserver import MCPServer; MCPServer('bare').run()"
    bare = {"command": sys.executable, "args": ["-c", script]}
    run = offline(pipeline({"bare": bare}))
    assert 'the MCP server "bare" offers no tool' in run.json["error"]
    assert model.requests == []


def calls(*pairs):
    return Say(calls=pairs)


@pytest.mark.parametrize(
    "agent", ["anthropic", pytest.param("openai", marks=pytest.mark.slow)]
)
def test_the_published_time_and_git_servers(offline, model, tmp_path, agent):
    git(tmp_path, "init", "--initial-branch=trunk")
    servers = {
        "clock": {"command": str(BIN / "mcp-server-time")},
        "git": {"command": str(BIN / "mcp-server-git"), "args": ["--repository", "."]},
    }
    noon = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    model.queue(
        calls(
            ("clock__convert_time", noon),
            ("git__git_add", {"repo_path": ".", "files": ["main.yaml"]}),
            ("git__git_status", {"repo_path": "."}),
            ("clock__get_current_time", {"timezone": "UTC"}),
        ),
        "Done.",
    )
    run = offline(pipeline(servers, ["clock.convert_time", "git"], agent))
    assert run.status == "completed", run.json
    offered, seen = model.requests[0].tools, model.requests[-1].text
    assert {n for n in offered if "clock" in n} == {"clock__convert_time"}
    assert "T21:00:00+09:00" in seen and "On branch trunk" in seen
    assert "no tool called clock__get_current_time" in seen
    assert git(tmp_path, "ls-files") == "main.yaml"


@pytest.mark.slow
@pytest.mark.parametrize("agent", AGENTS)
def test_a_server_over_http(offline, model, tmp_path, monkeypatch, agent):
    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    monkeypatch.setenv("TOKEN", "hunter22")
    port = free_port()
    headers = {"Authorization": "Bearer ${env.TOKEN}"}
    web = {"url": f"http://127.0.0.1:{port}/mcp", "headers": headers}
    text = pipeline({"web": web}, agent=agent, secrets=["TOKEN"])
    asked = ("web__header", {"name": "authorization"}), ("web__note", {"text": "hi"})
    model.queue(calls(*asked), "Done.")
    with subprocess.Popen([sys.executable, SCRIPT, str(port)], cwd=tmp_path) as server:
        try:
            eventually(is_up, "the server")
            run = offline(text)
        finally:
            server.kill()
    assert (run.status, run.lines()) == ("completed", ["hi"])
    assert "authorization: Bearer ***" in model.requests[-1].text
    assert "hunter22" not in json.dumps(run.journal().records)
    assert 'the MCP server "web" did not start' in offline(text).json["error"]


@pytest.mark.slow
def test_a_server_gets_only_what_it_is_given_and_its_faults_are_results(
    offline, model, monkeypatch
):
    monkeypatch.setenv("TOKEN", "hunter22")
    notes = NOTES | {"env": {"GIVEN": "${env.TOKEN}"}, "timeout": 20}
    names = "GIVEN", "TOKEN", "ANTHROPIC_API_KEY"

    def respond(seen):
        (picture,) = [name for name in seen.tools if "draw_picture" in name]
        failing = [(f"notes__{n}", {}) for n in ("note", "stall", "crash", "stall")]
        reads = [("notes__variable", {"name": name}) for name in names]
        return "Done." if seen.messages[1:] else calls(*reads, (picture, {}), *failing)

    model.respond = respond
    assert offline(pipeline({"notes": notes}, secrets=["TOKEN"])).output == "Done."
    for text in (
        "GIVEN=***\nTOKEN=None\nANTHROPIC_API_KEY=None",
        "The image in this result is left out",
        "Field required",
        "no answer within 20 s",
        "Its stderr:\nout of ink",
    ):
        assert text in model.requests[-1].text


@pytest.mark.parametrize(
    ("server", "error"),
    [
        ({"command": "no-such-server"}, 'there is no program "no-such-server"'),
        (
            {"command": "sh", "args": ["-c", "echo bad key $0 >&2", "${env.TOKEN}"]},
            "Its stderr:\nbad key ***",
        ),
        (
            {"command": "sh", "args": ["-c", "echo $0; cat >in", "${env.TOKEN}"]}
            | {"timeout": 0.3},
            "no answer within 0.3 s",
        ),
    ],
)
def test_a_server_that_does_not_start_fails_the_step(
    offline, model, monkeypatch, caplog, server, error
):
    monkeypatch.setenv("TOKEN", "hunter22")
    run = offline(pipeline({"broken": server}, secrets=["TOKEN"]))
    assert 'the MCP server "broken" did not start' in run.json["error"]
    assert error in run.json["error"]
    assert not model.requests and "hunter22" not in caplog.text


@pytest.mark.slow
def test_a_grant_of_a_tool_that_the_server_lacks(offline, model):
    run = offline(pipeline({"notes": NOTES}, ["notes.nota"]))
    assert 'has no tool "nota"; did you mean "note"?' in run.json["error"]


@pytest.mark.parametrize("names", [("a", "a"), ("a", "shell")])
def test_two_tools_cannot_share_a_name(tmp_path, model, names):
    tools = [CommandTool(name, run=f"echo {n}") for n, name in enumerate(names)]
    step = Step(TaskContext("work", StepEnvironment(str(tmp_path)), RunChannel()))
    with pytest.raises(StepFailed, match=f'tools are called "{names[1]}"'):
        step.ask("Go", agent="anthropic", model="sonnet", tools=tools)


def test_a_name_that_has_to_change_stays_apart_from_others():
    tools = "a.b", "a/b", "a_b", "x" * 60, "x" * 61
    names = {served_name("notes", tool) for tool in tools}
    assert len(names) == 5 and "notes__a_b" in names
    assert all(re.fullmatch(r"[\w-]{1,49}", name) for name in names)


@pytest.mark.slow
def test_each_call_of_a_server_waits_and_no_process_does(offline, model):
    model.queue(call("notes__note", text="a"), call("notes__note", text="b"), "Done.")
    notes = NOTES | {"confirm": True, "env": {"STUBBORN": "1"}}
    run = offline(pipeline({"notes": notes}, ["notes", "notes.note"]))
    assert run.json["requiresApproval"]["preview"] == {"text": "a"}
    assert [is_gone(int(pid)) for pid in run.lines("pids")] == [True, True]
    assert run.answer().answer(False).status == "completed"
    assert run.lines() == ["a"] and "noted a" in model.requests[-1].text
