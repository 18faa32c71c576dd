"""Command tools, and the calls that wait for a person."""

import json
import time

import pytest

from squadron_gen.runtime.approvals.gate import Refused
from squadron_gen.runtime.approvals.trust import Trust
from squadron_gen.runtime.journal.records import approved_in
from squadron_gen.runtime.session.mode import call_task
from tests.support.hosts import git
from tests.support.model_server import Fail, Say, call

PIPELINE = """
    name: main
    args: {base: main}
    env: {PLACE: staging}
    tools:
      note:
        description: Add a line
        args: {text: {type: string, required: true}, times: {type: number, default: 1}}
        run: for _ in $(seq $(( ${times} ))); do printf '%s\\n' ${text}; done | tee -a log
      publish:
        description: Publish
        args: {title: {type: string, required: true}}
        run: echo "published ${title} to ${args.base}" | tee -a log
        confirm: true
    steps:
      - id: fix
        spawn:
          agent: anthropic
          model: sonnet
          task: Mend it
          permissions: none
          tools: [note, publish, ask]
"""
PUBLISH = call("publish", title="v1")
PUBLISHED = "published v1 to main"
CONFIRM = 'The agent wants to call "publish" with these arguments.'


def pipeline(*, step="", tool="", confirm="true"):
    text = PIPELINE.replace("- id: fix\n", f"- id: fix\n        {step}\n")
    text = text.replace("confirm: true", f"confirm: {confirm}")
    return text.replace("    steps:", f"      {tool}\n    steps:")


def with_tool(tool):
    return pipeline(tool=f"own: {tool}").replace("[note, publish, ask]", "[own]")


def told(model):
    """The tools' results in the last request, and whether each is a failure."""
    blocks = [b for m in model.requests[-1].messages for b in m["content"]]
    results = [b for b in blocks if isinstance(b, dict) and b["type"] == "tool_result"]
    return [(json.dumps(b["content"]), b.get("is_error", False)) for b in results]


def test_arguments_are_checked_and_stay_text(offline, model):
    odd = "$(touch x); `touch x` '\" *"
    wrong = [{}, {"text": 1}, {"text": "a", "time": 2}, {"text": "a\0"}]
    wrong += [{"text": "a", "times": "x[$(touch x)]"}, {"text": "a", "times": 1.5}]
    calls = [("note", each) for each in [{"text": odd, "times": 2}, *wrong]]
    model.queue(Say(calls=tuple(calls)), "Done.")
    run = offline(PIPELINE)
    assert (run.status, run.lines()) == ("completed", [odd, odd])
    assert not (run.folder / "x").exists()
    assert model.requests[0].tools == {"note", "publish", "ask"}
    faults = ["is required", "must be text", "did you mean", "NUL", "a number", "whole"]
    for (text, failed), fault in zip(told(model)[1:], faults, strict=True):
        assert failed and fault in text


@pytest.mark.parametrize(
    ("tool", "result"),
    [
        ("run: echo out; echo err >&2; exit 3", "failed (exit 3)\\nout\\nerr"),
        ("run: echo begun; sleep 60, timeout: 0.3", "after 0.3 s (timeout)\\nbegun"),
    ],
)
def test_a_failure_goes_back_to_the_agent(offline, model, tool, result):
    model.queue(call("own"), "Done.")
    assert offline(with_tool(f"{{description: d, {tool}}}")).status == "completed"
    ((text, failed),) = told(model)
    assert failed and result in text


def test_a_tool_ends_at_the_timeout_of_its_step(offline, model):
    model.queue(call("own"), "Done.")
    text = with_tool("{description: d, run: sleep 600}")
    run = offline(text.replace("task: Mend it", "task: Mend it\n          timeout: 2"))
    assert run.status == "failed" and "timeout" in run.json["error"]


def test_a_secret_reaches_a_tool_and_nobody_else(offline, model, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter22")
    tool = "own: {description: d, run: 'echo ${env.TOKEN} | tee log'}"
    text = pipeline(tool=tool).replace("[note,", "[own,") + "    secrets: [TOKEN]\n"
    model.queue(call("own"), call("publish", title="hunter22"), "Done.")
    run = offline(text)
    assert (run.status, run.lines()) == ("completed", ["hunter22"])
    first, second = told(model)
    assert "***" in first[0] and "they hold a secret" in second[0]
    assert "hunter22" not in json.dumps(run.journal().records)


@pytest.mark.parametrize(
    "agent", ["anthropic\n          model: sonnet", "openai\n          model: gpt54"]
)
def test_a_step_goes_on_from_the_call_that_waited(offline, model, agent):
    notes = [("note", {"text": text}) for text in "ab"]
    model.queue(Say(calls=(notes[0], *PUBLISH.calls, notes[1])), PUBLISH, "Done.")
    run = offline(PIPELINE.replace("anthropic\n          model: sonnet", agent))
    assert (run.prompts, run.lines()) == ([CONFIRM], ["a"])
    assert run.json["requiresApproval"]["preview"] == {"title": "v1"}
    assert run.resume().prompts == [CONFIRM]
    assert run.answer().lines() == ["a", PUBLISHED, "b"]
    assert PUBLISHED in model.requests[-1].text
    assert "same call before" in run.prompts[0]
    assert run.answer().lines() == ["a", PUBLISHED, "b", PUBLISHED]
    assert (run.output, len(model.requests)) == ("Done.", 3)
    assert run.json["usage"]["outputTokens"] == 60


def test_a_rejection_is_only_a_result(offline, model):
    model.queue(PUBLISH, "Left it.")
    run = offline(PIPELINE + "      - {id: after, run: echo after >> log}\n")
    run.edit("echo after", "echo later")
    run.answer(False, by="ann")
    assert (run.status, run.json["rejected"]) == ("completed", [])
    assert run.lines() == ["later"]
    ((text, failed),) = told(model)
    assert failed and "rejected by ann, and has not been made" in text


def test_an_agent_asks_a_person(offline, model):
    model.queue(call("ask", question="Which?"), call("ask", question="Why?"), "Done.")
    run = offline(PIPELINE)
    assert run.prompts == ["The agent asks: Which?"]
    with pytest.raises(Refused, match='"answer" is required'):
        run.answer()
    assert run.answer(values={"answer": "007"}).answer(False).status == "completed"
    answered, refused = told(model)
    assert '"007"' in answered[0] and not answered[1]
    assert "Go on without an answer" in refused[0]


def test_waiting_uses_up_the_time_of_the_gate_and_not_of_the_step(
    offline, model, monkeypatch
):
    model.queue(PUBLISH, PUBLISH, "Done.")
    run = offline(pipeline(confirm="{timeout: 5000}"))
    later = 0
    for name in "time", "monotonic":
        now = getattr(time, name)
        monkeypatch.setattr(time, name, lambda now=now: now() + later)
    later = 6000
    assert run.resume().prompts == [CONFIRM]
    later = 9000
    run.decide()
    assert (run.resume().status, run.lines()) == ("completed", [PUBLISHED])
    assert "not approved in time" in told(model)[0][0]


@pytest.mark.parametrize(
    ("step", "failure"),
    [("retry: 2", Fail(400)), ("", Fail(404, "model: no such model"))],
    ids=["retry", "fallback"],
)
def test_a_yes_does_not_last_into_a_fresh_start(offline, model, step, failure):
    model.queue(PUBLISH, failure, PUBLISH, Fail(400))
    run = offline(pipeline(step=step) + ("" if step else "    fallback: [haiku]\n"))
    assert "same call before" in run.answer().prompts[0]
    # The gate does not give the step more attempts.
    assert run.answer(False).status == "failed"
    assert (run.lines(), len(model.requests)) == ([PUBLISHED], 4)


def test_a_step_that_is_redone_asks_again(offline, model):
    model.queue(PUBLISH, Fail(400), PUBLISH)
    run = offline(PIPELINE).answer()
    assert run.status == "failed"
    assert "same call before" in run.resume().prompts[0]
    assert run.lines() == [PUBLISHED]


@pytest.mark.parametrize(
    "edit", [("published", "sold"), ("base: main", "base: next"), ("Mend it", "Do it")]
)
def test_a_yes_does_not_cover_an_edited_step(offline, model, edit):
    model.queue(PUBLISH, PUBLISH)
    run = offline(PIPELINE)
    run.decide()
    run.edit(*edit)
    assert (run.resume().prompts, run.lines()) == ([CONFIRM], [])
    assert "that call is not made and the step starts again" in run.warnings[0]


def test_a_call_obeys_the_rules_of_a_gate(offline, model, keys):
    model.queue(PUBLISH, call("ask", question="And?"), "Done.")
    signers = (keys / "signers").read_text()
    text = (
        pipeline(confirm="{requiredApprovers: [reviewer]}") + "    signers: signers\n"
    )
    run = offline(text, files={"signers": signers})
    Trust(run.id, signers).publish(run.journal())
    with pytest.raises(Refused, match="may not approve"):
        run.decide(by="author", key=keys / "author")
    with pytest.raises(Refused, match="needs a signed approval"):
        run.decide(by="reviewer")
    run.decide(by="reviewer", key=keys / "reviewer")
    run.edit("staging", "production")
    assert (run.resume().prompts, run.lines()) == ([CONFIRM], [])
    assert run.answer(by="reviewer", key=keys / "reviewer").lines() == [PUBLISHED]
    # That yes is used up, so a later edit has nothing to void.
    run.edit("production", "staging")
    assert run.answer(False).status == "completed"
    assert (run.lines(), run.said.text) == ([PUBLISHED], "")


def test_a_yes_does_not_cover_other_work_before_the_step(offline, model):
    model.queue(PUBLISH)
    run = offline(PIPELINE.replace("steps:", "steps:\n      - {id: a, run: echo one}"))
    run.decide()
    run.edit("echo one", "echo two")
    assert (run.resume(accept_changes=True).prompts, run.lines()) == ([CONFIRM], [])


class Died(BaseException):
    """Leaves no record, as a kill would."""


def die(run, monkeypatch, *, in_call):
    def dying(task, context, values):
        is_call = bool(approved_in(context.progress))
        result = call_task(task, context, values)
        if is_call == in_call:
            raise Died
        return result

    with monkeypatch.context() as patch, pytest.raises(Died):
        patch.setattr("tests.support.offline.call_task", dying)
        run.answer()


@pytest.mark.parametrize("again", [True, False])
def test_a_call_that_was_cut_off_asks_again(offline, model, monkeypatch, again):
    model.queue(PUBLISH, "Done.")
    die(run := offline(PIPELINE), monkeypatch, in_call=True)
    assert "was cut off" in run.resume().prompts[0]
    assert run.answer(again).status == "completed"
    assert run.lines() == [PUBLISHED] * (1 + again)
    assert ("may have done part" in model.requests[-1].text) != again


def test_a_call_that_ended_before_the_kill_keeps_its_result(
    offline, model, monkeypatch, tmp_path
):
    model.queue(PUBLISH, "Lost.", "Done.")
    git(tmp_path, "init", "--initial-branch=main")
    text = PIPELINE.replace('run: echo "pub', 'run: git switch -qc new; echo "pub')
    die(run := offline(text), monkeypatch, in_call=False)
    assert (run.resume().output, run.lines()) == ("Done.", [PUBLISHED])
    assert PUBLISHED in model.requests[-1].text


def test_a_call_and_a_spent_budget_wait_in_turn(offline, model):
    model.queue(PUBLISH, "Done.")
    run = offline(pipeline(step="budget: {tokens: 100}")).answer()
    assert run.prompts[0].startswith('The budget of "fix" is spent')
    assert (run.answer().output, run.lines()) == ("Done.", [PUBLISHED])


def test_a_step_with_tools_counts_as_one_that_writes(offline, model, tmp_path):
    git(tmp_path, "init", "--initial-branch=work")
    model.queue(PUBLISH)
    run = offline(PIPELINE)
    git(tmp_path, "switch", "--create", "other")
    with pytest.raises(Refused, match="git switch work"):
        run.answer()


def test_no_edit_to_a_tool_undoes_a_rejection(offline, model):
    model.queue(Fail(400))
    text = PIPELINE.replace(
        "steps:", "steps:\n      - {id: go, gate: {prompt: Go?, onReject: continue}}"
    )
    run = offline(text.replace("Mend it", "Mend it if ${go.approved}")).answer(False)
    run.edit("tee -a log", "tee -a other")
    with pytest.raises(Exception, match="the rejection stands"):
        run.resume()


def test_a_system_prompt_and_a_turn_limit_reach_the_model(offline, model):
    model.queue(*[call("note", text=text) for text in "abc"])
    more = "task: Mend it\n          system: Be brief\n          maxTurns: 2"
    run = offline(PIPELINE.replace("task: Mend it", more))
    assert (run.status, len(model.requests)) == ("failed", 2)
    assert "Be brief" in json.dumps(model.requests[0].body["system"])
