"""Each rule of the scripted server refuses a request that breaks it, and only that."""

import httpx
import pytest

from tests.support.model_rules import RULES
from tests.support.model_server import ModelServer, call

HELLO = {"role": "user", "content": "Hello"}
TOOLS = [{"type": "function", "function": {"name": "list"}}]
FIELDS = {"a": {"type": "string"}}
CLOSED = {
    "type": "object",
    "properties": FIELDS,
    "required": ["a"],
    "additionalProperties": False,
}
CHAT, LONG = "v1/chat/completions", [{"role": "user", "content": "word " * 9000}]


def claude(model="claude-opus-5-6", **more):
    return "v1/messages", {"model": model, "max_tokens": 4000, **more}


def chat(provider, model, **more):
    return f"{provider}/{CHAT}", {"model": model, **more}


def formatted(vendor, **change):
    wanted = {"type": "json_schema", "schema": CLOSED | change}
    if vendor == "anthropic":
        return claude(output_config={"format": wanted})
    wanted = {"json_schema": wanted | {"strict": True}}
    return chat("openai", "gpt-5.4", response_format=wanted)


def budget(tokens, model="claude-haiku-4-5"):
    return claude(model, thinking={"type": "enabled", "budget_tokens": tokens})


def equipped(*names, **change):
    return claude(tools=[{"name": n, "input_schema": CLOSED | change} for n in names])


def post(server, path, body):
    return httpx.post(f"{server.url}/{path}", json={"messages": [HELLO]} | body)


OFF, XHIGH = {"type": "disabled"}, {"effort": "xhigh"}
# The rule, its status, a request that breaks it, and a like one that does not.
CASES = [
    (
        "thinking_type",
        400,
        claude(thinking=OFF),
        claude("claude-haiku-5-5", thinking=OFF),
    ),
    ("thinking_type", 400, budget(2000, "claude-opus-4-7"), budget(2000)),
    (
        "claude_effort",
        400,
        claude("claude-opus-4-6", output_config=XHIGH),
        claude(output_config=XHIGH),
    ),
    ("tool_definitions", 400, equipped("a", "a"), equipped("a", "b")),
    ("tool_definitions", 400, equipped("git.log"), equipped("git__log")),
    ("tool_definitions", 400, equipped("a", oneOf=[CLOSED]), equipped("a")),
    ("token_limits", 400, budget(1023), budget(1024)),
    ("token_limits", 400, budget(4000), budget(3999)),
    ("token_limits", 400, claude(max_tokens=128_001), claude(max_tokens=128_000)),
    *[
        ("schema_limits", 400, formatted(vendor, **change), formatted(vendor))
        for vendor, change in [
            ("anthropic", {"additionalProperties": True}),
            ("anthropic", {"properties": {"a": {"type": "number", "minimum": 0}}}),
            ("anthropic", {"properties": {"a": {"$ref": "#"}}}),
            ("anthropic", {"properties": {str(n): {} for n in range(25)}}),
            ("openai", {"required": []}),
            ("openai", {"type": "array"}),
            ("openai", {"allOf": [CLOSED]}),
        ]
    ],
    *[
        (
            "tools_with_reasoning",
            400,
            chat("openai", model, tools=TOOLS, **effort),
            chat("openai", "gpt-5.6", tools=TOOLS, reasoning_effort="none"),
        )
        for model, effort in [
            ("gpt-5.4", {"reasoning_effort": "low"}),
            ("gpt-5.6", {}),
            ("gpt-6-astra", {"reasoning_effort": "none"}),
        ]
    ],
    (
        "codex_on_chat",
        404,
        chat("openai", "gpt-5.3-codex"),
        ("v1/responses", {"model": "gpt-5.3-codex"}),
    ),
    *[
        ("retired_model", status, chat(provider, old), chat(provider, "new"))
        for provider, old, status in [
            ("openrouter", "x-ai/grok-4.1-fast", 404),
            ("gemini", "gemini-3.1-flash-lite-preview", 404),
            ("chatgpt", "gpt-5.3-codex", 400),
        ]
    ],
    ("context_window", 400, claude(messages=LONG), claude()),
    *[
        ("context_window", 400, chat(provider, "m", messages=LONG), chat(provider, "m"))
        for provider in ("openai", "gemini", "openrouter", "llama")
    ],
    ("well_formed", 400, claude(system=" "), claude(system="Be brief")),
]


@pytest.mark.parametrize(("rule", "status", "broken", "sound"), CASES)
def test_a_rule_refuses(server, rule, status, broken, sound):
    server.window = 8000
    server.queue("Hello")
    assert post(server, *broken).status_code == status
    assert server.take_refusals() == [rule]
    assert post(server, *sound).status_code == 200


def _piecemeal(body):
    [whole] = body["messages"][2]["reasoning_details"]
    halves = [whole | {"text": whole["text"][:5]}, whole | {"text": whole["text"][5:]}]
    body["messages"][2]["reasoning_details"] = halves


# The rule, a model, what it says, and an edit to the request that follows a tool call.
EDITS = [
    (
        "signed_thinking",
        "opus",
        "Invalid `signature`",
        lambda body: body["messages"][1]["content"][0].update(thinking="Other"),
    ),
    ("signed_thinking", "opus", "different conversation", lambda b: b["tools"].pop()),
    ("signed_thinking", "opus", "different conversation", lambda b: b.pop("system")),
    (
        "signed_thinking",
        "opus",
        "different conversation",
        lambda body: body["messages"][0].update(content="Other"),
    ),
    (
        "thought_signature",
        "gemini",
        "thought_signature",
        lambda body: body["messages"][2]["tool_calls"][0].pop("extra_content"),
    ),
    ("reasoning_details", "glm5", '"raw": "Invalid', _piecemeal),
    (
        "reasoning_content",
        "deepseek:deepseek-v4",
        "reasoning_content",
        lambda body: body["messages"][2].pop("reasoning_content"),
    ),
    (
        "well_formed",
        "codex",
        "not found",
        lambda body: body["input"][1].pop("encrypted_content"),
    ),
]


@pytest.mark.parametrize(("rule", "model", "said", "edit"), EDITS)
def test_a_rule_refuses_reasoning_that_comes_back_changed(
    server, sdk, rule, model, said, edit
):
    server.queue(call("list"), "Done")
    assert sdk(model).ask().text == "Done"
    seen = server.requests[-1]
    edit(seen.body)
    assert said in httpx.post(server.url + seen.path, json=seen.body).text
    assert server.take_refusals() == [rule]


def test_every_rule_has_a_case():
    assert {check.__name__ for _, check in RULES} == {c[0] for c in CASES + EDITS}


def test_ollama_drops_the_oldest_messages_and_answers(server):
    server.queue("Hello")
    messages = [{"role": "system", "content": "Be brief"}, *LONG, HELLO]
    assert post(server, *chat("ollama", "m", messages=messages)).status_code == 200
    assert server.requests[0].text == "Be brief\nHello"


def test_a_refusal_fails_the_test_that_caused_it():
    with pytest.raises(AssertionError, match="thinking_type"), ModelServer() as server:
        post(server, *claude(thinking=OFF))
