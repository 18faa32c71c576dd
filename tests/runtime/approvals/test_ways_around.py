"""No other command does for anyone what a run's own question keeps for its approvers."""

import pytest

from squadron_gen.runs.helping import Offer, record_offer
from squadron_gen.runtime.approvals.trust import Trust
from squadron_gen.runtime.approvals.variables import read_from
from squadron_gen.runtime.journal.drivers import allow_rerun
from squadron_gen.runtime.steps.approvers import check_rerun
from squadron_gen.runtime.values.gate_settings import Approvers, GateSettings, Variables
from tests.support.offline import RealTimeSession

GATE = "  - {id: ok, gate: {prompt: Go?, requiredApprovers: [lead]}}\n"
ASK = "spawn: {task: Go, agent: anthropic, model: sonnet, permissions: read-only}"
LEAD = Approvers(names=["lead"])
NOT_STARTER = Approvers(allow_self_approval=False)
ON_FORGE = Approvers(names=["lead"], on_forge=True)
WRITERS = Approvers(on_forge=True)


@pytest.mark.parametrize(
    ("rules", "name", "run_is", "counts"),
    [
        (None, "anyone", "signed", True),
        (LEAD, "lead", "local", True),
        (LEAD, "passer-by", "local", False),
        (LEAD, "lead", "signed", False),
        (NOT_STARTER, "starter", "local", False),
        (NOT_STARTER, "lead", "local", True),
        (ON_FORGE, "lead", "local", True),
        (ON_FORGE, "lead", "deployed", False),
        (WRITERS, "anyone", "local", True),
        (WRITERS, "anyone", "signed", False),
        (WRITERS, "anyone", "deployed", False),
    ],
)
def test_whose_rerun_counts(offline, rules, name, run_is, counts):
    run = offline("name: main\nsteps: [{id: a, gate: Go?}]", initiator="starter")
    journal = run.journal()
    if run_is == "deployed":
        journal.put("deployed", 1)
    if run_is == "signed":
        Trust(run.id, "lead ssh-ed25519 AAAA").publish(journal)
    allow_rerun(journal, name)
    session = RealTimeSession(run.id, journal, run.launch, {})
    session.gate_settings = GateSettings(approvers=rules)
    check_rerun(session, ["pay"], 1)
    assert bool(journal.every("start")) == bool(session.warnings) == (not counts)


def test_a_no_and_a_resume_give_no_budget(offline, model):
    model.respond = lambda seen: "Done."
    steps = (
        f"steps:\n  - {{id: a, {ASK}}}\n  - {{id: b, {ASK}}}\n  - {{id: c, {ASK}}}\n"
    )
    run = offline(f"name: main\nbudget: {{tokens: 100}}\n{steps}{GATE}")
    assert run.answer(False, by="passer-by").status == "failed"
    assert "more was refused" in run.resume().json["error"]
    record_offer(run.journal(), run.id, Offer("lead", None, {"b": "x"}), print)
    assert (run.resume().statuses["b"], run.statuses["c"]) == ("completed", "failed")
    assert len(model.requests) == 1


def test_a_mock_that_names_nobody_approves_as_an_approver(here):
    here.write(f"""\
name: main
steps:
  - id: try
    run: "true"
    restart: {{step: try, when: $try.exitCode == 0, maxRestarts: 1, onExhaust: ask}}
{GATE}""")
    tests = """\
pipeline: main.yaml
tests:
  - {name: nobody, gates: {try: {approved: true}}, assert: {steps: {ok: completed}}}
  - {name: stranger, gates: {try: {approved: true, approvedBy: x}}, assert: {status: failed}}
"""
    here.write(tests, "main.test.yaml")
    assert "2 passed" in here.sq("test", "main.test.yaml").stderr


@pytest.mark.parametrize(
    "command", ["${args.tool} push", "git ${args.verb}", "gh pr ${args.pr}"]
)
def test_a_yes_to_shipping_by_a_value_covers_its_variables(
    offline, monkeypatch, command
):
    monkeypatch.setenv("TARGET", "staging")
    run = offline(f"""\
name: main
args: {{tool: {{default: git}}, verb: {{default: push}}, pr: {{default: merge}}}}
steps:
  - {{id: try, run: "true", restart: {{step: try, when: $try.exitCode == 0, maxRestarts: 1}}}}
  - {{id: ship, run: "{command} $TARGET"}}
""")
    monkeypatch.setenv("TARGET", "production")
    assert "TARGET" in run.answer().outcome.waiting[0].differs


def test_a_question_before_one_action_covers_the_variables_of_its_step():
    every = [Variables("ship", tasks=["TARGET"])]
    assert read_from("ship merge", every, {}) == {"TARGET"}
    assert not read_from("later", every, {})
