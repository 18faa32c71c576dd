"""The variables that reach an agent, its tools and its provider."""

import json
import os

import pytest

from squadron_gen.agents import Reply, register_adapter
from squadron_gen.agents.environment import provider_variables
from squadron_gen.agents.models.routing import Route
from squadron_gen.agents.registry import _registered
from tests.support.adapters import ADAPTERS, SDKS, using
from tests.support.doubles import SocksProxy
from tests.support.model_server import KEY, call

PIPELINE = """
name: main
secrets: [DECLARED_SECRET]
env: {FROM_PIPELINE: one}
steps:
  - id: look
    spawn: {agent: %s, model: "%s", permissions: full, task: Look.}
    env: {FROM_STEP: two}
"""
DOTENV = "FROM_DOTENV=private\nDECLARED_SECRET=declared-value\n"


@pytest.fixture
def process(monkeypatch):
    """Makes these variables, and a few that nobody declares, the whole environment."""

    def replace(env):
        for name in os.environ.keys() - {"HOME", "SQUADRON_STATE_DIR"}:
            monkeypatch.delenv(name)
        others = {"FROM_PROCESS": "private", "AWS_SECRET_ACCESS_KEY": "made-up-1234"}
        for name, value in (env | others | {"JAVA_HOME": "/opt/java"}).items():
            monkeypatch.setenv(name, value)

    return replace


def variables(path):
    return dict(line.partition("=")[::2] for line in path.read_text().splitlines())


@using(*ADAPTERS)
def test_a_shell_gets_the_basics_and_what_is_declared(agent, server, offline, process):
    process(agent.env)
    server.queue(agent.shell("env > seen"), "Done")
    run = offline(PIPELINE % (agent.name, agent.model_name), files={".env": DOTENV})
    seen = variables(run.folder / "seen")
    assert (seen["FROM_PIPELINE"], seen["FROM_STEP"]) == ("one", "two")
    assert (seen["DECLARED_SECRET"], seen["JAVA_HOME"]) == (
        "declared-value",
        "/opt/java",
    )
    assert not seen.keys() & {"FROM_PROCESS", "FROM_DOTENV", "AWS_SECRET_ACCESS_KEY"}
    if agent.name in SDKS:
        assert KEY not in str(seen)


@using("anthropic")
def test_a_declared_provider_key_pays_but_reaches_no_shell(
    agent, server, offline, process
):
    process(agent.env)
    server.queue(agent.shell("env > seen"), "Done")
    text = PIPELINE.replace("DECLARED_SECRET", "ANTHROPIC_API_KEY")
    run = offline(text % ("anthropic", "sonnet"))
    assert KEY in str(server.requests[0].headers)
    assert "ANTHROPIC_API_KEY" not in variables(run.folder / "seen")


@using("anthropic")
def test_a_tool_gets_what_is_declared_and_a_plain_step_all(
    agent, server, offline, process
):
    process(agent.env | {"NAMED": "in its command"})
    server.queue(call("show"), "Done")
    text = """
name: main
secrets: [DECLARED_SECRET]
tools:
  show: {description: Show, run: env > seen; echo "$NAMED" > named, env: {PASSED_ON: "${env.FROM_PROCESS}"}}
steps:
  - {id: look, spawn: {agent: anthropic, model: sonnet, task: Look., tools: [show]}}
  - {id: plain, run: env > plain}
"""
    run = offline(text, files={".env": DOTENV})
    seen = variables(run.folder / "seen")
    assert (seen["DECLARED_SECRET"], seen["PASSED_ON"]) == ("declared-value", "private")
    assert not seen.keys() & {"FROM_PROCESS", "FROM_DOTENV", "ANTHROPIC_API_KEY"}
    assert (run.folder / "named").read_text() == "in its command\n"
    assert "FROM_PROCESS" in variables(run.folder / "plain")


@using(*SDKS)
def test_a_steps_own_proxy_carries_its_calls(agent, server):
    server.queue("Through", "Past")
    with SocksProxy() as proxy:
        env = agent.env | {"ALL_PROXY": f"socks5://{proxy.address}"}
        assert agent.ask(env=env).text == "Through"
        assert agent.ask(env=env | {"no_proxy": "127.0.0.1"}).text == "Past"
    assert proxy.ports == [int(server.url.rpartition(":")[2])]


def test_another_packages_adapter_gets_the_variables_of_its_name(offline, process):
    requests = []

    class Adapter:
        def ask(self, request):
            requests.append(request)
            return Reply("Done")

    process({"PATH": os.defpath, "MY_OWN_KEY": "its-key"})
    register_adapter("my-own", Adapter())
    try:
        offline(PIPELINE % ("my-own", "any"), files={".env": DOTENV})
    finally:
        del _registered["my-own"]
    (request,) = requests
    assert request.provider_env == {"MY_OWN_KEY": "its-key"}
    assert request.env.keys() == {
        *("HOME", "PATH", "JAVA_HOME"),
        *("DECLARED_SECRET", "FROM_PIPELINE", "FROM_STEP"),
    }


@pytest.mark.parametrize(
    ("adapter", "model", "file", "text", "wanted"),
    [
        ("claude-code", None, "", "", {"ANTHROPIC_API_KEY"}),
        (
            "claude-code",
            None,
            ".claude/settings.json",
            "\ufeff" + json.dumps({"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}),
            {"ANTHROPIC_API_KEY", "AWS_PROFILE"},
        ),
        (
            "codex",
            None,
            ".codex/lab.config.toml",
            '[model_providers.lab]\nenv_key = "LAB"',
            {"OPENAI_API_KEY", "LAB"},
        ),
        ("opencode", "anthropic/claude", "", "", {"ANTHROPIC_API_KEY"}),
        ("opencode", "amazon-bedrock/claude", "", "", {"AWS_PROFILE"}),
        ("opencode", None, "", "", {"ANTHROPIC_API_KEY", "OPENAI_API_KEY"}),
        (
            "opencode",
            "own/model",
            ".config/opencode/opencode.jsonc",
            '// Mine\n{"apiKey": "{env:LAB}"}',
            {"LAB"},
        ),
        ("openclaw", "own/m", ".openclaw/openclaw.json", "{key: '${LAB}'}", {"LAB"}),
    ],
)
def test_a_program_gets_its_own_providers_settings(
    home, adapter, model, file, text, wanted
):
    if file:
        (home / file).parent.mkdir(parents=True)
        (home / file).write_text(text)
    names = "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "AWS_PROFILE", "LAB", "GITHUB_TOKEN"
    env = dict.fromkeys(names, "set") | {"HOME": str(home)}
    assert provider_variables(Route(adapter, model), env).keys() == wanted
