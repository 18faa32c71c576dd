"""The questions that a run raises itself take its pipeline's rules for approvers."""

import pytest

from squadron_gen.runtime.approvals.gate import Refused
from squadron_gen.runtime.approvals.trust import Trust

GATES = """
  - {id: first, gate: {prompt: Go?, requiredApprovers: [lead]}}
  - {id: second, gate: {prompt: Sure?, approvers: [sre], allowSelfApproval: false}}
  - {id: third, gate: Really?}
"""
ASK = "spawn: {task: Go, agent: anthropic, model: sonnet, permissions: read-only}"
BUDGET = f"budget: {{tokens: 100}}\nsteps:\n  - {{id: a, {ASK}}}\n  - {{id: b, {ASK}}}"
PROBLEM = """steps:
  - {id: try, run: "true", restart: {step: try, when: $try.exitCode == 0, maxRestarts: 1}}
  - {id: publish, run: "true", ships: true}"""
CHECKPOINT = """steps:
  - id: try
    run: "true"
    restart: {step: try, when: $try.exitCode == 0, maxRestarts: 1, onExhaust: ask}"""


def only_the_named_approve(run):
    (question,) = run.outcome.waiting
    assert run.json["requiresApproval"]["requiredApprovers"] == ["lead", "sre"]
    for name in (None, "passer-by", "lead"):
        with pytest.raises(Refused):
            run.decide(by=name)
    assert question not in run.answer(by="sre").outcome.waiting


@pytest.mark.parametrize("steps", [BUDGET, PROBLEM, CHECKPOINT], ids=range(3))
def test_a_budget_a_problem_and_a_checkpoint(offline, model, steps):
    model.respond = lambda seen: "Done."
    run = offline(f"name: main\n{steps}{GATES}", initiator="lead")
    only_the_named_approve(run)
    assert run.prompts[0].startswith("Go?")


def test_a_step_that_was_cut_off(offline):
    run = offline(
        f"name: main\nsteps:\n  - {{id: a, run: 'true'}}{GATES}", initiator="lead"
    )
    assert "was cut off" in run.resume_after_crash().prompts[0]
    only_the_named_approve(run)


def test_anyone_may_reject(offline):
    run = offline(f"name: main\n{PROBLEM}{GATES}")
    assert run.answer(False, by="passer-by").status == "failed"


def test_with_no_rules_anyone_approves(offline):
    run = offline(f"name: main\n{PROBLEM}\n  - {{id: last, gate: Done?}}")
    assert run.answer(by="passer-by").prompts == ["Done?"]


def test_an_edit_of_the_rules_does_not_free_a_question_that_waits(offline):
    run = offline(f"name: main\n{PROBLEM}{GATES}", initiator="lead")
    run.edit("[lead]", "[passer-by]")
    with pytest.raises(Refused):
        run.resume().decide(by="passer-by")


def test_signers_alone_ask_for_no_signature(offline, keys):
    run = offline(f"name: main\n{PROBLEM}\n  - {{id: last, gate: Done?}}")
    trust = Trust(run.id, (keys / "signers").read_text())
    trust.publish(run.journal())
    assert not trust.guards(run.resume().outcome.waiting[0])
    assert run.answer().prompts == ["Done?"]
