"""JSON extraction, the re-ask, and users' own adapters."""

import json
import subprocess
import sys

import pytest

from squadron_gen.agents import (
    AgentError,
    OutOfBudget,
    Reply,
    Request,
    register_adapter,
)
from squadron_gen.agents.calls import ask_agent
from squadron_gen.agents.extraction import extract_json, without_reasoning
from squadron_gen.agents.failures import excerpt
from squadron_gen.agents.models.routing import route_spawn
from squadron_gen.common.errors import UserError
from tests.support.adapters import using

NUMBER = {"type": "number"}


@pytest.mark.parametrize(
    ("reply", "output"),
    [
        (" [1, 2.50] ", [1, 2.5]),
        ('See {"a": 0}\n```JSON\n{"a": 1}\n```', {"a": 1}),
        ("```python\nx = {}\n```\nand\n```\n[1]\n```", [1]),
        ('So: {"a": "} ```", "b": {"c": 1}} ok', {"a": "} ```", "b": {"c": 1}}),
        ('Broken {"a": oops, "b": {"c": 1}}', None),
        ('So {"a": NaN}', None),
        ("x" + '{"a":' * 5000, None),
        ("", None),
        ('Results: [{"id": "a"}, {"id": "b"}]', [{"id": "a"}, {"id": "b"}]),
        ('Rows: [[{"id": 1}], []] in all', [[{"id": 1}], []]),
        ('As [1] says, {"a": 1}', {"a": 1}),
        ('Cut short: [{"id": "a"}, {"id":', None),
        ("See [1] and [2]", None),
    ],
    ids=range(13),
)
def test_json_is_found_in_a_reply(reply, output):
    assert extract_json(reply).value == (reply if output is None else output)


def test_a_schema_picks_among_the_values_in_a_reply():
    found = extract_json('Given {"a": 1}, it is [2, 3]', lambda v: isinstance(v, list))
    assert (found.value, found.others) == ([2, 3], [{"a": 1}])


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ('<think>maybe {"ship": true}</think>{"ship": false}', '{"ship": false}'),
        ("<thinking>PASS</thinking>\nFAIL", "FAIL"),
        ("<thought>a</thought>One<think>b</think> two", "One two"),
        ("<reasoning>PASS</reasoning>FAIL", "FAIL"),
        ("It opened in the template. PASS?</think>FAIL", "FAIL"),
        ('It is 5" long. PASS?</think>{"ship": false}', '{"ship": false}'),
        ("A ``` fence. PASS?\n</think>\n```json\n{}\n```", "```json\n{}\n```"),
        ("<think>PASS, and it never stops", ""),
        ('a 5" disk {"ship": true}</think>{"ship": false}', '{"ship": false}'),
        ("<THINK>PASS</THINK>FAIL", "FAIL"),
        ("[THINK]PASS[/THINK]\nFAIL", "FAIL"),
        ('{"tags": "<think>a</think>"}', None),
        ("Strip `<think>` and `</think>` first", None),
        ("```\n<think>a</think>\n```", None),
        ("The <think> tag is never closed", None),
    ],
    ids=range(15),
)
def test_reasoning_is_taken_out_unless_it_is_quoted(reply, answer):
    assert without_reasoning(reply) == (reply if answer is None else answer)


@using("openai")
def test_a_second_misfit_fails_the_step(agent, server):
    server.queue("one", "two", "3")
    with pytest.raises(
        AgentError, match="twice: at \\$, 'two' is not of type 'number'"
    ):
        agent.ask(schema=NUMBER)
    assert agent.usage.input_tokens == 200


@using("openai")
def test_a_schema_is_never_fetched(agent, server):
    server.queue("1")
    with pytest.raises(AgentError, match="which it lacks"):
        agent.ask(schema={"$ref": f"{server.url}/schema.json"})


@using("anthropic", "claude-code")
def test_the_budget_can_pause_before_the_re_ask(agent, server):
    server.queue("seven", "7", "Later")
    with pytest.raises(OutOfBudget) as pause:
        agent.ask("How many?", schema=NUMBER, allowance=agent.budget(100))
    assert len(server.requests) == 1
    progress = json.loads(json.dumps(pause.value.progress))
    answer = agent.ask("How many?", schema=NUMBER, progress=progress)
    assert answer.output == 7
    agent.ask("And then?", history=[answer.turn])
    text = server.requests[-1].text
    assert (text.count("How many?"), text.count("does not fit")) == (1, 1)


@using("openai")
def test_a_missing_working_directory_is_named(agent):
    with pytest.raises(AgentError, match="gone does not exist"):
        agent.ask(cwd=agent.cwd / "gone")


def test_a_shortened_message_splits_no_word():
    words = excerpt("a-long-secret " * 1000).replace("[...]", " ").split()
    assert set(words) == {"a-long-secret"} and len(words) < 50


def ask(name, work):
    request = Request(prompt="hi", cwd=work, env={}, timeout=5)
    return ask_agent(route_spawn(name, "any name", {}, work), request).text


def test_a_registered_adapter_is_used(work):
    class Loud:
        def ask(self, request):
            return Reply(f"{request.prompt} {request.model}".upper())

    with pytest.raises(TypeError, match="an object with an ask method"):
        register_adapter("loud", Loud)
    register_adapter("loud", Loud())
    assert ask("loud", work) == "HI ANY NAME"


def test_an_installed_adapter_is_found_by_its_entry_point(work, monkeypatch):
    (info := work / "mirror-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mirror\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[squadron_gen.adapters]\nmirror = mirror:Mirror\ncracked = mirror:Missing\n"
    )
    (work / "mirror.py").write_text(
        "from squadron_gen.agents import Reply\n"
        "class Mirror:\n"
        "    def ask(self, request): return Reply(request.prompt[::-1])\n"
    )
    monkeypatch.syspath_prepend(work)
    assert ask("mirror", work) == "ih"
    with pytest.raises(UserError, match='cannot load agent "cracked"'):
        ask("cracked", work)


def test_the_entry_points_import_nothing_slow():
    code = (
        "import sys, squadron_gen.agents.calls, squadron_gen.cli.commands.models;"
        "print(*{'anthropic', 'openai', 'jsonschema', 'prefect'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""
