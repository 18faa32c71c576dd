"""A pipeline's tools and servers, through the real agent programs."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.support.adapters import SESSIONS, Agent, case
from tests.support.agent_programs import MODEL, program_env
from tests.support.hosts import git
from tests.support.replies import STALL, granted, together
from tests.support.transcripts import kinds, logged

BIN = Path(sys.executable).parent
MODELS = {"claude-code": "sonnet", "codex": "gpt54", "opencode": MODEL}

pytestmark = [
    pytest.mark.slow,
    pytest.mark.parametrize("agent", [*map(case, SESSIONS)], indirect=True),
]


@pytest.fixture
def agent(request, model, tmp_path, tmp_path_factory, monkeypatch):
    env = program_env(request.param, model, tmp_path_factory.mktemp("agent") / "home")
    for name in [*os.environ]:
        if name.startswith(
            ("ANTHROPIC", "CLAUDE", "OPENAI", "CODEX", "OPENCODE", "XDG")
        ):
            monkeypatch.delenv(name)
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    return Agent(request.param, tmp_path, env)


def pipeline(agent, granting, **declarations):
    spawn = {"agent": agent.name, "model": MODELS[agent.name], "task": "Go"}
    step = {"id": "work", "spawn": spawn | {"permissions": "none", "tools": granting}}
    return json.dumps({"name": "main", **declarations, "steps": [step]})


def test_the_published_time_and_git_servers(offline, model, agent, tmp_path):
    git(tmp_path, "init", "--initial-branch=trunk")
    servers = {
        "clock": {"command": str(BIN / "mcp-server-time")},
        "git": {"command": str(BIN / "mcp-server-git"), "args": ["--repository", "."]},
    }
    noon = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    model.queue(
        granted(agent, "clock__convert_time", **noon),
        together(
            granted(agent, "git__git_add", repo_path=".", files=["main.yaml"]),
            granted(agent, "git__git_status", repo_path="."),
        ),
        "Done.",
    )
    run = offline(pipeline(agent, ["clock.convert_time", "git"], mcp=servers))
    assert run.status == "completed", run.json
    assert "get_current_time" not in json.dumps(model.requests[0].body)
    seen = model.requests[-1].text
    assert "T21:00:00+09:00" in seen and "On branch trunk" in seen
    assert git(tmp_path, "ls-files") == "main.yaml"
    (execution,) = logged(run)
    assert kinds(execution).count("call") == kinds(execution).count("result") == 3


def test_a_confirmed_call_and_a_question_each_wait_at_a_gate(offline, model, agent):
    arguments = {"title": {"type": "string", "required": True}}
    tools = {
        "note": {"description": "Note", "run": "echo noted >> log"},
        "open-pr": {
            "description": "Open a pull request",
            "args": arguments,
            "run": "echo ${title} >> log; echo opened-7",
            "confirm": True,
        },
    }
    opening = granted(agent, "open-pr", title="It's $(mended)")
    model.queue(granted(agent, "note"), opening, STALL)
    run = offline(pipeline(agent, [*tools, "ask"], tools=tools))
    assert len(run.prompts) == 1 and run.lines() == ["noted"]

    model.replies.clear()
    model.queue(granted(agent, "ask", question="Who reviews?"), STALL)
    run.answer()
    assert "Who reviews?" in run.prompts[0]
    assert "opened-7" in model.requests[-1].text

    model.replies.clear()
    model.queue("Done.")
    run.answer(values={"answer": "Ask Noor"})
    assert (run.status, run.lines()) == ("completed", ["noted", "It's $(mended)"])
    assert "Ask Noor" in model.requests[-1].text
