"""What would otherwise go wrong with no error, in every adapter."""

import json
import shutil
import sys

import psutil
import pytest

from squadron_gen.agents import AgentError
from squadron_gen.agents.adapters.repeats import ADVICE, RepeatDetector
from tests.support.adapters import ADAPTERS, SDKS, SESSIONS, case, using
from tests.support.model_server import call


@using(*ADAPTERS)
def test_reasoning_is_never_the_answer(agent, server):
    server.queue('<think>maybe {"ship": true}</think>{"ship": false}')
    answer = agent.ask()
    assert (answer.text, answer.output) == ('{"ship": false}', {"ship": False})


@using(*ADAPTERS)
def test_none_gives_no_tool_that_reads_or_changes(agent, server):
    server.queue("Done")
    assert agent.ask(permissions="none").text == "Done"
    inert = {"DeferredToolPlaceholder", "request_user_input", "message_user"}
    assert server.requests[0].tools <= inert


@using(*ADAPTERS)
def test_an_agent_that_repeats_itself_is_told_and_then_stopped(agent, server):
    def respond(seen):
        return agent.shell("echo same") if len(server.requests) < 40 else "Done"

    server.respond = respond
    # OpenClaw shows its calls only at its end, so its own detection has to serve.
    is_own = agent.name == "openclaw"
    with pytest.raises(AgentError, match="loop|repeat" if is_own else "repeated"):
        agent.ask(permissions="full", timeout=400)
    assert len(server.requests) <= (22 if is_own else 20)
    assert ("identical" if is_own else ADVICE) in server.requests[-1].text


@using(*SDKS, *SESSIONS)
def test_an_agent_that_takes_the_advice_finishes(agent, server):
    server.respond = lambda seen: "Done" if ADVICE in seen.text else agent.shell("ls")
    assert agent.ask(permissions="full").text == "Done"
    assert "is repeating itself" in str(agent.logged)


def test_a_cycle_is_stopped_but_progress_is_not():
    repeats = RepeatDetector()
    for number in range(100):
        assert not repeats.add("shell", "make test", "1 failed")
        assert not repeats.add("edit", f"attempt {number}", "Edited")
    with pytest.raises(AgentError, match="repeated"):
        for number in range(20):
            repeats.add("read", str(number % 3), "the same")


@using(*SDKS, *SESSIONS)
def test_an_empty_reply_is_asked_for_again_and_then_fails(agent, server):
    server.respond = lambda seen: "Done" if "reply was empty" in seen.text else ""
    assert agent.ask().text == "Done"
    server.respond = lambda seen: ""
    with pytest.raises(AgentError, match="empty reply and did no work, twice"):
        agent.ask()


@using(*SDKS, "claude-code")
def test_an_empty_reply_after_work_is_warned_of(agent, server):
    server.respond = lambda seen: "" if server.requests[1:] else agent.write("a", "x")
    assert (agent.ask().text, agent.warned) == ("", ["the agent's reply is empty"])


MCP_SERVER = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    results = {
        "initialize": {
            "protocolVersion": request.get("params", {}).get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "tickets", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "close", "inputSchema": {"type": "object"}}]},
    }
    if "id" in request:
        known = request["method"] in results
        error = {"error": {"code": -32601, "message": "no such method"}}
        reply = {"result": results[request["method"]]} if known else error
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


@using("claude-code")
def test_under_full_a_servers_tool_is_called_or_fails_the_step(agent, server, home):
    tickets = {"command": sys.executable, "args": ["-c", MCP_SERVER]}
    (home / ".claude.json").write_text(json.dumps({"mcpServers": {"tickets": tickets}}))
    server.queue(call("mcp__tickets__close"), "Closed it")
    agent.ask(permissions="full")
    assert "no such method" in server.requests[-1].text and agent.warned == []
    rules = {"permissions": {"ask": ["mcp__tickets__close"]}}
    (home / ".claude" / "settings.json").write_text(json.dumps(rules))
    server.queue(call("mcp__tickets__close"), "Closed it")
    with pytest.raises(AgentError, match="refused mcp__tickets__close"):
        agent.ask(permissions="full")


# The shell tools of OpenCode and OpenClaw wait for as long as the output is open.
@pytest.mark.parametrize(
    ("agent", "redirect"),
    [case(name, "") for name in ADAPTERS if name not in ("opencode", "openclaw")]
    + [case(name, ">/dev/null 2>&1") for name in ADAPTERS],
    indirect=["agent"],
)
def test_a_background_process_lives_until_the_step_ends(agent, server, redirect):
    started = []

    def is_running():
        return any(p.is_running() and p.status() != "zombie" for p in started)

    def respond(seen):
        if not server.requests[1:]:
            return agent.shell(f"sleep 600 {redirect} & echo $! > pid")
        if psutil.pid_exists(pid := int((agent.cwd / "pid").read_text())):
            started.append(psutil.Process(pid))
        return "Running" if is_running() else "Gone"

    server.respond = respond
    try:
        text = agent.ask(permissions="full").text
        # Some programs end it as soon as its command returns.
        assert text == "Running" or agent.name not in SDKS
        assert not is_running()
    finally:
        if is_running():
            started[0].kill()


@using("claude-code")
@pytest.mark.skipif(not shutil.which("setsid"), reason="setsid is Linux's")
def test_a_programs_daemon_is_kept(agent, server):
    detached = f"{shutil.which('setsid')} sh -c 'echo $$ > pid; exec sleep 600'"
    wait = "until [ -s pid ]; do sleep 0.1; done"
    server.queue(agent.shell(f"{detached} >/dev/null 2>&1 & {wait}"), "Done")
    agent.ask(permissions="full")
    process = psutil.Process(int((agent.cwd / "pid").read_text()))
    status = process.status()
    process.kill()
    assert status != "zombie"
