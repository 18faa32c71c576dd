"""Each adapter goes on in its conversation, after a usage limit and after a failure."""

import json
import shlex
import subprocess
import time

import pytest

from squadron_gen.agents import AgentError, GrantedTool, ToolOutput, UsageLimit
from tests.support.adapters import SDKS, SESSIONS, slow, using
from tests.support.limits import limit_for, subscribed
from tests.support.model_server import Say
from tests.support.replies import STALL, together

ANY = {"type": "object", "properties": {"name": {"type": "string"}}}


class Builds(list):
    """A tool, and the calls that it has had."""

    @property
    def tools(self):
        return [GrantedTool("build", "Build something", ANY, self._build)]

    def _build(self, _, arguments):
        self.append(arguments["name"])
        return ToolOutput(f"built-{arguments['name']}")


def failure(agent, **options):
    with pytest.raises(AgentError) as raised:
        agent.ask("Mend the build", **options)
    return raised.value


def told(error, message):
    """Its progress as it comes back from a journal, with a person's message."""
    return json.loads(json.dumps(error.progress)) | {"message": message}


def is_same_conversation(seen, *results):
    """A summary of a lost session would quote them in the prompt."""
    has_all = all(text in seen.text for text in ("Mend the build", *results))
    return has_all and "has been lost" not in seen.text


@using(*SDKS, *SESSIONS)
def test_a_limit_keeps_the_conversation_and_says_when_it_resets(agent, server):
    builds = Builds()
    agent.env |= subscribed(server) if agent.name == "claude-code" else {}
    server.queue(agent.ours("build", name="a"), limit_for(agent.name, 7200), "Done")
    limit = failure(agent, tools=builds.tools)
    assert isinstance(limit, UsageLimit)
    assert limit.until == pytest.approx(time.time() + 7200, abs=200)
    progress = json.loads(json.dumps(limit.progress))
    answer = agent.ask("Mend the build", tools=builds.tools, progress=progress)
    assert (answer.text, builds) == ("Done", ["a"])
    assert is_same_conversation(server.requests[-1], "built-a")


@using(*SDKS, *SESSIONS)
def test_a_message_goes_on_after_the_turns_ran_out(agent, server):
    builds, events = Builds(), []
    options = {"tools": builds.tools, "max_turns": 2, "record": events.append}
    server.queue(agent.ours("build", name="a"), agent.ours("build", name="b"), STALL)
    error = failure(agent, **options)
    assert "after 2 turns" in str(error)
    before = list(builds)
    server.replies.clear()
    server.queue(agent.ours("build", name="c"), "Done")
    answer = agent.ask(
        "Mend the build", progress=told(error, "Try the cache"), **options
    )
    assert (answer.text, builds) == ("Done", [*before, "c"])
    first, last = server.requests[-2:]
    assert "Try the cache" in first.text and last.text.count("Try the cache") == 1
    assert is_same_conversation(first, "built-a")
    assert any(e.kind == "prompt" and "Try the cache" in e.text for e in events)


@using(*SDKS, *SESSIONS)
def test_a_message_goes_on_after_the_time_ran_out(agent, server, monkeypatch):
    builds = Builds()
    server.queue(agent.ours("build", name="a"), STALL, "Done")
    clock = time.monotonic

    def is_stalled():
        return len(server.answers) > 1 and bool(agent.spent)

    with monkeypatch.context() as patch:
        # An hour passes while the model stalls.
        patch.setattr(time, "monotonic", lambda: clock() + 3600 * is_stalled())
        error = failure(agent, tools=builds.tools)
    assert "timeout" in str(error)
    progress = told(error, "Try the cache")
    answer = agent.ask("Mend the build", tools=builds.tools, progress=progress)
    assert (answer.text, builds) == ("Done", ["a"])
    assert is_same_conversation(server.requests[-1], "built-a", "Try the cache")


@pytest.mark.parametrize(
    "agent",
    [*SDKS, *(pytest.param(name, marks=slow()) for name in SESSIONS)],
    indirect=True,
)
def test_a_message_goes_on_after_a_repeated_call(agent, server):
    builds, again = Builds(), agent.ours("build", name="a")
    server.respond = lambda seen: "Done" if "Try the cache" in seen.text else again
    error = failure(agent, tools=builds.tools)
    assert "repeated" in str(error)
    count, progress = len(builds), told(error, "Try the cache")
    answer = agent.ask("Mend the build", tools=builds.tools, progress=progress)
    assert (answer.text, len(builds)) == ("Done", count)
    assert is_same_conversation(server.requests[-1], "built-a")


@using(*SDKS)
def test_the_agent_is_told_which_calls_of_a_batch_were_made(agent, server):
    def build(_, arguments):
        if arguments["name"] == "b":
            raise AgentError("timeout")
        return ToolOutput("built-a")

    tools = [GrantedTool("build", "Build something", ANY, build)]
    server.queue(together(*(agent.ours("build", name=n) for n in "abc")), "Done")
    error = failure(agent, tools=tools)
    agent.ask("Mend the build", tools=tools, progress=told(error, "Go on"))
    text = server.requests[-1].text
    places = [
        text.index(words) for words in ("built-a", "cut off", "not made", "Go on")
    ]
    assert places == sorted(places)


@using("anthropic")
def test_a_reply_that_did_not_fit_on_the_last_turn_can_be_corrected(agent, server):
    options = {"schema": {"type": "object"}, "max_turns": 1}
    server.queue(Say("It is done"), "{}")
    error = failure(agent, **options)
    answer = agent.ask("Mend the build", progress=told(error, "Just JSON"), **options)
    assert answer.output == {}
    assert is_same_conversation(server.requests[-1], "It is done", "Just JSON")


@using(*SESSIONS)
def test_the_command_in_the_transcript_opens_the_session(agent, server):
    events = []
    server.queue("The pelican has landed", "Yes")
    answer = agent.ask("Mend the build", record=events.append)
    (command,) = [each.text for each in events if each.kind == "session"]
    program, *opening = shlex.split(command)
    assert opening[-1] == answer.session_key
    # Each has a form that needs no terminal, and takes the same arguments.
    before, after = {
        "claude-code": ([], ["--print"]),
        "codex": (["exec", "--skip-git-repo-check"], ["-"]),
        "opencode": (["run", "--pure"], []),
    }[agent.name]
    opened = subprocess.run(
        [program, *before, *opening, *after],
        input=b"Are you there?",
        env=agent.env,
        cwd=agent.cwd,
        check=False,
        capture_output=True,
        timeout=150,
    )
    assert opened.returncode == 0, opened.stderr
    assert "The pelican has landed" in server.requests[-1].text
    # With a person's tools in place of the step's, its earlier thinking no longer fits.
    assert set(server.take_refusals()) <= {"signed_thinking"}
