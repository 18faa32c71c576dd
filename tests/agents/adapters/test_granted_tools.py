"""`system`, `max_turns`, granted tools and waits for a person, in the SDK adapters."""

import json
from dataclasses import replace

import pytest

from squadron_gen.agents import (
    AgentError,
    Attachment,
    GrantedTool,
    NeedsPerson,
    OutOfBudget,
    Reply,
    Request,
    ToolOutput,
    registry,
)
from squadron_gen.agents.calls import ask_agent
from squadron_gen.agents.fallback import ask_with_fallback
from squadron_gen.agents.models.routing import Route, route_dispatch
from tests.support.model_server import Fail, Say, call

# Messages, Chat Completions and Responses.
APIS = ["opus", "gpt54", "codex"]
every_api = pytest.mark.parametrize("model", APIS)
NUMBER = {"type": "number"}
GONE = Fail(404, "model: gone")


class Desk:
    """Two tools. `ship` waits until a person has answered that very call."""

    def __init__(self):
        self.ran, self.waiting = [], None
        schema = {"type": "object", "properties": {"n": NUMBER}}
        self.tools = [
            GrantedTool("count-up", "Add one", schema, self._count),
            GrantedTool("ship", "Ship it", schema, self._ship),
        ]

    def _count(self, call_id, arguments):
        self.ran.append(("count-up", arguments["n"]))
        return ToolOutput(f"counted {arguments['n'] + 1}", is_error=arguments["n"] < 0)

    def _ship(self, call_id, arguments):
        if self.waiting != (call_id, arguments):
            self.waiting = call_id, arguments
            raise NeedsPerson(arguments)
        self.ran.append(("ship", arguments["n"]))
        return ToolOutput(f"shipped {arguments['n']}")


@pytest.fixture
def desk():
    return Desk()


def batch(*calls):
    return Say(calls=tuple((name, {"n": n}) for name, n in calls))


def paused(ask, *args, kind=NeedsPerson, **options):
    """The progress, as it comes back from a journal."""
    with pytest.raises(kind) as pause:
        ask(*args, **options)
    return json.loads(json.dumps(pause.value.progress))


def system_of(seen):
    body = seen.body
    if "system" in body:
        return body["system"][0]["text"]
    return body.get("instructions") or body["messages"][0]["content"]


@every_api
def test_the_transcript_has_all_that_was_sent_and_done(server, sdk, desk, model):
    server.queue(replace(batch(("count-up", 1), ("count-up", -5)), text="Hm"), "Done")
    events, notes = [], [Attachment("a.md", "pelican")]
    options = {"tools": desk.tools, "attachments": notes, "record": events.append}
    sdk(model).ask("Count", system="Be {brief}.", permissions="none", **options)
    first, last = server.requests
    assert first.tools == {"count-up", "ship"}
    assert system_of(first) == system_of(last)
    assert system_of(first).endswith("did not make.\n\nBe {brief}.")
    assert [(e.kind, e.tool, e.text, e.is_error) for e in events] == [
        ("system", None, system_of(first), False),
        ("prompt", None, first.prompt, False),
        ("message", None, "Hm", False),
        ("call", "count-up", '{"n": 1}', False),
        ("result", "count-up", "counted 2", False),
        ("call", "count-up", '{"n": -5}', False),
        ("result", "count-up", "counted -4", True),
        ("message", None, "Done", False),
    ]
    assert events[3].call_id == events[4].call_id != events[5].call_id
    assert "counted 2" in last.text and "counted -4" in last.text


@pytest.mark.parametrize("model", [*APIS, "gemini", "glm5", "deepseek:deepseek-chat"])
def test_a_batch_goes_on_from_the_call_that_waited(server, sdk, desk, model):
    calls = [("count-up", 1), ("ship", 2), ("count-up", 3), ("ship", 4)]
    server.queue(batch(*calls), "Done")
    agent, events = sdk(model), []
    options = {"tools": desk.tools, "record": events.append, "thinking": "high"}
    progress = paused(agent.ask, **options)
    assert desk.ran == calls[:1]
    progress = paused(agent.ask, progress=progress, **options)
    assert (desk.ran, len(server.requests)) == (calls[:3], 1)
    assert agent.ask(progress=progress, **options).text == "Done"
    assert (desk.ran, len(server.requests)) == (calls, 2)
    assert server.requests[1].text.endswith(
        "counted 2\nshipped 2\ncounted 4\nshipped 4"
    )
    kinds = [event.kind for event in events]
    assert kinds == ["system", "prompt", *["call", "result"] * 4, "message"]


def test_claudes_thinking_outlasts_a_wait(server, sdk, desk):
    server.queue(batch(("ship", 1)), "Done")
    agent, options = sdk("opus"), {"tools": desk.tools, "system": "Be brief."}
    agent.ask(progress=paused(agent.ask, **options), **options)
    assert server.requests[1].messages[1]["content"][0]["type"] == "thinking"


def test_the_budget_can_stop_a_step_on_either_side_of_a_wait(server, sdk, desk):
    server.queue(batch(("ship", 1)), "Done")
    agent = sdk("gpt54")
    options = {"tools": desk.tools, "allowance": agent.budget(100)}
    progress = paused(agent.ask, **options)
    progress = paused(agent.ask, kind=OutOfBudget, progress=progress, **options)
    assert agent.ask(progress=progress, tools=desk.tools).text == "Done"
    assert (desk.ran, len(server.requests)) == ([("ship", 1)], 2)


def test_a_call_that_was_masked_while_it_waited_is_not_made(server, sdk, desk, work):
    calls = ("ship", {"n": 1}), ("write", {"path": "a", "content": "hunter2"})
    server.queue(Say(calls=calls), "Done")
    agent = sdk("opus")
    masked = json.dumps(paused(agent.ask, tools=desk.tools)).replace("hunter2", "***")
    agent.ask(progress=json.loads(masked), tools=desk.tools)
    assert desk.ran == [("ship", 1)] and not (work / "a").exists()
    assert "Its arguments held a secret" in server.requests[1].text


def test_a_refused_change_before_a_wait_still_fails_the_step(server, sdk, desk):
    calls = ("write", {"path": "a", "content": ""}), ("ship", {"n": 1})
    server.queue(Say(calls=calls), "Done")
    agent, options = sdk("opus"), {"tools": desk.tools, "permissions": "read-only"}
    with pytest.raises(AgentError, match="was refused write a"):
        agent.ask(progress=paused(agent.ask, **options), **options)


@every_api
def test_a_re_ask_can_wait_too(server, sdk, desk, model):
    server.queue("seven", batch(("ship", 1)), "7")
    agent, options = sdk(model), {"tools": desk.tools, "schema": NUMBER}
    assert agent.ask(progress=paused(agent.ask, **options), **options).output == 7
    assert (desk.ran, len(server.requests)) == ([("ship", 1)], 3)


@every_api
def test_turns_are_counted_across_a_wait(server, sdk, desk, model):
    server.queue(batch(("ship", 1)), batch(("count-up", 2)), batch(("ship", 3)), "Done")
    agent, options = sdk(model), {"tools": desk.tools, "max_turns": 3}
    with pytest.raises(AgentError, match="after 3 turns, which is the step's maxTurns"):
        agent.ask(progress=paused(agent.ask, **options), **options)
    assert (desk.ran, len(server.requests)) == ([("ship", 1), ("count-up", 2)], 3)


def test_a_re_ask_takes_turns_and_a_retried_request_does_not(server, sdk, desk):
    agent, options = sdk("gpt54"), {"tools": desk.tools, "schema": NUMBER}
    server.queue(Fail(529, retry_after=0), "seven", "7")
    assert agent.ask(max_turns=2, **options).output == 7
    server.queue("seven")
    with pytest.raises(AgentError, match="after 1 turn, .* does not fit the schema"):
        agent.ask(max_turns=1, **options)
    server.queue("seven", batch(("count-up", 1)))
    with pytest.raises(AgentError, match="after 2 turns"):
        agent.ask(max_turns=2, **options)
    assert (desk.ran, len(server.requests)) == ([], 6)


def test_bad_arguments_go_back_to_the_model(server, sdk, desk):
    server.queue(Say(calls=(("ship", "{oops"), ("ship", "[1]"), ("other", {}))), "Done")
    assert sdk("gpt54").ask(tools=desk.tools).text == "Done"
    for told in ("are not JSON", "must be a JSON object", "no tool called other"):
        assert told in server.requests[1].text
    assert desk.waiting is None


@every_api
def test_any_servers_schema_is_put_as_the_provider_takes_it(server, sdk, model):
    by_id = {"properties": {"ids": {"type": "array"}}, "required": ["ids"]}
    by_name = {"properties": {"name": {"type": "string"}}, "required": ["name"]}
    schemas = {
        "bare": {},
        "either": {"anyOf": [by_id, {"$ref": "#/$defs/n"}], "$defs": {"n": by_name}},
        "pointer": {"$ref": "#/$defs/n", "$defs": {"n": by_name}},
    }
    tools = [
        GrantedTool(name, "", schema, lambda *_: ToolOutput(""))
        for name, schema in schemas.items()
    ]
    server.queue(call("bare"), "Done")
    sdk(model).ask(tools=tools, permissions="none")
    sent = [each.get("function", each) for each in server.requests[0].body["tools"]]
    fields = [[*(t.get("parameters") or t["input_schema"])["properties"]] for t in sent]
    assert fields == [[], ["ids", "name"], ["name"]]
    assert 'must also fit: {"anyOf"' in sent[1]["description"]


@pytest.mark.parametrize(
    ("name", "fault"),
    [("a.b", "cannot call a tool named"), ("ship", "two tools"), ("read", "two tools")],
)
def test_a_name_that_cannot_be_offered_is_refused(sdk, desk, name, fault):
    with pytest.raises(AgentError, match=fault):
        sdk("opus").ask(tools=[*desk.tools, replace(desk.tools[0], name=name)])


def test_an_agent_that_can_ask_is_not_told_that_nobody_answers(server, sdk, desk):
    server.queue("Done")
    sdk("opus").ask(tools=[replace(desk.tools[0], name="ask")])
    assert "Nobody can answer" not in system_of(server.requests[0])


def test_a_local_model_keeps_its_tools_beside_a_schema(server, sdk, desk):
    server.queue("7")
    sdk("local:small").ask(tools=desk.tools, permissions="none", schema=NUMBER)
    assert server.requests[0].tools and not server.requests[0].format


@pytest.fixture
def chain(server, work, desk):
    """Asks these models, or routes, in turn."""

    def ask(*models, **options):
        env = server.env()
        routes = [
            route_dispatch(m, env, work) if isinstance(m, str) else m for m in models
        ]
        options = {"tools": desk.tools, "warn": ask.warned.append} | options
        request = Request(prompt="Go", cwd=work, env=env, timeout=60, **options)
        return ask_with_fallback(routes, request, ask_agent)

    ask.warned = []
    return ask


def test_a_model_that_takes_over_is_told_what_has_run(server, chain, desk):
    many = [("count-up", n) for n in range(25)]
    server.queue(batch(("ship", 1), *many), GONE, batch(("ship", 2)), GONE, "Done")
    models, options = ("opus", "gpt54", "sonnet"), {"permissions": "none"}
    progress = paused(chain, *models, **options)
    progress = paused(chain, *models, progress=progress, **options)
    assert chain(*models, progress=progress, **options).model == "claude-sonnet-5-6"
    assert desk.ran == [("ship", 1), *many, ("ship", 2)]
    second, third = server.requests[2].prompt, server.requests[4].prompt
    assert "Another agent began" in second and "5 earlier calls are left" in second
    assert '- ship {"n": 1} gave: shipped 1' in second
    assert "shipped 1" in third and "shipped 2" in third
    assert "calls already made to ship, count-up" in "\n".join(chain.warned)


def test_a_step_that_waited_keeps_its_model_when_a_pool_draws_another(server, chain):
    server.queue(batch(("ship", 1)), "Done")
    assert chain("gpt54", progress=paused(chain, "opus")).model == "claude-opus-5-6"
    assert "shipped 1" in server.requests[1].text


@pytest.mark.parametrize(
    ("route", "options", "fault"),
    [
        (Route("openclaw"), {}, 'cannot honour "tools"'),
        (Route("openclaw"), {"tools": (), "system": "x"}, 'cannot honour "system"'),
        (Route("opencode"), {"permissions": "sandboxed"}, 'honour "permissions: sand'),
        (Route("openai", "t", tool_use=False), {}, '"t" has `tool_use = false`'),
    ],
)
def test_a_fallback_that_lacks_a_key_is_refused(server, chain, route, options, fault):
    with pytest.raises(AgentError, match=fault):
        chain("opus", route, **options)
    assert server.requests == []


def test_another_packages_adapter_honours_only_what_it_says(chain, monkeypatch):
    class Echo:
        honours = ("system",)

        def ask(self, request):
            return Reply(request.system)

    monkeypatch.setitem(registry._registered, "anthropic", Echo())
    assert chain(Route("anthropic"), tools=(), system="Hello").text == "Hello"
    with pytest.raises(AgentError, match='cannot honour "maxTurns"'):
        chain(Route("anthropic"), tools=(), max_turns=2)
