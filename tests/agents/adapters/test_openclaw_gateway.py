"""The `openclaw` adapter against a real gateway. Run by scripts/test-agents."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from squadron_gen.agents import AgentError
from squadron_gen.common.processes import run_process
from tests.support.adapters import Agent, slow
from tests.support.agent_programs import program_env
from tests.support.model_server import Fail, ModelServer, Say, call

pytestmark = slow()

TOKEN = "dummy-token"


@contextmanager
def running_gateway(server, home, **defaults):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    env = program_env("openclaw", server, home)
    path = home / ".openclaw" / "openclaw.json"
    settings = json.loads(path.read_text())
    settings["agents"]["defaults"] |= {"heartbeat": {"every": "0m"}, **defaults}
    settings["plugins"] = {"enabled": False}
    auth = {"mode": "token", "token": TOKEN}
    settings["gateway"] = {
        "mode": "local",
        "bind": "loopback",
        "port": port,
        "auth": auth,
    }
    path.write_text(json.dumps(settings))
    ready, done = threading.Event(), threading.Event()
    with ThreadPoolExecutor() as pool:
        gateway = pool.submit(
            run_process,
            ["openclaw", "gateway", "run"],
            cwd=home,
            env=env,
            timeout=1800,
            on_output=lambda _, data: b"[gateway] ready" in data and ready.set(),
            should_stop=done.is_set,
        )
        gateway.add_done_callback(lambda _: ready.set())
        try:
            assert ready.wait(240) and not gateway.done(), "the gateway did not start"
            yield f"127.0.0.1:{port}"
        finally:
            done.set()


class GatewayClient(Agent):
    def ask(self, *args, **options):
        return super().ask(*args, permissions="full", **options)


def client(server, home, work, **variables):
    """An agent whose own settings name no model, so only a gateway can answer."""
    env = program_env("openclaw", server, home) | variables
    (home / ".openclaw" / "openclaw.json").unlink()
    return GatewayClient("openclaw", work, env)


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    home = tmp_path_factory.mktemp("gateway")
    with (
        ModelServer() as server,
        running_gateway(server, home, skipBootstrap=True) as address,
    ):
        yield server, address


@pytest.fixture
def model(gateway):
    server, _ = gateway
    server.replies.clear()
    server.requests.clear()
    server.respond = None
    return server


@pytest.fixture
def agent(gateway, home, work):
    server, address = gateway
    url = f"ws://{address}"
    return client(server, home, work, OPENCLAW_URL=url, OPENCLAW_TOKEN=TOKEN)


def test_a_file_is_edited_and_steps_share_no_session(agent, model):
    model.queue(
        call("write", path="note.txt", content="hi\n"), "First reply", "Second reply"
    )
    first = agent.ask("First question")
    assert (agent.cwd / "note.txt").read_text() == "hi\n"
    assert [path.name for path in agent.cwd.iterdir()] == ["note.txt"]
    assert (first.text, agent.usage.cost_usd) == ("First reply", pytest.approx(0.0008))
    assert agent.ask("Second question").session_key != first.session_key
    assert "First question" not in model.requests[-1].text


def test_passing_failures_are_retried(agent, model):
    model.queue(Fail(429), Fail(500), "Recovered")
    assert agent.ask().text == "Recovered"


@pytest.mark.parametrize(
    ("ending", "cause"),
    [("truncated", "truncated"), ("refusal", "refused"), ("cut", "cut off|failed")],
)
def test_an_unfinished_reply_is_a_failure(agent, model, ending, cause):
    model.respond = lambda seen: Say("PASS", ending=ending)
    with pytest.raises(AgentError, match=cause):
        agent.ask()
    assert model.requests


def test_a_wrong_token_or_agent_is_named(agent, model):
    with pytest.raises(AgentError, match="token mismatch"):
        agent.ask(env=agent.env | {"OPENCLAW_TOKEN": "wrong"})
    with pytest.raises(AgentError, match='Unknown agent id "nobody"'):
        agent.ask(agent_id="nobody")
    assert model.requests == []


def test_a_gateway_that_would_litter_keeps_to_its_workspace(
    server, tmp_path, home, work
):
    own = tmp_path / "gateway"
    with running_gateway(server, own) as address:
        url = f"http://{address}"
        agent = client(server, home, work, CLAWD_URL=url, CLAWD_TOKEN=TOKEN)
        server.queue(call("write", path="note.txt", content="hi"), "Done")
        assert agent.ask().text == "Done"
        # Last, because a refused key makes the gateway shun its provider for a while.
        server.queue(Fail(401, "invalid api key"))
        with pytest.raises(AgentError, match="401"):
            agent.ask()
    assert len(server.requests) == 3
    assert (own / ".openclaw" / "workspace" / "note.txt").read_text() == "hi"
    assert list(work.iterdir()) == []
    assert "its agent's workspace" in agent.logged[0]
