"""`squadron test --live`, against the scripted model server."""

import pytest

from tests.support.model_script import Say
from tests.support.model_server import ModelServer, call

PIPELINE = """\
name: main
agent: anthropic
tools:
  ship: {description: Ship it, run: touch OUT/shipped, confirm: true}
steps:
  - {id: plan, spawn: {task: Plan, model: sonnet}}
  - {id: sort, spawn: {task: Sort, model: sonnet, tools: [ship]}}
  - {id: look, run: cat main.yaml > seen; git remote; git log --format=%s}
"""
TESTS = """\
pipeline: main.yaml
tests:
  - name: sorts
    minPassRate: 0.8
    mocks: {spawn: {plan: {output: A plan}}}
    assert: {steps: {sort: {output: bug}}}
"""


@pytest.fixture
def model(here, monkeypatch):
    here.write(PIPELINE.replace("OUT", str(here.folder)))
    here.write(TESTS, "main.test.yaml")
    here.commit()
    with ModelServer() as server:
        for name, value in server.env().items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.mark.parametrize("right, code", [(4, 0), (3, 1)])
def test_the_pass_rate_is_held_to_its_floor(here, model, right, code):
    model.queue(*["bug"] * right, *["request"] * (5 - right))
    said = here.sq("test", "--live", "--repeat", 5, code=code).stderr
    assert f"sorts: {right} of 5 passed ({right * 20}%), $0.00" in said
    assert [seen.prompt for seen in model.requests] == ["Sort"] * 5
    assert ("under 80%" in said, "request" in said) == (bool(code),) * 2


def test_without_live_no_agent_is_reached(here, model):
    here.sq("test", code=1)
    assert "go with --live" in here.sq("test", "--repeat", 2, code=1).stderr
    assert not model.requests


def test_the_work_is_done_in_a_copy(here, model, monkeypatch):
    # As in a hook.
    monkeypatch.setenv("GIT_DIR", str(here / ".git"))
    here.git("remote", "add", "origin", str(here.folder))
    here.edit("minPassRate: 0.8", "mode: integration", "main.test.yaml")
    here.edit("{sort: {output: bug}}", "{look: {output: next}}", "main.test.yaml")
    before = here.files()
    model.queue(call("write_file", path="made", content="x"), call("ship"), "bug")
    here.sq("test", "--live")
    assert here.files() == before
    assert "rejected" in model.requests[-1].text

    here.edit("id: sort,", f"id: sort, cwd: {here.folder},")
    assert "outside the test's copy" in here.sq("test", "--live", code=1).stderr


def test_the_budget_ends_an_agent_and_the_tries(here, model):
    dear = Say(calls=(("read_file", {"path": "main.yaml"}),), output_tokens=10_000)
    model.queue(dear)
    said = here.sq("test", "--live", "--repeat", 3, "--budget", 0.01, code=1).stderr
    assert "the --budget is spent, after 1 of 3 tries" in said
    assert len(model.requests) == 1


def test_the_budget_holds_a_model_that_has_no_price(here, model):
    here.edit("Sort, model: sonnet", "Sort, model: claude-unlisted")
    model.queue(
        Say(calls=(("read_file", {"path": "main.yaml"}),), output_tokens=10_000)
    )
    said = here.sq("test", "--live", "--repeat", 3, "--budget", 0.01, code=1).stderr
    assert "the --budget is spent, after 1 of 3 tries" in said
    assert len(model.requests) == 1
