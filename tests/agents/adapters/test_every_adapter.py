"""What every adapter must do, through its real SDK or program."""

import base64
import json
import shutil
from dataclasses import replace

import pytest

from squadron_gen.agents import AgentError, Allowance, Attachment, OutOfBudget, Turn
from squadron_gen.agents.failures import Unavailable
from tests.support.adapters import ADAPTERS, SDKS, SESSIONS, stored, using
from tests.support.model_server import Fail, Say, call

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAA"
    "AABJRU5ErkJggg=="
)
RISK = {
    "type": "object",
    "properties": {"risk": {"enum": ["low", "high"]}},
    "required": ["risk"],
}


def but(*names):
    return [name for name in ADAPTERS if name not in names]


@using(*ADAPTERS)
def test_a_file_is_edited_and_the_calls_are_paid_for(agent, server):
    server.queue(agent.write("note.txt", "héllo\n"), 'Done: {"files": 1}')
    answer = agent.ask()
    assert (agent.cwd / "note.txt").read_text() == "héllo\n"
    assert [path.name for path in agent.cwd.iterdir()] == ["note.txt"]
    assert (answer.text, answer.output) == ('Done: {"files": 1}', {"files": 1})
    usage = agent.usage
    assert (usage.input_tokens, usage.output_tokens, usage.unpriced) == (200, 40, ())
    dearer = agent.name in ("openai", "codex")
    assert usage.cost_usd == pytest.approx(0.0011 if dearer else 0.0008)


@using(*ADAPTERS)
@pytest.mark.parametrize("way", ["tool", "shell"])
def test_read_only_prevents_a_write_and_fails_the_step(agent, server, way):
    attempt = agent.write("a", "x\n") if way == "tool" else agent.shell("touch a")
    server.queue(attempt, "I wrote the file.")
    with pytest.raises(AgentError, match="refused.*read-only.*I wrote the file"):
        agent.ask(permissions="read-only")
    assert list(agent.cwd.iterdir()) == []


@using(*ADAPTERS)
def test_edit_gives_no_shell(agent, server):
    server.queue(agent.shell("touch a"), "Ran it.")
    with pytest.raises(AgentError, match="refused.*permissions: edit"):
        agent.ask()
    assert list(agent.cwd.iterdir()) == []


@using(*ADAPTERS)
def test_edit_stays_in_the_working_directory(agent, server, home):
    server.queue(agent.write(home / "outside.txt", "x\n"), "Wrote it.")
    with pytest.raises(AgentError, match="refused"):
        agent.ask()
    assert not (home / "outside.txt").exists()


@using(*ADAPTERS)
def test_full_runs_a_command_with_the_steps_environment(agent, server):
    server.queue(agent.shell('echo "$GREETING" > out.txt'), "Ran it.")
    answer = agent.ask(permissions="full", env=agent.env | {"GREETING": "hi there"})
    assert answer.text == "Ran it."
    assert (agent.cwd / "out.txt").read_text() == "hi there\n"


@using(*ADAPTERS)
def test_a_bad_key_fails_at_once_with_the_cause(agent, server):
    server.respond = lambda seen: Fail(401, "invalid api key")
    with pytest.raises(AgentError, match="401") as failure:
        agent.ask()
    assert not isinstance(failure.value, Unavailable)
    # A program that retries is ended as soon as it says so, perhaps a moment too late.
    assert len(server.requests) <= (2 if agent.name in ("codex", "claude-code") else 1)


@using(*ADAPTERS)
@pytest.mark.parametrize("status", [429, 500])
def test_a_passing_failure_is_retried(agent, server, status):
    server.queue(agent.write("a", "x\n"), Fail(status), "Recovered")
    assert agent.ask("The task").text == "Recovered"
    assert len(server.requests) == 3
    assert "The task" in server.requests[-1].text
    assert agent.usage.input_tokens == 200


@using(*ADAPTERS)
@pytest.mark.parametrize("status", [404, 503])
def test_an_unknown_or_overloaded_model_gives_way(agent, server, status):
    server.respond = lambda seen: Fail(status, retry_after=0)
    with pytest.raises(Unavailable):
        agent.ask(has_fallback=True)


@using(*ADAPTERS)
def test_retries_end_with_the_steps_timeout(agent, server):
    server.respond = lambda seen: Fail(429)
    with pytest.raises(AgentError, match="timeout"):
        agent.ask(timeout={"openclaw": 40, "opencode": 20}.get(agent.name, 3))


@using(*ADAPTERS)
@pytest.mark.parametrize(
    ("ending", "cause"),
    [("cut", "cut off"), ("truncated", "truncated"), ("refusal", "refused to answer")],
)
def test_an_unfinished_reply_is_a_failure(agent, server, ending, cause):
    server.respond = lambda seen: Say('{"verdict": "PASS"}', ending=ending)
    with pytest.raises(AgentError, match=cause):
        agent.ask()
    assert agent.usage.cost_usd > 0 or agent.usage.unpriced


@using(*but("openclaw"))
def test_the_last_piece_of_a_truncated_reply_is_not_the_answer(agent, server):
    server.queue(Say("FAIL, though it may", ending="truncated"), "PASS one day")
    with pytest.raises(AgentError, match="truncated"):
        agent.ask()


@using(*ADAPTERS)
def test_a_stop_ends_a_call_in_flight(agent, server):
    server.queue(Say("Thinking", ending="stall"))
    with pytest.raises(AgentError, match="stopped"):
        agent.ask(should_stop=lambda: bool(server.requests))


@using(*SDKS, "claude-code")
def test_a_stalled_reply_times_out(agent, server):
    server.queue(Say("Thinking", ending="stall"))
    with pytest.raises(AgentError, match="timeout"):
        agent.ask(timeout=1.5)


@using(*ADAPTERS)
def test_the_prompt_attachments_and_thinking_reach_the_model(agent, server):
    prompt = '/clear --help "it\'s" $(touch x) `id` \\n\nsecond line ☃'
    encoded = base64.b64encode("décodé".encode()).decode()
    attachments = [Attachment("a.md", "plain"), Attachment("../b", encoded, "base64")]
    if agent.name != "openclaw":
        attachments.append(Attachment("../dot.png", PIXEL, "base64"))
    server.queue("Seen")
    answer = agent.ask(prompt, attachments=attachments, thinking="high")
    [seen] = server.requests
    assert answer.text == "Seen"
    assert prompt in seen.text and "\nplain\n" in seen.text and "décodé" in seen.text
    assert ("image/png" in json.dumps(seen.messages)) == (agent.name != "openclaw")
    assert 'effort": "high"' in json.dumps(seen.body)
    assert list(agent.cwd.iterdir()) == []


# Codex refuses a prompt of over a million characters.
@using(*but("codex"))
def test_two_megabytes_go_in_and_come_out_whole(agent, server):
    text = "\n".join(f"line {number:07} é" for number in range(135_000))
    server.queue(text)
    assert agent.ask(text).text == text
    assert text in server.requests[0].text


@using(*ADAPTERS)
def test_a_conversation_can_be_continued_twice(agent, server):
    server.queue("First reply", "Left reply", "Right reply")
    history = [stored(agent.ask("First question").turn)]
    agent.ask("Left question", history=history)
    agent.ask("Right question", history=history)
    _, left, right = (seen.text for seen in server.requests)
    for text in (left, right):
        assert text.count("First question") == text.count("First reply") == 1
    assert "Left" not in right
    assert agent.usage.input_tokens == 300


@using(*ADAPTERS)
def test_another_adapters_turns_come_as_a_transcript(agent, server):
    server.queue("Own reply", "Last reply")
    history = [agent.ask("Own question").turn, Turn("other", "Theirs?", "Theirs!", 7)]
    agent.ask("Last question", history=history)
    text = server.requests[-1].text
    places = [
        text.index(part) for part in ("Own reply", "Theirs?", "Theirs!", "Last q")
    ]
    assert places == sorted(places)


@using(*SESSIONS)
def test_a_lost_session_comes_as_a_transcript(agent, server, home):
    server.queue("First reply", "Second reply")
    turn = agent.ask("First question").turn
    for folder in (".claude/projects", ".codex/sessions", ".local/share/opencode"):
        shutil.rmtree(home / folder, ignore_errors=True)
    assert agent.ask("Second question", history=[turn]).text == "Second reply"
    assert "<assistant>\nFirst reply" in server.requests[-1].text


@using(*ADAPTERS)
def test_a_reply_that_does_not_fit_is_asked_for_again(agent, server):
    server.queue('{"risk": "tiny"}', '```json\n{"risk": "low"}\n```')
    assert agent.ask(schema=RISK).output == {"risk": "low"}
    first, second = (seen.text for seen in server.requests)
    assert json.dumps(RISK) in first
    assert "at $.risk, 'tiny' is not one of" in second and '{"risk": "tiny"}' in second


@using(*ADAPTERS)
def test_a_spent_budget_allows_no_call(agent, server):
    with pytest.raises(OutOfBudget):
        agent.ask(allowance=lambda: Allowance(usd=0))
    assert server.requests == []


@using(*SDKS, *SESSIONS)
def test_the_budget_pauses_between_calls_and_no_tool_runs_twice(agent, server):
    # These two can only be ended once they have begun their next call.
    begins_another = agent.name in ("opencode", "codex")
    step = replace(agent.shell("echo once >> count.txt"), text="Counting")
    server.queue(step, *[Say("Slowly", ending="stall")] * begins_another)
    with pytest.raises(OutOfBudget) as pause:
        agent.ask("The task", permissions="full", allowance=agent.budget(100))
    assert len(server.requests) <= 1 + begins_another
    server.replies.clear()
    server.queue("Finished")
    progress = json.loads(json.dumps(pause.value.progress))
    answer = agent.ask(
        "The task", permissions="full", allowance=agent.budget(1000), progress=progress
    )
    assert answer.text == "Finished"
    assert (agent.cwd / "count.txt").read_text() == "once\n"
    assert "count.txt" in json.dumps(server.requests[-1].messages)
    assert server.requests[-1].text.count("The task") == 1
    assert agent.usage.input_tokens == 200


@using(*SDKS, *SESSIONS)
def test_a_budget_with_room_lets_the_work_finish(agent, server):
    server.queue(agent.write("a", "x\n"), agent.write("b", "x\n"), "Finished")
    assert agent.ask(allowance=agent.budget(300)).text == "Finished"


FORMAT = {
    "type": "object",
    "properties": {"risk": {"type": "integer"}},
    "required": ["risk"],
    "additionalProperties": False,
}


@using(*(name for name in ADAPTERS if name not in ("opencode", "openclaw")))
def test_a_reply_format_reaches_the_model_and_prose_is_still_taken(agent, server):
    server.respond = lambda seen: "Only prose"
    assert agent.ask(reply_format=FORMAT, permissions="read-only").text == "Only prose"
    assert '"required": ["risk"]' in json.dumps(server.requests[0].body)


@using("claude-code")
def test_claude_codes_structured_output_is_the_reply(agent, server):
    server.queue(call("StructuredOutput", risk=3), "Done")
    assert agent.ask(reply_format=FORMAT, permissions="read-only").output == {"risk": 3}
