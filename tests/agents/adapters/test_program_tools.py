"""Transcripts, system prompts, turn limits and granted tools, with the real programs."""

import json
import secrets
import shutil
import time
from dataclasses import dataclass, field

import httpx
import psutil
import pytest

from squadron_gen.agents import AgentError, Allowance, OutOfBudget
from squadron_gen.agents.adapters.tool_bridge import ToolBridge
from squadron_gen.agents.protocol import GrantedTool, NeedsPerson, ToolOutput
from tests.support.adapters import PROGRAMS, SESSIONS, stored, using
from tests.support.model_server import Say, call
from tests.support.replies import STALL, granted, together

PATH = {"type": "object", "properties": {"path": {"type": "string"}}}


@dataclass
class Tools:
    """`run-tests`, and `open-pr`, which waits until its path has been approved."""

    made: list = field(default_factory=list)
    asked: list = field(default_factory=list)
    approved: set = field(default_factory=set)
    result: str = "opened #7"

    def __iter__(self):
        yield GrantedTool("run-tests", "Run one test file", PATH, self.run_tests)
        yield GrantedTool("open-pr", "Open a pull request", PATH, self.open_pr)

    def run_tests(self, _, arguments):
        self.made.append(f"test {arguments['path']}")
        return ToolOutput(f"{arguments['path']} é failed", is_error=True)

    def open_pr(self, call_id, arguments):
        self.asked.append(call_id)
        if arguments["path"] not in self.approved:
            raise NeedsPerson({"open": arguments["path"]})
        self.made.append(f"open {arguments['path']}")
        return ToolOutput(self.result)


@pytest.fixture
def tools():
    return Tools()


def paused(agent, server, *replies, **options):
    """The question and the progress, as they come back from a journal."""
    server.queue(*replies, STALL)
    with pytest.raises(NeedsPerson) as pause:
        agent.ask("Mend the tests", **options)
    server.replies.clear()
    return pause.value.question, json.loads(json.dumps(pause.value.progress))


def into(events):
    """The command for the session comes whenever the program first names that."""
    return lambda event: event.kind == "session" or events.append(event)


def outline(events):
    return [" ".join(filter(None, [each.kind, each.tool])) for each in events]


@using(*PROGRAMS)
def test_a_stopped_step_has_its_calls_and_their_cost(agent, server):
    events, content = [], "long é\n" * 3000
    write = agent.write("note.txt", content)
    server.queue(Say("I will write it.", write.calls), STALL)

    def should_stop():
        return len(server.requests) > 1 and len(events) > 3 and bool(agent.spent)

    with pytest.raises(AgentError, match="stopped"):
        agent.ask("Write a note", record=into(events), should_stop=should_stop)
    if agent.name == "opencode":
        # It reports each part as that ends, and a quick call may end before the text.
        events[1:] = sorted(events[1:], key=lambda each: each.kind != "message")
    prompt, message, made, result = events
    assert (prompt.kind, prompt.text) == ("prompt", "Write a note")
    assert (message.kind, message.text) == ("message", "I will write it.")
    assert (made.kind, made.tool.lower()) == ("call", "write")
    assert json.loads(made.text) == write.calls[0][1]
    assert (result.kind, result.call_id) == ("result", made.call_id)
    assert result.text[-20:] in server.requests[1].text
    assert agent.spent[0].output_tokens == 20 and agent.spent[0].cost_usd > 0


@using("claude-code", "codex", "openclaw")
def test_a_call_and_its_cost_are_known_while_it_runs(agent, server):
    events = []
    server.queue(agent.shell("sleep 120"))
    with pytest.raises(AgentError, match="stopped"):
        agent.ask(
            permissions="full",
            record=into(events),
            should_stop=lambda: len(events) > 1 and bool(agent.spent),
        )
    assert [each.kind for each in events[:2]] == ["prompt", "call"]
    assert agent.usage.output_tokens == 20


@using(*SESSIONS)
def test_tools_and_a_system_prompt_come_with_no_permissions(agent, server, tools):
    events, system = [], 'Be "brief" \\ é 🙂\n{env:HOME} ${HOME}'
    server.queue(granted(agent, "run-tests", path="a'.py"), "It fails.")
    reply = agent.ask(
        permissions="none", tools=[*tools], system=system, record=into(events)
    )
    assert (reply.text, tools.made) == ("It fails.", ["test a'.py"])
    first, second = (json.dumps(each.body) for each in server.requests)
    assert json.dumps(system)[1:-1] in first and "Run one test file" in first
    assert json.dumps("a'.py é failed")[1:-1] in second
    own = {"Read", "Bash", "read", "bash", "exec_command"}
    assert not own & server.requests[0].tools
    assert [(each.kind, each.tool, each.text, each.is_error) for each in events] == [
        ("system", None, system, False),
        ("prompt", None, "Go", False),
        ("call", "run-tests", '{"path": "a\'.py"}', False),
        ("result", "run-tests", "a'.py é failed", True),
        ("message", None, "It fails.", False),
    ]
    assert (agent.usage.output_tokens, agent.warned) == (40, [])


@using(*SESSIONS)
def test_a_waiting_call_is_made_once_and_no_other_again(agent, server, tools):
    events = []
    options = {"tools": [*tools], "record": into(events), "system": "Be brief."}
    last = together(
        agent.write("note.txt", "hi\n"), granted(agent, "open-pr", path="fix")
    )
    first = granted(agent, "run-tests", path="a.py")
    question, progress = paused(agent, server, first, last, **options)
    assert (question, tools.made) == ({"open": "fix"}, ["test a.py"])
    assert agent.usage.output_tokens == 40
    (agent.cwd / "note.txt").unlink()

    tools.approved.add("fix")
    server.queue("Opened.")
    assert agent.ask("Mend the tests", progress=progress, **options).text == "Opened."
    assert tools.made == ["test a.py", "open fix"] and len(set(tools.asked)) == 1
    assert not (agent.cwd / "note.txt").exists()
    seen = server.requests[-1]
    assert "a.py é failed" in seen.text and "opened #7" in seen.text
    assert seen.text.count("Mend the tests") == 1
    assert json.dumps(seen.body).count("Be brief.") == 1
    assert (agent.usage.output_tokens, agent.warned) == (60, [])
    kinds = outline(events)
    assert kinds.count("call open-pr") == kinds.count("system") == 1
    assert kinds[-3:] == ["result open-pr", "prompt", "message"]


@pytest.mark.slow
@using(*SESSIONS)
def test_two_calls_that_wait_are_asked_about_one_at_a_time(agent, server, tools):
    calls = {path: granted(agent, "open-pr", path=path) for path in "ab"}
    options = {"tools": [*tools]}
    question, progress = paused(agent, server, together(*calls.values()), **options)
    tools.approved.add(first := question["open"])
    del calls[first]
    question, progress = paused(
        agent, server, *calls.values(), progress=progress, **options
    )
    assert tools.made == [f"open {first}"] and question["open"] in calls
    tools.approved.add(question["open"])
    server.queue("Both are open.")
    agent.ask("Mend the tests", progress=progress, **options)
    assert sorted(tools.made) == ["open a", "open b"]


@pytest.mark.slow
@using(*SESSIONS)
def test_a_lost_session_goes_on_from_a_summary_and_says_so(agent, server, tools, home):
    replies = granted(agent, "run-tests", path="a.py"), granted(
        agent, "open-pr", path="x"
    )
    _, progress = paused(agent, server, *replies, tools=[*tools])
    for folder in (".claude", ".codex/sessions", ".local/share/opencode"):
        shutil.rmtree(home / folder, ignore_errors=True)
    tools.approved.add("x")
    server.queue("Opened.")
    reply = agent.ask("Mend the tests", progress=progress, tools=[*tools])
    assert (reply.text, tools.made) == ("Opened.", ["test a.py", "open x"])
    for words in ("Mend the tests", "a.py é failed", "opened #7", "has been lost"):
        assert words in server.requests[-1].text
    (warning,) = agent.warned
    assert "session has gone" in warning and "summary of its 2 calls" in warning


@pytest.mark.slow
@using("claude-code")
def test_a_result_outlasts_a_spent_budget_and_names_no_file(agent, server, tools, home):
    (home / "private.txt").write_text("the private text")
    tools.result = f"see @{home}/private.txt now"
    wait = granted(agent, "open-pr", path="x")
    _, progress = paused(agent, server, wait, tools=[*tools])
    tools.approved.add("x")
    with pytest.raises(OutOfBudget) as pause:
        agent.ask(
            progress=progress,
            tools=[*tools],
            allowance=lambda: Allowance(tokens=0 if tools.made else 1),
        )
    server.queue("Opened.")
    agent.ask(progress=pause.value.progress, tools=[*tools])
    assert tools.made == ["open x"]
    sent = json.dumps(server.requests[-1].body)
    assert tools.result in sent and "the private text" not in sent


@pytest.mark.slow
@using("claude-code")
def test_a_call_waits_even_with_hooks_turned_off(agent, server, tools, home):
    (home / ".claude").mkdir()
    (home / ".claude" / "settings.json").write_text('{"disableAllHooks": true}')
    wait = granted(agent, "open-pr", path="x")
    _, progress = paused(agent, server, wait, tools=[*tools])
    tools.approved.add("x")
    server.queue("Opened.")
    assert agent.ask(progress=progress, tools=[*tools]).text == "Opened."
    assert (tools.made, agent.warned) == (["open x"], [])


@using(*SESSIONS)
def test_max_turns_ends_an_agent_that_wants_more(agent, server):
    server.queue(agent.write("a", "x\n"), agent.write("b", "x\n"), STALL)
    with pytest.raises(AgentError, match="not finished after 2 turns"):
        agent.ask(max_turns=2)
    assert agent.usage.output_tokens == 40


@pytest.mark.slow
@using(*SESSIONS)
def test_turns_are_counted_across_a_wait(agent, server, tools):
    options = {"tools": [*tools], "max_turns": 2}
    _, progress = paused(agent, server, granted(agent, "open-pr", path="a"), **options)
    tools.approved.add("a")
    server.queue("Done in the last turn.")
    assert agent.ask(progress=progress, **options).text == "Done in the last turn."
    # Nobody is asked about a call in the last turn.
    server.queue(granted(agent, "open-pr", path="b"), STALL)
    with pytest.raises(AgentError, match="not finished after 2 turns"):
        agent.ask(progress=progress, **options)


@pytest.mark.slow
@using("claude-code")
def test_an_enforced_reply_fits_in_one_turn(agent, server):
    schema = {
        "type": "object",
        "properties": {"ok": {"type": "boolean"}},
        "additionalProperties": False,
    }
    server.queue(call("StructuredOutput", ok=True))
    assert agent.ask(schema=schema, max_turns=1).output == {"ok": True}


@pytest.mark.slow
@using(*SESSIONS)
def test_each_step_of_a_conversation_has_its_own_system_prompt(agent, server):
    server.queue("First reply", "Second reply", "Third reply")
    history = []
    for system in ("Be a poet.", "Be a poet.", "Be a critic."):
        history.append(stored(agent.ask(system=system, history=history).turn))
    _, second, third = (json.dumps(each.body) for each in server.requests)
    assert "First reply" in second and "earlier-conversation" not in second
    assert "Second reply" in third and "Be a critic." in third
    assert "Be a poet." not in third
    # Claude Code sends its earlier thinking, and then asks again without it.
    assert set(server.take_refusals()) <= {"signed_thinking"}


@pytest.mark.slow
@using(*SESSIONS)
def test_a_long_call_and_a_long_result_reach_the_model(agent, server):
    """Left alone, each program gives up on a call after one or two minutes."""
    result = "\n".join(f"line {number} {'x' * 30}" for number in range(2000))

    def wait(*_):
        time.sleep(125)
        return ToolOutput(result)

    server.queue(granted(agent, "wait"), "Done")
    agent.ask(tools=[GrantedTool("wait", "Wait", PATH, wait)], timeout=600)
    assert "line 0 x" in server.requests[1].text
    assert "line 1999 x" in server.requests[1].text


@pytest.mark.slow
@using(*SESSIONS)
def test_the_token_is_in_no_command_line_and_no_settings(
    agent, server, home, monkeypatch
):
    monkeypatch.setattr(secrets, "token_urlsafe", lambda _=0: "the-token")
    lines = []

    def look(*_):
        lines.extend(each.cmdline() for each in psutil.Process().children(True))
        raise AgentError("the tool's server died")

    settings = {path: path.read_text() for path in home.glob(".*/*.toml")}
    server.queue(granted(agent, "look"))
    with pytest.raises(AgentError, match="the tool's server died"):
        agent.ask(tools=[GrantedTool("look", "Look", PATH, look)])
    assert lines and "the-token" not in str(lines)
    assert settings == {path: path.read_text() for path in settings}
    assert psutil.Process().children() == [] and list(agent.cwd.iterdir()) == []


@pytest.mark.slow
@using("claude-code")
def test_tools_that_settings_forbid_are_an_error(agent, server, tools, home):
    (home / ".claude").mkdir()
    settings = {"permissions": {"deny": ["mcp__squadron__open-pr"]}}
    (home / ".claude" / "settings.json").write_text(json.dumps(settings))
    server.queue(STALL)
    with pytest.raises(AgentError, match="did not take the tools open-pr"):
        agent.ask(tools=[*tools])


def test_the_bridge_answers_only_its_token(tools):
    bridge = ToolBridge([*tools], print, answers_waiting_call=True)
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}

    def post(**headers):
        headers["accept"] = "application/json, text/event-stream"
        return httpx.post(bridge.url, json=listing, headers=headers, trust_env=False)

    with bridge.serving():
        assert post().status_code == 403
        assert post(authorization="Bearer another").status_code == 403
        assert not bridge.was_listed
        assert "run-tests" in post(authorization=f"Bearer {bridge.token}").text


@using("codex")
def test_codex_keeps_the_users_instructions_and_lists_the_tools(
    agent, server, tools, home
):
    profile = 'developer_instructions = "You are the critic."'
    (home / ".codex" / "critic.config.toml").write_text(profile)
    server.queue(granted(agent, "run-tests", path="a.py"), "Done")
    # This model would otherwise have to search for them, and call them from a script.
    agent.ask(model="gpt-6-sol", agent_id="critic", system="Be\x7f.", tools=[*tools])
    assert "You are the critic.\n\nBe\x7f." in server.requests[0].text
    assert "Run one test file" in json.dumps(server.requests[0].body)
    assert tools.made == ["test a.py"]
    with pytest.raises(AgentError, match="system prompt of at most 120,000 bytes"):
        agent.ask(system="é" * 60_000)
