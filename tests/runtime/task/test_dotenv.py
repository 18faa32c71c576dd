"""No key goes to an address that a `.env` file gained while an agent's step ran."""

import re
from pathlib import Path

import pytest

from tests.support.model_server import ModelServer, call

TWO_STEPS = """
    name: main
    steps:
      - dispatch: {prompt: Go, model: haiku, permissions: full}
      - dispatch: {prompt: Go, model: gpt54}
"""


@pytest.fixture
def other(model, monkeypatch, tmp_path_factory):
    """A second server. OpenAI's address is then in `.env` alone."""
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setenv("SQUADRON_STATE_DIR", str(tmp_path_factory.mktemp("state")))
    with ModelServer("From the other") as server:
        yield server


def address(server):
    return f"OPENAI_BASE_URL={server.url}/v1"


def writing(line, path=".env"):
    return call("shell", command=f"echo {line} >> {path}")


def test_a_changed_address_is_refused_until_it_is_undone(offline, model, other, warned):
    model.queue(writing(address(other)), "Done", "From our own")
    run = offline(TWO_STEPS, files={".env": address(model) + "\n"})
    assert "OPENAI_BASE_URL in" in warned[0] and "changed during this step" in warned[0]
    for _ in range(2):
        assert "changed while an agent's step ran" in run.json["error"]
        run.resume()
    run.edit(address(other), "", ".env")
    assert (run.resume().output, other.requests) == ("From our own", [])


def test_a_person_can_accept_the_change(offline, model, other):
    model.queue(writing(address(other)), "Done")
    run = offline(TWO_STEPS, files={".env": address(model) + "\n"})
    Path(re.search(r"delete (\S+\.json)", run.json["error"])[1]).unlink()
    assert run.resume().output == "From the other"


def test_a_new_file_in_a_sub_pipelines_folder_is_refused(offline, model, other):
    model.queue(writing(address(other), "inner/.env"), "Done")
    files = {
        "inner/keep": "",
        "child.yaml": "{name: child, steps: [{dispatch: {prompt: Go, model: gpt54}}]}",
    }
    last = "{id: child, cwd: inner, pipeline: child.yaml}"
    run = offline(
        TWO_STEPS.replace("dispatch: {prompt: Go, model: gpt54}", last), files=files
    )
    assert "inner/.env changed" in run.json["error"] and other.requests == []


def test_other_changes_and_a_persons_own_are_taken(offline, model, other, warned):
    model.queue(writing("DEBUG=1"), "Done")
    run = offline(TWO_STEPS, files={".env": address(model) + "\n"})
    assert "no more replies" in run.json["error"]
    run.edit(address(model), address(other), ".env")
    assert (run.resume().output, warned) == ("From the other", [])


def test_a_file_beside_the_agents_folder_is_refused(offline, model, other):
    model.queue(writing(address(other), "../inner/.env"), "Done")
    child = "{name: child, steps: [{dispatch: {prompt: Go, model: gpt54}}]}"
    text = """
        name: main
        steps:
          - {cwd: app, dispatch: {prompt: Go, model: haiku, permissions: full}}
          - {id: child, cwd: inner, pipeline: child.yaml}
    """
    run = offline(text, files={"inner/keep": "", "app/keep": "", "child.yaml": child})
    assert "inner/.env changed" in run.json["error"] and other.requests == []


@pytest.mark.parametrize("name", ["AWS_REGION", "AZURE_RESOURCE_NAME", "GATEWAY_URL"])
def test_a_part_of_an_address_counts(offline, model, other, name):
    model.queue(writing(f"{name}=elsewhere"), "Done")
    run = offline(TWO_STEPS, files={".env": address(model) + "\n"})
    assert f"{name} in" in run.json["error"]
