"""A long task keeps within its context window, and pays for its prefix once."""

import json
import re

import pytest

from squadron_gen.agents import AgentError, Allowance, OutOfBudget, Turn
from tests.support.adapters import stored
from tests.support.model_server import Say, call

TASK = "Read every file, and remember the pelican"
MODELS = ["opus", "gpt54", "codex", "gemini", "glm5", "llama:small"]


def reader(work, files, size, remark=""):
    """A model that reads each file in turn, and writes notes when it is asked to."""
    for number in range(files):
        (work / f"{number}.txt").write_text(f"file {number} " * (size // 8))
    numbers = iter(range(files))

    def respond(seen):
        if not seen.tools:
            return "Notes: half are read"
        if (number := next(numbers, None)) is None:
            return "Done"
        return Say(remark, (("read", {"path": f"{number}.txt"}),))

    return respond


def has_its_task(server):
    return all(TASK in seen.text for seen in server.requests if seen.tools)


@pytest.mark.parametrize("model", MODELS)
def test_old_results_are_dropped_when_the_provider_refuses(server, sdk, work, model):
    server.window, server.respond = 8000, reader(work, 12, 6000)
    assert (agent := sdk(model)).ask(TASK).text == "Done"
    assert set(server.take_refusals()) == {"context_window"}
    assert re.search(
        r"overflowed, so \d old tool results were dropped", str(agent.logged)
    )
    assert has_its_task(server) and "file 11 file 11" in server.requests[-1].text


@pytest.mark.parametrize("model", ["opus", "codex", "local:small"])
@pytest.mark.parametrize("remark", ["", "I will go on. " * 300], ids=["terse", "wordy"])
def test_a_known_window_never_overflows(server, sdk, work, settings, model, remark):
    # Ollama's is learnt from the server.
    (settings / "models.toml").write_text('[models."[cg]*"]\ncontext_window = 8000')
    server.window, server.respond = 8000, reader(work, 15, 4000, remark)
    assert (agent := sdk(model)).ask(TASK).text == "Done"
    assert "is nearly full" in str(agent.logged) and has_its_task(server)
    assert ("being summarised" in str(agent.logged)) == bool(remark)
    assert ("Notes: half are read" in server.requests[-1].text) == bool(remark)
    assert len(agent.spent) == len(server.requests)


def test_a_result_larger_than_the_window_is_shortened(server, sdk, work):
    server.window, server.respond = 4000, reader(work, 1, 40_000)
    assert sdk("opus").ask(TASK).text == "Done"
    assert server.take_refusals() == ["context_window"]
    assert "left out to make room" in server.requests[-1].text


def test_a_reply_that_fills_the_window_is_asked_for_again(server, sdk, work):
    (work / "a").write_text("word " * 9000)
    server.queue(call("read", path="a"), Say("Half", ending="overflow"), "Done")
    assert sdk("opus").ask(TASK).text == "Done"
    assert server.requests[-1].tokens < server.requests[-2].tokens / 2


@pytest.mark.parametrize("model", ["opus", "gpt54", "local:small"])
def test_a_task_that_cannot_fit_fails_and_says_so(server, sdk, model):
    server.window, server.respond = 4000, lambda seen: "Done"
    with pytest.raises(AgentError, match="the task itself does not fit"):
        sdk(model).ask("word " * 9000)
    assert server.take_refusals() == ["context_window"] * (model != "local:small")


@pytest.mark.parametrize("model", ["opus", "gpt54", "local:small"])
@pytest.mark.parametrize("words", [3000, 9000])
def test_a_long_conversation_is_summarised_once(server, sdk, work, model, words):
    server.window, server.respond = 4000, reader(work, 0, 0)
    history, agent = [Turn("other", "Long ago", "word " * words)], sdk(model)
    history.append(stored(agent.ask(TASK, history=history).turn))
    assert ("context_window" in server.take_refusals()) == (model != "local:small")
    assert any("Long ago" in seen.text for seen in server.requests if not seen.tools)
    server.requests.clear()
    agent.ask("And then?", history=history)
    [seen] = server.requests
    assert TASK in seen.text and "Notes: half are read" in seen.text


def test_a_pause_keeps_the_room_that_was_made(server, sdk, work):
    server.window, server.respond = 8000, reader(work, 7, 6000)
    agent = sdk("opus")
    with pytest.raises(OutOfBudget) as pause:
        agent.ask(TASK, allowance=lambda: Allowance(tokens=7 - len(server.requests)))
    assert server.take_refusals() == ["context_window"]
    progress = json.loads(json.dumps(pause.value.progress))
    assert agent.ask(TASK, progress=progress).text == "Done"
    assert has_its_task(server)


def share_from_cache(answers):
    read = sum(each.cache_read for each in answers)
    return read / (read + sum(e.input_tokens + e.cache_write for e in answers))


@pytest.mark.parametrize("size", [400, 4000])
def test_thirty_tool_calls_are_read_from_the_cache(server, sdk, work, size):
    server.window, server.respond = 1_000_000, reader(work, 30, size)
    sdk("sonnet").ask(TASK)
    assert len(server.answers) == 31
    assert share_from_cache(server.answers) >= 0.9


def test_the_cache_is_found_after_many_calls_at_once_and_in_the_next_turn(server, sdk):
    calls = tuple(("list", {"pattern": str(number)}) for number in range(25))
    server.window = 1_000_000
    server.queue(Say(calls=calls), "First", "Second")
    agent = sdk("sonnet")
    agent.ask(history=[stored(agent.ask("word " * 2000).turn)])
    first, second, third = server.answers
    assert second.cache_read == first.cache_write > 2000
    assert third.cache_read == second.cache_read + second.cache_write


@pytest.mark.parametrize("model", ["gpt54", "codex", "gemini", "glm5"])
def test_providers_that_cache_unasked_get_a_stable_prefix(server, sdk, work, model):
    server.respond = reader(work, 3, 400)
    sdk(model).ask(history=[stored(sdk(model).ask(TASK).turn)])
    last = server.requests[-1]
    for seen in server.requests:
        assert seen.messages == last.messages[: len(seen.messages)]
        assert seen.body["tools"] == last.body["tools"]


def test_claude_behind_openrouter_is_asked_to_cache(server, sdk):
    server.queue("Done")
    sdk("openrouter:anthropic/claude-opus-5.6").ask()
    assert server.requests[0].body["cache_control"] == {"type": "ephemeral"}


def test_the_task_outlives_a_summary_after_an_empty_reply(server, sdk, work, settings):
    (settings / "models.toml").write_text('[models."[cg]*"]\ncontext_window = 8000')
    read = reader(work, 15, 4000, "I will go on. " * 300)
    server.window = 8000
    server.respond = lambda seen: read(seen) if server.requests[1:] else ""
    assert (agent := sdk("opus")).ask(TASK).text == "Done"
    assert "being summarised" in str(agent.logged) and has_its_task(server)


def test_less_output_is_asked_for_where_that_counts(server, sdk, settings):
    alias = 'profile = "openrouter"\nmodel = "some/model"\nmax_output_tokens = 8000'
    (settings / "models.toml").write_text(f"[aliases.wide]\n{alias}")
    server.window = 8000
    server.queue("Done")
    assert sdk("wide").ask("Go").text == "Done"
    assert server.take_refusals() == ["context_window"]


def test_a_stored_tool_call_with_no_reasoning_goes_on(server, sdk):
    server.queue(call("list", path="."), "One", "Two")
    agent = sdk("deepseek:deepseek-v4")
    first = agent.ask("Go")
    state = json.loads(
        re.sub(r', "reasoning_content": "[^"]*"', "", json.dumps(first.turn.state))
    )
    assert state != first.turn.state
    assert agent.ask("More", history=[Turn("openai", "Go", "One", state)]).text == "Two"
