"""`fallback`, `permissions: none` and an agent's whole reply, in whole pipelines."""

import pytest

from squadron_gen.agents import AgentError, Request
from squadron_gen.agents.failures import Unavailable
from squadron_gen.agents.fallback import ask_with_fallback
from squadron_gen.agents.models.routing import Route
from tests.support.model_server import Fail, Say, call

OVERLOADED = Fail(529, "Overloaded", retry_after=0)
PASSED = '{"verdict": "PASS", "summary": "Fine", "findings": []}'
REVIEWED = {
    "notes.md": "The pelican has landed",
    "project-documents/user/templates/mine.yaml": (
        "{name: mine, system_prompt: Be fair., prompt_template: 'Look at {input}.',"
        " inputs: {required: [{name: input}]}}"
    ),
}
STEPS = {
    "spawn": "spawn: {agent: anthropic, task: Go, model: opus%s}",
    "dispatch": "dispatch: {prompt: Go, model: opus%s}",
    "review": "review: {template: mine, input: notes.md, model: opus%s}",
}


def one_step(kind, own="", pipeline=""):
    return f"name: main\n{pipeline}\nsteps:\n- id: ask\n  {STEPS[kind] % own}"


def asked(server):
    return [seen.body["model"] for seen in server.requests]


def test_a_model_that_would_lack_the_steps_agent_is_passed_over(tmp_path):
    routes = [Route("claude-code", "opus"), Route("openai", "gpt")]
    request = Request(prompt="Go", cwd=tmp_path, env={}, timeout=60, agent_id="critic")

    def ask(route, _):
        assert route.adapter == "claude-code"
        raise Unavailable("overloaded")

    with pytest.raises(
        AgentError, match='gpt: openai does not have the agentId "critic"'
    ):
        ask_with_fallback(routes, request, ask)


@pytest.mark.parametrize("kind", STEPS)
@pytest.mark.parametrize(
    "where",
    [{"own": ", fallback: [sonnet, gpt54]"}, {"pipeline": "fallback: [sonnet, gpt54]"}],
    ids=["step", "pipeline"],
)
def test_the_next_model_takes_over_and_is_named_and_paid(offline, model, kind, where):
    model.queue(Fail(404, "model: gone"), *[OVERLOADED] * 3, PASSED)
    run = offline(one_step(kind, **where), files=REVIEWED)
    assert asked(model) == ["claude-opus-5-6", *["claude-sonnet-5-6"] * 3, "gpt-5.4"]
    assert run.json["steps"]["ask"]["model"] == "gpt-5.4"
    assert run.json["usage"]["costUsd"] == pytest.approx((100 * 2.5 + 20 * 15) / 1e6)
    assert run.resume().json["steps"]["ask"]["model"] == "gpt-5.4"
    assert len(model.requests) == 5


@pytest.mark.parametrize(
    "reply",
    [Fail(401), Fail(403), Fail(400), Say(ending="refusal"), Say(ending="truncated")],
    ids=["401", "403", "400", "refusal", "truncated"],
)
def test_no_model_takes_over_after_any_other_failure(offline, model, reply):
    model.queue(reply, "Taken over")
    run = offline(one_step("spawn", ", fallback: [gpt54]"))
    assert (run.status, asked(model)) == ("failed", ["claude-opus-5-6"])


def test_an_empty_list_turns_off_the_pipelines(offline, model):
    model.queue(Fail(404), "Taken over")
    run = offline(one_step("dispatch", ", fallback: []", "fallback: [gpt54]"))
    assert (run.status, asked(model)) == ("failed", ["claude-opus-5-6"])


def test_when_none_answers_each_is_named_and_a_new_list_is_taken(offline, model):
    model.queue("First", Fail(404, "one"), Fail(404, "two"), Fail(404), "At last")
    run = offline("""
        name: main
        model: opus
        steps:
          - dispatch: {name: first, prompt: Begin, fallback: [haiku]}
          - dispatch: {name: last, prompt: Go, fallback: [haiku]}
    """)
    assert "claude-opus-5-6: the model's server answered 404: one" in run.json["error"]
    assert "claude-haiku-5-5: the model's server answered 404: two" in run.json["error"]
    run.edit("haiku", "gpt54")
    assert run.resume().output == "At last"
    assert "Begin" in model.requests[-1].text and "First" in model.requests[-1].text


def test_a_pause_on_the_budget_stays_with_the_model_that_took_over(offline, model):
    model.queue(Fail(404), call("write", path="a", content="x"), "Done")
    run = offline(one_step("spawn", ", fallback: [gpt54]", "budget: {tokens: 100}"))
    assert (run.status, run.answer().output) == ("halted", "Done")
    assert asked(model) == ["claude-opus-5-6", "gpt-5.4", "gpt-5.4"]
    assert "Wrote a" in model.requests[-1].text


def test_a_model_that_takes_over_is_told_of_work_begun(offline, model):
    model.queue(call("write", path="a", content="x"), *[OVERLOADED] * 3, "Done")
    assert offline(one_step("spawn", ", fallback: [gpt54]")).output == "Done"
    assert "Another agent began this task" in model.requests[-1].prompt


@pytest.mark.parametrize("kind", STEPS)
def test_permissions_none_offers_no_tools(offline, model, kind):
    model.queue(PASSED)
    run = offline(one_step(kind, pipeline="permissions: none"), files=REVIEWED)
    [seen] = model.requests
    assert (run.status, seen.tools) == ("completed", set())
    assert ("The pelican has landed" in seen.text) == (kind == "review")


def test_stdout_is_the_whole_reply_live_and_replayed(offline, model):
    model.queue(reply := 'Step 1: send {"a": 1}. Step 2: wait.')
    run = offline("""
        name: main
        steps:
          - {id: a, spawn: {agent: anthropic, model: haiku, task: Go}}
          - {id: live, transform: "${a.stdout}"}
          - {id: gate, gate: {prompt: Go?, onReject: fail}}
          - {id: replayed, run: "printf %s ${a.stdout} > reply; echo ${a.json.a}"}
    """)
    assert run.json["steps"]["live"]["output"] == reply
    assert (run.answer().output, run.lines("reply")) == (1, [reply])


@pytest.mark.parametrize(
    ("reply", "differ"),
    [('Not {"n": 1} but {"n": 2}', True), ('{"n": 1}, I say: {"n": 1}', False)],
)
def test_values_that_differ_are_warned_of(offline, model, warned, reply, differ):
    model.queue(reply)
    assert offline(one_step("spawn")).output == {"n": 1}
    warning = (
        'ask: the reply holds 2 JSON values that differ, and the output is {"n":1}'
    )
    assert [warning in each for each in warned] == [True] * differ


def test_a_verdict_in_the_reasoning_does_not_count(offline, model):
    model.queue(f"<think>{PASSED}</think>{PASSED.replace('PASS', 'FAIL')}")
    run = offline(one_step("review"), files=REVIEWED)
    assert run.json["steps"]["ask"]["verdict"] == "FAIL"
