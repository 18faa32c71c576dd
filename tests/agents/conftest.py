"""A scratch home, a working directory, a scripted server, and agents that use them."""

import os

import pytest

from squadron_gen.agents.models.routing import route_dispatch
from tests.support.adapters import SDKS, Agent
from tests.support.agent_programs import program_env
from tests.support.model_server import ModelServer


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (folder := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("SQUADRON_STATE_DIR", str(tmp_path / "state"))
    return folder


@pytest.fixture
def settings(home):
    """The folder of the user's settings."""
    (folder := home / ".config" / "squadron").mkdir(parents=True)
    return folder


@pytest.fixture
def work(tmp_path):
    (folder := tmp_path / "the work's $folder").mkdir()
    return folder


@pytest.fixture
def server(short_ca_bundle):
    with ModelServer() as running:
        yield running


@pytest.fixture
def agent(request, server, home, work):
    name = request.param
    if name in SDKS:
        return Agent(name, work, server.env() | {"PATH": os.defpath})
    return Agent(name, work, program_env(name, server, home))


@pytest.fixture
def sdk(server, work, settings):
    """Gives the agent for any model, with profiles for the providers that have none."""
    (settings / "providers.toml").write_text(
        "".join(
            f'[profiles.{name}]\nprovider = "openai"\nbase_url = "{server.url}/{name}/v1"\n'
            for name in ("deepseek", "llama")
        )
    )

    def agent_for(model):
        env = server.env() | {"PATH": os.defpath}
        return Agent(route_dispatch(model, env, work).adapter, work, env, model)

    return agent_for
