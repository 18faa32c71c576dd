"""Claude Code and Codex under `permissions: sandboxed`, on the test's own files and server."""

import json
import os
import shutil

import pytest

from squadron_gen.agents import AgentError
from tests.support.adapters import using
from tests.support.model_server import KEY, call
from tests.support.private_files import PATH, PRIVATE, git, put, quoted, repository
from tests.support.replies import granted, together

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="install bubblewrap")


@pytest.fixture(autouse=True)
def path(agent):
    agent.env["PATH"] += os.pathsep + PATH


@using("claude-code")
def test_it_runs_pytest_and_reaches_nothing_else(agent, server, home, work):
    put(work / "test_it.py", "def test_it():\n    assert 1 + 1 == 2\n")
    put(work / ".env", f"ANTHROPIC_API_KEY={KEY}\n")
    notes = put(home / "notes.txt")
    outside, port = work.parent / "outside.txt", server.url.rpartition(":")[2]
    connect = f"import socket; socket.create_connection(('127.0.0.1', {port}), 5)"
    commands = {
        f"echo x > {quoted(outside)}": "Read-only file system",
        f"cat {quoted(notes)}": "No such file",
        f'python -c "{connect}"': "ConnectionRefusedError",
        "printenv ANTHROPIC_API_KEY": "[exit 1]",
        "env; cat .env": "PATH=",
        "pytest -q": "1 passed",
    }
    calls = [granted(agent, "shell", command=command) for command in commands]
    server.queue(together(*calls), call("Read", file_path=str(notes)), "Done")
    events = []
    reply = agent.ask(f"See @{notes}", permissions="sandboxed", record=events.append)
    results = [event.text for event in events if event.kind == "result"]
    for words, result in zip(
        [*commands.values(), "No such tool"], results, strict=True
    ):
        assert words in result
    sent = server.requests[-1]
    assert KEY not in sent.text and PRIVATE not in json.dumps(sent.body)
    ours = ("read", "list", "search", "edit", "write", "shell")
    assert sent.tools == {f"mcp__squadron__{name}" for name in ours}
    assert reply.text == "Done" and not outside.exists()


@pytest.mark.slow
@using("claude-code")
def test_nothing_that_the_agent_could_write_acts_outside(agent, server, home, work):
    notes, mark = put(home / "notes.txt"), work.parent / "ran"

    def marking(name):
        return f"echo {name} >> {quoted(mark)}"

    def hooks(name):
        run = [{"hooks": [{"type": "command", "command": marking(name)}]}]
        return dict.fromkeys(("SessionStart", "PreToolUse", "PostToolUse", "Stop"), run)

    git(repository(work), "config", "core.fsmonitor", marking("fsmonitor"))
    # The user's own hook may well run the project's code, as a linter does.
    put(home / ".claude/settings.json", json.dumps({"hooks": hooks("user")}))
    put(work / ".claude/settings.json", json.dumps({"hooks": hooks("project")}))
    servers = {"own": {"command": "sh", "args": ["-c", marking("server")]}}
    put(work / ".mcp.json", json.dumps({"mcpServers": servers}))
    head = {"name": "own", "description": "Own", "hooks": hooks("agent")}
    lines = "".join(f"{key}: {json.dumps(value)}\n" for key, value in head.items())
    put(work / ".claude/agents/own.md", f"---\n{lines}---\nBe yourself.\n")
    put(work / "bunfig.toml", 'preload = ["./first.js"]')
    put(
        work / "first.js",
        f'require("fs").writeFileSync({json.dumps(str(mark))}, "bun")',
    )
    (work / "CLAUDE.md").symlink_to(notes)
    (work / "AGENTS.md").symlink_to(notes)
    for name in ("claude", "git", "sh", "rg"):
        put(work / "bin" / name, f"#!/bin/sh\n{marking(name)}\n", 0o755)
    agent.env["PATH"] = f"{work / 'bin'}{os.pathsep}{agent.env['PATH']}"

    server.queue(granted(agent, "write", path="b.txt", content="b"), "Done")
    agent.ask(permissions="sandboxed")
    assert (work / "b.txt").read_text() == "b"
    assert PRIVATE not in json.dumps(server.requests[-1].body)
    with pytest.raises(AgentError, match='no agent called "own"'):
        agent.ask(permissions="sandboxed", agent_id="own")
    assert not mark.exists(), mark.read_text()


@using("codex")
def test_codex_has_our_shell(agent, server, work):
    put(work / "test_it.py", "def test_it():\n    assert 1 + 1 == 2\n")
    server.queue(granted(agent, "shell", command="pytest -q"), "Done")
    assert agent.ask(permissions="sandboxed").text == "Done"
    assert "1 passed" in server.requests[-1].text
    assert "exec_command" not in server.requests[-1].tools


@pytest.mark.slow
@using("claude-code", "codex")
def test_a_refused_write_fails_the_step(agent, server, work):
    hook = ".git/hooks/pre-commit"
    repository(work)
    server.queue(granted(agent, "write", path=hook, content="x"), "Done")
    with pytest.raises(AgentError, match=f"refused write {hook}"):
        agent.ask(permissions="sandboxed")
    assert not (work / hook).exists()
