"""A small real model in llama.cpp's server. Run by scripts/test-agents.

Only the protocol and the shape of a result are asserted, since the model is tiny.
"""

import json
import os
import socket
import subprocess

import httpx
import pytest

from squadron_gen.agents import Turn
from tests.support.adapters import Agent, slow, stored
from tests.support.paths import ROOT
from tests.support.project import eventually

pytestmark = slow(os.environ.get("SQUADRON_TEST_MODEL"))

WINDOW = 1024
TEMPLATE = ROOT / "tests" / "support" / "chat_template.jinja"
SCHEMA = {
    "type": "object",
    "properties": {"mood": {"type": "string", "enum": ["happy", "sad"]}},
    "required": ["mood"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """The server's address."""
    home = tmp_path_factory.mktemp("llama")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [os.environ["SQUADRON_TEST_LLAMA"], "--offline", "--temp", "0"]
    command += ["--model", os.environ["SQUADRON_TEST_MODEL"], "--threads", "1"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--parallel", "1"]
    command += ["--ctx-size", str(WINDOW), "--chat-template-file", TEMPLATE]
    command += ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
    url = f"http://127.0.0.1:{port}"

    def is_ready():
        assert process.poll() is None, (home / "log").read_text()
        try:
            return httpx.get(f"{url}/health").is_success
        except httpx.TransportError:
            return False

    with (
        (home / "log").open("w") as log,
        subprocess.Popen(command, env={"HOME": home}, stderr=log) as process,
    ):
        try:
            eventually(is_ready)
            yield url
        finally:
            process.terminate()


@pytest.fixture(params=["chat", "responses", "messages"])
def small(request, llama, settings, work):
    """The model through each API. Nothing tells us its window."""
    is_claudes = request.param == "messages"
    adapter, url = ("anthropic", llama) if is_claudes else ("openai", f"{llama}/v1")
    (settings / "providers.toml").write_text(
        f'[profiles.llama]\nprovider = "{adapter}"\nbase_url = "{url}"'
    )
    (settings / "models.toml").write_text(
        '[aliases.small]\nprofile = "llama"\nmodel = "small"\nmax_output_tokens = 60\n'
        'structured_output = "without-tools"\n'
        + ("" if is_claudes else f'api = "{request.param}"')
    )
    return Agent(adapter, work, {"PATH": os.defpath}, "small")


def test_a_reply_fits_a_schema(small):
    answer = small.ask(
        "I won a prize. How do I feel?", schema=SCHEMA, permissions="none"
    )
    assert answer.output in ({"mood": "happy"}, {"mood": "sad"})
    assert (len(small.spent), small.logged, small.warned) == (1, [], [])


def test_a_tools_result_goes_back(small):
    (small.cwd / "note.txt").write_text("Feed the pelican.")
    answer = small.ask("Read the file note.txt", permissions="read-only")
    assert small.logged == ["read note.txt"] and "pelican" in answer.text
    assert small.spent[1].input_tokens > small.spent[0].input_tokens > 0


def test_a_conversation_has_two_turns(small):
    first = small.ask("My name is Ada. Greet me.", permissions="none")
    history = [stored(first.turn)]
    second = small.ask("What is my name?", permissions="none", history=history)
    one, two = small.spent
    assert first.text and second.text
    assert two.input_tokens > one.input_tokens + one.output_tokens > 0


def test_a_result_that_overflows_is_recovered_from(small):
    (small.cwd / "note.txt").write_text("Feed the pelican.\n" + "\n\t" * 2000)
    answer = small.ask("Read the file note.txt", permissions="read-only")
    assert "The context window has overflowed" in str(small.logged)
    assert answer.text and small.spent[-1].input_tokens < WINDOW


def test_a_conversation_that_overflows_is_summarised(small):
    history = [Turn("other", "Tell me of birds.", "The pelican eats fish. " * 160)]
    answer = small.ask("Say hello.", permissions="none", history=history)
    assert "overflowed, so the conversation is being summarised" in str(small.logged)
    assert answer.text and "Say hello." in json.dumps(answer.turn.state)
