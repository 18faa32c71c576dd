"""A run waits out a provider's usage limit, and goes on by itself."""

import os
import re
import threading
import time

import pytest

from squadron_gen.runs.stuck_steps import waiting_for_limits
from squadron_gen.runtime.steps import usage_limits
from tests.support.model_server import Fail, call
from tests.support.offline import BriefWaits
from tests.support.project import eventually

HEAD = """
name: main
agent: anthropic
tools:
  build: {description: Build it, run: echo built >> log; echo built-it}
steps:
"""
FIX = """
  - id: fix
    spawn: {task: Mend it, model: sonnet, tools: [build]%s}
"""
BUILD = call("build")
LONG = Fail(429, "Too much today", retry_after=7200)


@pytest.fixture
def suspends(monkeypatch):
    """As on a worker."""
    monkeypatch.setattr(BriefWaits, "suspends_for", lambda _, seconds: seconds > 300)


@pytest.fixture
def hurried(monkeypatch):
    """Ten minutes pass whenever the run sleeps."""
    clock, naps = time.time, []
    monkeypatch.setattr(time, "time", lambda: clock() + 600 * len(naps))
    monkeypatch.setattr(BriefWaits, "wait", lambda _, s: s and naps.append(s))


def models(server):
    return [seen.model.split("-")[1] for seen in server.requests]


def test_it_uses_up_no_retry_no_round_and_no_time_of_a_container(
    offline, model, hurried
):
    model.queue(Fail(400), BUILD, LONG, Fail(400), "Done")
    text = """
  - id: all
    timeout: 1h
    parallel:
      branches:
        only:
          - id: fix
            retry: {maxAttempts: 3, delayMs: 0}
            spawn: {task: Mend it, model: sonnet, tools: [build]}
"""
    run = offline(HEAD + text)
    assert (run.status, run.lines()) == ("completed", ["built"]), run.json
    assert model.requests[3].messages == model.requests[2].messages
    assert run.json["usage"]["outputTokens"] == 40


def test_a_long_one_suspends_the_run_and_a_later_pass_goes_on(offline, model, suspends):
    model.queue(BUILD, LONG, LONG, "Done")
    run = offline(HEAD + FIX % "")
    assert run.status == "halted" and not run.prompts
    assert run.outcome.wakes_at == pytest.approx(time.time() + 7200, abs=60)
    assert run.resume().status == "halted"
    assert waiting_for_limits(run.journal()) == ["fix"]
    assert (run.resume().output, run.lines()) == ("Done", ["built"])
    assert model.requests[-1].messages == model.requests[1].messages


def test_a_local_run_pauses_for_a_reset_that_is_far_off(project, model):
    state = os.path.join(os.environ["SQUADRON_TEST_SCRATCH"], "state")
    project.env = os.environ | {"SQUADRON_STATE_DIR": state}
    project.write(HEAD + FIX % "")
    model.queue(BUILD, Fail(429, "Too much this month", retry_after=20 * 86400), "Done")
    paused = project.sq("run", "main.yaml", code=2)
    run, when = paused.json["runId"], paused.json["wakesAt"]
    assert f"resume it after {when}" in paused.stderr
    assert f"squadron resume {run}" in paused.stderr
    assert f"resume it after {when}" in project.sq("runs", "show", run).stdout
    assert project.sq("resume", run).json["output"] == "Done"
    assert project.lines() == ["built"]


def test_a_fallback_comes_first(offline, model, suspends):
    model.queue(LONG, "Done")
    run = offline(HEAD + FIX % ", fallback: [haiku]")
    assert (run.output, models(model)) == ("Done", ["sonnet", "haiku"])


def test_with_no_model_left_the_first_to_reset_goes_on(offline, model, suspends):
    model.queue(BUILD, Fail(429, retry_after=3600), LONG, "Done")
    run = offline(HEAD + FIX % ", fallback: [haiku]")
    assert run.outcome.wakes_at == pytest.approx(time.time() + 3600, abs=60)
    assert (run.resume().output, run.lines()) == ("Done", ["built"])
    assert model.requests[-1].body == model.requests[1].body


def test_it_is_told_what_a_fallback_has_done_meanwhile(offline, model, suspends):
    model.queue(Fail(429, retry_after=3600), BUILD, LONG, "Done")
    run = offline(HEAD + FIX % ", fallback: [haiku]").resume()
    assert (run.output, models(model)[-1]) == ("Done", "sonnet")
    assert "do not repeat" in model.requests[-1].prompt
    assert "built-it" in model.requests[-1].prompt


def test_other_branches_on_that_account_are_held(offline, model, suspends, monkeypatch):
    held, wait_until = threading.Event(), usage_limits.wait_until
    monkeypatch.setattr(
        usage_limits, "wait_until", lambda *given: held.set() or wait_until(*given)
    )
    asked = []

    def respond(seen):
        asked.append(task := re.search("Limited|Running|Elsewhere|Later", seen.text)[0])
        if asked.count(task) > 1 or task in ("Elsewhere", "Later"):
            return "Done"
        if task == "Limited":
            eventually(lambda: "Running" in asked)
            return LONG
        held.wait(60)
        return BUILD

    model.respond = respond
    text = """
  - id: all
    parallel:
      branches:
        a: [{id: a, spawn: {task: Limited, model: sonnet}}]
        b: [{id: b, spawn: {task: Running, model: haiku, tools: [build]}}]
        c:
          - {id: wait, run: 'until test -e log; do sleep 0.05; done'}
          - {id: other, spawn: {task: Elsewhere, agent: openai, model: gpt54}}
          - {id: c, spawn: {task: Later, model: sonnet}}
"""
    run = offline(HEAD + text)
    assert run.status == "halted"
    assert sorted(asked) == ["Elsewhere", "Limited", "Running"]
    assert (run.resume().status, run.lines()) == ("completed", ["built"])


def test_a_review_waits_too_and_is_no_round(offline, model, suspends):
    passed = '{"verdict": "PASS", "summary": "Fine", "findings": []}'
    template = (
        "{name: mine, system_prompt: Be fair., prompt_template: 'Look at {input}.',"
        " inputs: {required: [{name: input}]}}"
    )
    files = {"notes.md": "Hi", "project-documents/user/templates/mine.yaml": template}
    model.queue(call("read", path="notes.md"), LONG, passed)
    text = """
  - loop:
      max: 1
      until: review.pass
      steps: [{review: {template: mine, input: notes.md, model: opus}}]
"""
    run = offline(HEAD + text, files=files)
    assert run.status == "halted"
    assert (run.resume().status, run.problems) == ("completed", [])
    assert model.requests[-1].messages == model.requests[1].messages


def test_a_limit_that_never_resets_fails_the_step(offline, model, hurried):
    model.respond = lambda seen: LONG
    run = offline(HEAD + FIX % "")
    assert "Too much today (waited 10 times" in run.json["error"]


def test_a_pass_that_keeps_no_time_fails_at_once(offline, model, monkeypatch):
    monkeypatch.setattr(BriefWaits, "keeps_time", False)
    model.queue(LONG)
    assert "429: Too much today" in offline(HEAD + FIX % "").json["error"]


def test_a_cancelled_run_does_not_wait(offline, model, suspends):
    model.queue(LONG, "Tidied")
    text = HEAD + "  - {id: ask, gate: Go?}\nfinally:" + FIX % ""
    run = offline(text).cancel()
    record = run.journal().every("step")[-1]
    assert "a cancelled run does not wait" in record["result"]["error"]
