"""Requests that each provider takes, and replies in each provider's own form."""

import json
from dataclasses import replace

import pytest

from squadron_gen.agents import AgentError, Attachment, Turn
from squadron_gen.agents.models import catalog
from squadron_gen.agents.models.routing import possible_routes
from tests.support.adapters import stored, using
from tests.support.agent_programs import INSTALLED
from tests.support.model_server import Fail, Say, call

ALIASES = catalog.aliases().entries
# The two ends are those that models refuse. scripts/test-agents tries them all.
LEVELS = [
    "off",
    "xhigh",
    *([None, "minimal", "low", "medium", "high"] * bool(INSTALLED)),
]
# One model for each way of asking.
KINDS = ["opus", "gpt54", "gpt54-high", "gemini", "glm5", "deepseek:deepseek-v4"]
TWO_CALLS = Say(calls=(("list", {}), ("read", {"path": "missing"})))


def on(*profiles):
    return [name for name, alias in ALIASES.items() if alias.profile in profiles]


@pytest.mark.parametrize("alias", on("sdk", "openai", "gemini", "openrouter"))
def test_an_alias_uses_tools_at_every_effort(server, sdk, alias):
    for level in LEVELS:
        server.queue(TWO_CALLS, "Done")
        assert sdk(alias).ask(thinking=level).text == "Done"
        assert "No such file" in server.requests[-1].text


def at_every_effort(agent, server, alias):
    for level in LEVELS:
        server.queue(agent.write(f"{level}.txt", "x\n"), "Done")
        assert agent.ask(model=alias, thinking=level).text == "Done"
        assert server.requests[-1].model == ALIASES[alias].model


@pytest.mark.slow
@using("claude-code")
@pytest.mark.parametrize("alias", on("sdk"))
def test_a_claude_alias_works_in_claude_code(agent, server, alias):
    at_every_effort(agent, server, alias)


@using("codex")
@pytest.mark.parametrize("alias", on("openai-oauth"))
def test_a_codex_alias_works_with_a_chatgpt_login(agent, server, home, alias):
    path = home / ".codex" / "config.toml"
    path.write_text(path.read_text().replace("/v1", "/chatgpt/v1"))
    at_every_effort(agent, server, alias)


@pytest.mark.parametrize(
    ("model", "level", "sent", "warning"),
    [
        ("opus", "off", "low", 'no thinking level "off", so it gets "low"'),
        ("opus4-xhigh", None, "high", 'no thinking level "xhigh", so it gets "high"'),
        ("minimax", "high", None, 'no thinking level "high", so none is sent'),
        ("gpt54-none", None, "none", None),
        ("openai:unheard-of", "xhigh", "xhigh", None),
    ],
)
def test_an_effort_is_fitted_aloud(server, sdk, model, level, sent, warning):
    server.queue("Done")
    (agent := sdk(model)).ask(thinking=level)
    assert server.requests[0].effort == sent
    assert [warning in each for each in agent.warned] == [True] * bool(warning)


@pytest.mark.parametrize(
    ("model", "most", "sent", "budget", "warning"),
    [
        ("claude-haiku-4-5", 1000, 1000, None, "thinking is off"),
        ("claude-haiku-4-5", 4000, 4000, 3000, None),
        ("claude-opus-4-6", 200_000, 128_000, None, "is cut to 128000"),
    ],
)
def test_thinking_fits_the_replys_limit(
    server, sdk, settings, model, most, sent, budget, warning
):
    (settings / "models.toml").write_text(
        f'[aliases.own]\nprofile = "sdk"\nmodel = "{model}"\nmax_output_tokens = {most}'
    )
    server.queue("Done")
    (agent := sdk("own")).ask(thinking="high")
    body = server.requests[0].body
    assert body["max_tokens"] == sent
    assert body.get("thinking", {}).get("budget_tokens") == budget
    assert [warning in each for each in agent.warned] == [True] * bool(warning)


def test_a_user_can_say_what_a_model_takes(server, sdk, settings):
    (settings / "models.toml").write_text(
        '[models."gpt-5.4*"]\napi = "responses"\nefforts = ["low"]\n'
        '[aliases.own]\nprofile = "openai"\nmodel = "gpt-5.4"\nefforts = ["medium"]'
    )
    server.queue("Done", "Done", "Done")
    sdk("gpt54").ask()
    sdk("gpt54").ask(thinking="high")
    sdk("own").ask(thinking="high")
    assert {seen.api for seen in server.requests} == {"responses"}
    assert [seen.effort for seen in server.requests] == [None, "low", "medium"]


def test_a_retired_alias_names_its_successor_and_no_pool_draws_one(server, sdk, work):
    server.queue("Done")
    (agent := sdk("grok-fast-low")).ask()
    assert agent.warned == [
        'x-ai/grok-4.1-fast is retired, so "grok-fast-low" now means x-ai/grok-4.3'
    ]
    for pool in catalog.pools().entries:
        routes = possible_routes(f"pool:{pool}", {}, work)
        assert not any(ALIASES[route.alias].retired for route in routes)


@pytest.mark.parametrize(
    ("model", "api"),
    [
        ("gpt54", "completions"),
        ("gpt54-high", "responses"),
        ("codex", "responses"),
        ("gpt-5.6", "responses"),
        ("gpt-6-astra", "responses"),
        ("gpt-4.1", "completions"),
        ("luna-r-high", "completions"),
    ],
)
def test_responses_is_only_for_the_models_that_need_it(server, sdk, model, api):
    server.queue("Done")
    sdk(model).ask()
    assert server.requests[0].api == api


def test_responses_gets_its_reasoning_back_and_stores_nothing(server, sdk):
    server.queue(call("list"), "First", "Second")
    files = [Attachment("a.pdf", "JVBERi0=", "base64")]
    agent = sdk("codex")
    agent.ask(history=[stored(agent.ask(attachments=files).turn)])
    kinds = [item["type"] for item in server.requests[-1].messages]
    work = ["reasoning", "function_call", "function_call_output"]
    assert kinds == ["message", *work, "reasoning", "message", "message"]
    assert server.requests[0].messages[0]["content"][0]["type"] == "input_file"
    for seen in server.requests:
        assert seen.body["store"] is False and "previous_response_id" not in seen.body


@pytest.mark.parametrize("models", [("gpt54", "codex"), ("codex", "gpt54")])
def test_a_conversation_moves_between_openais_two_apis(server, sdk, work, models):
    (work / "pelican").touch()
    server.queue(call("list"), "First", "Second")
    sdk(models[1]).ask(history=[stored(sdk(models[0]).ask().turn)])
    assert "pelican\nFirst" in server.requests[-1].text


_READ = {"name": "read", "arguments": '{"path": "a"}'}
# A turn's messages as the first release stored them.
RELEASED = {
    "openai": [
        {"role": "user", "content": "Read a"},
        {
            "role": "assistant",
            "content": "",
            "tool_calls": [{"id": "c1", "type": "function", "function": _READ}],
        },
        {"role": "tool", "tool_call_id": "c1", "content": "pelican"},
        {"role": "assistant", "content": "A bird"},
    ],
    "sdk": [
        {"role": "user", "content": [{"type": "text", "text": "Read a"}]},
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hm", "signature": "of-other-tools"},
                {"type": "tool_use", "id": "c1", "name": "read", "input": {}},
            ],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "c1", "content": "pelican"}
            ],
        },
        {"role": "assistant", "content": [{"type": "text", "text": "A bird"}]},
    ],
}


@pytest.mark.parametrize("model", ["opus", "gpt54", "codex"])
def test_a_conversation_of_the_first_release_goes_on(server, sdk, model):
    agent, profile = sdk(model), ALIASES[model].profile
    state = {"profile": profile, "messages": RELEASED[profile]}
    server.queue("Yes")
    agent.ask("And?", history=[Turn(agent.name, "Read a", "A bird", state)])
    assert "pelican\nA bird\nAnd?" in server.requests[0].text


@pytest.mark.parametrize("change", ["nothing", "read-only", "none", "masked"])
def test_thinking_goes_back_only_while_what_came_before_it_stands(server, sdk, change):
    server.queue(call("list"), "First", "Second", "Third")
    agent = sdk("opus")
    turn = agent.ask("The word is swordfish").turn
    if change == "masked":
        masked = json.dumps(turn.state).replace("swordfish", "***")
        turn = replace(turn, state=json.loads(masked))
    permissions = change if change in ("read-only", "none") else "edit"
    second = agent.ask(history=[stored(turn)], permissions=permissions).turn
    kept = json.dumps(server.requests[-1].messages).count('"signature"')
    assert kept == (2 if change == "nothing" else 0)
    assert agent.ask(history=[stored(turn), stored(second)]).text == "Third"


@pytest.mark.parametrize("model", KINDS)
@pytest.mark.parametrize("status", [429, 504, 529])
def test_an_error_inside_a_stream_is_retried(server, sdk, monkeypatch, model, status):
    monkeypatch.setattr("random.uniform", lambda *_: 0)
    server.queue(Say("Half a", ending=Fail(status)), "Whole")
    assert sdk(model).ask().text == "Whole"


@pytest.mark.parametrize("model", KINDS)
def test_a_cut_stream_is_retried(server, sdk, monkeypatch, model):
    monkeypatch.setattr("random.uniform", lambda *_: 0)
    server.queue(Say("Half a", ending="cut"), "Whole")
    assert sdk(model).ask().text == "Whole"


@pytest.mark.parametrize(
    ("ending", "cause"), [("truncated", "truncated"), ("refusal", "refused to answer")]
)
def test_an_unfinished_reply_from_responses_is_a_failure(server, sdk, ending, cause):
    server.queue(Say("PASS", ending=ending))
    with pytest.raises(AgentError, match=cause):
        sdk("codex").ask()


def test_the_cause_behind_openrouters_error_is_shown(server, sdk):
    server.queue(Fail(400, "Provider returned error", raw="the image is too large"))
    with pytest.raises(AgentError, match="the image is too large"):
        sdk("glm5").ask()


def test_geminis_thinking_is_paid_for(server, sdk):
    server.queue(Say("Done", output_tokens=1000))
    (agent := sdk("flash3")).ask()
    assert agent.usage.output_tokens == 1000
