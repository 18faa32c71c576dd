"""A step's schema is enforced by the provider where it can be, and always checked."""

import pytest

from squadron_gen.agents import AgentError
from tests.support.adapters import using
from tests.support.model_server import Fail, call

OPEN = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
CLOSED = OPEN | {"additionalProperties": False}
BOUNDED = CLOSED | {"properties": {"n": {"type": "integer", "minimum": 0}}}
OPTIONAL = CLOSED | {"required": []}
RECURSIVE = OPTIONAL | {"properties": {"n": {"type": "integer"}, "m": {"$ref": "#"}}}


@pytest.mark.parametrize(
    ("model", "permissions", "enforced"),
    [
        ("opus", "edit", [CLOSED, OPTIONAL]),
        ("gpt54", "edit", [CLOSED, BOUNDED]),
        ("codex", "edit", [CLOSED, BOUNDED]),
        ("gemini", "none", [CLOSED, BOUNDED, OPTIONAL]),
        ("local:small", "none", [CLOSED, BOUNDED, OPTIONAL]),
        ("local:small", "edit", []),
        ("minimax", "none", []),
    ],
)
def test_a_schema_is_sent_only_within_the_providers_limits(
    server, sdk, model, permissions, enforced
):
    for schema in (OPEN, CLOSED, BOUNDED, OPTIONAL, RECURSIVE):
        server.queue('{"n": 1}')
        agent = sdk(model)
        assert agent.ask(schema=schema, permissions=permissions).output == {"n": 1}
        sent = server.requests[-1].format.get("schema")
        assert sent == (schema if schema in enforced else None)
        assert ("not enforced" in str(agent.logged)) == (sent is None)


@pytest.mark.parametrize("model", ["opus", "gpt54", "local:small"])
def test_the_second_asking_is_enforced_and_still_checked(server, sdk, model):
    server.queue(call("list"), "One", '{"n": "one"}')
    with pytest.raises(AgentError, match="does not fit the schema, twice"):
        sdk(model).ask(schema=OPEN)
    assert server.requests[-1].format["schema"] == CLOSED


@pytest.mark.parametrize("model", ["opus", "gpt54"])
def test_a_server_that_refuses_a_schema_is_asked_without(server, sdk, model):
    server.queue(Fail(400, "The compiled grammar is too large"), '{"n": 1}')
    assert (agent := sdk(model)).ask(schema=CLOSED).output == {"n": 1}
    assert [bool(seen.format) for seen in server.requests] == [True, False]
    assert "grammar is too large" in agent.warned[0]


@using("claude-code")
def test_claude_code_is_given_a_steps_schema(agent, server):
    server.queue(call("StructuredOutput", n=3), "Done")
    assert agent.ask(schema=CLOSED, permissions="none").output == {"n": 3}
    assert "StructuredOutput" in server.requests[0].tools


def test_a_local_messages_server_is_made_to_reply_through_a_tool(server, sdk, settings):
    (settings / "providers.toml").write_text(
        f'[profiles.lab]\nprovider = "anthropic"\nbase_url = "{server.url}"'
    )
    (settings / "models.toml").write_text(
        '[models."lab:*"]\nstructured_output = "without-tools"'
    )
    server.queue(call("reply", n=3))
    assert sdk("lab:small").ask(schema=CLOSED, permissions="none").output == {"n": 3}
    body = server.requests[0].body
    assert body["tool_choice"]["name"] == "reply"
    assert body["tools"][0]["input_schema"] == CLOSED
