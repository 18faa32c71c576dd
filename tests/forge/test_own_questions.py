"""A deployed run whose approvers are the forge's puts its own questions there."""

import re

import pytest

from squadron_gen.forge.values import Trigger, User
from squadron_gen.runs.audit.report import _approvals, recorded_in
from squadron_gen.runs.helping import Offer, record_offer
from squadron_gen.runtime.approvals.forms import form_description, form_schema
from squadron_gen.runtime.approvals.gate import Refused
from squadron_gen.runtime.approvals.trust import Trust
from squadron_gen.runtime.hosting.events import command_to_approve
from squadron_gen.runtime.session.forge_records import (
    ForgeWait,
    open_waits,
    record_trigger,
)
from tests.forge.test_gate import BRANCH, MERGE, PROPOSE, gate, posted, short_id
from tests.support.model_server import Fail

ASK = "spawn: {task: Go, agent: anthropic, model: sonnet, permissions: read-only}"
SPEND = f"- {{id: a, {ASK}}}\n- {{id: b, {ASK}}}\n"
READ = "- {id: issue, issue: 1}\n"
PROBLEM = """\
- {id: try, run: "true", restart: {step: try, when: $try.exitCode == 0, maxRestarts: 1}}
"""
GATE = gate(", requiredApprovers: [writer]")


@pytest.fixture
def deployed(on_forge, model):
    """A run with a budget for one agent, marked as a worker marks it."""
    model.respond = lambda seen: "Done."

    def start(forge, steps, prepare=lambda journal: None):
        run = on_forge(forge, steps, top="budget: {tokens: 100}", held=True)
        run.journal().put("deployed", 1)
        prepare(run.journal())
        return run.answer()

    return start


def issue(forge, number):
    return forge.writer.call("GET", f"/issues/{number}")


def test_only_an_approvers_comment_allows_more(forge, deployed):
    run = deployed(forge, PROPOSE + SPEND + GATE)
    (question,), asked = run.outcome.waiting, short_id(run)
    (text,) = posted(forge, "run-question")
    assert "budget is spent" in text and "@writer" in text
    with pytest.raises(Refused, match="takes a yes only on #1"):
        run.decide(by="writer")
    assert form_schema(question)["properties"]["decision"]["enum"] == ["reject"]
    url = run.json["requiresApproval"]["answerAt"]
    for told in form_description(question, None), command_to_approve(
        run.journal(), question
    ):
        assert f"/squadron approve {asked}" in told and url in told
    assert open_waits(run.journal()) == [
        ForgeWait("!budget-1", "answer", forge.location, 1, "")
    ]

    forge.tick()
    forge.writer.review(1, "approve")
    forge.colleague.comment(1, f"/squadron approve {asked}")
    run.journal().put("decision", question.address, approved=True, by="writer")
    assert short_id(run.resume()) == asked
    (reply,) = posted(forge, "refusal")
    assert "only these may approve: writer" in reply

    forge.writer.push(BRANCH, {"theirs.txt": "1"})
    forge.writer.comment(1, f"/squadron approve {asked}")
    assert run.resume().prompts == ["Merge?"] and run.statuses["b"] == "completed"
    assert "Approved by writer" in posted(forge, "run-question")[0]
    assert issue(forge, 1)["state"] == "open"


def test_a_no_takes_up_no_commits(github, deployed):
    run = deployed(github, PROPOSE + SPEND + GATE)
    github.writer.push(BRANCH, {"theirs.txt": "1"})
    github.writer.comment(1, f"/squadron reject {short_id(run)} Enough")
    assert "more was refused" in run.resume().json["error"]
    assert not (run.clone / "theirs.txt").exists()


@pytest.mark.parametrize("is_triggered", [True, False])
def test_with_no_pull_request_it_asks_on_its_issue(github, deployed, is_triggered):
    def trigger(journal):
        if is_triggered:
            record_trigger(journal, Trigger("comment", 1, 0, User(1, "someone"), ""))

    github.writer.open_issue()
    steps = READ * (not is_triggered) + SPEND + PROPOSE + GATE
    run = deployed(github, steps, trigger)
    assert run.json["requiresApproval"]["answerAt"] == issue(github, 1)["html_url"]
    github.writer.comment(1, f"/squadron approve {short_id(run)}")
    assert run.resume().prompts == ["Merge?"]
    assert issue(github, 1)["state"] == "open"


def test_with_neither_it_opens_one_issue_for_all_its_branches(forge, deployed):
    each = f"- {{id: all, loop: {{over: [1, 2, 3], maxConcurrent: 3, steps: [{{id: b, {ASK}}}]}}}}\n"
    run = deployed(forge, f"- {{id: a, {ASK}}}\n{each}{PROPOSE}{GATE}").resume()
    (opened,) = forge.writer.call("GET", "/issues?state=all")
    assert opened["title"] == "A run of main has a question"
    assert len(posted(forge, "run-question")) == 1
    forge.writer.comment(1, f"/squadron approve {short_id(run)}")
    run.resume()
    assert run.json["usage"]["outputTokens"] > 20
    assert issue(forge, 1)["state"] == "closed"


def test_a_forge_that_refuses_the_issue_fails_the_run_until_a_resume(github, deployed):
    github.server.fail("POST .*/issues$", 410)
    run = deployed(
        github, SPEND.replace("id: b", "id: b, onError: skip") + PROPOSE + GATE
    )
    assert "could not put it on the forge" in run.json["error"]
    assert "budget is spent" in run.resume().prompts[0]


def test_an_item_asks_on_its_own_issue(github, deployed):
    for _ in range(2):
        github.writer.open_issue()
    first = f"{READ}- {{id: a, {ASK}}}\n"
    inner = f"[{{id: own, issue: $item}}, {{id: b, {ASK}}}]"
    steps = (
        f"{first}{PROPOSE}- {{id: all, loop: {{over: [2], steps: {inner}}}}}\n{GATE}"
    )
    assert deployed(github, steps).json["requiresApproval"]["answerAt"].endswith("/2")


def test_a_question_before_the_merge_hides_no_request_for_changes(github, deployed):
    run = deployed(github, PROPOSE + GATE + PROBLEM + MERGE)
    github.writer.comment(1, f"/squadron approve {short_id(run)}")
    assert "has not gone well" in run.resume().prompts[0]
    github.tick()
    github.colleague.review(1, "reject")
    github.tick()
    github.writer.comment(1, f"/squadron approve {short_id(run)}")
    assert re.search("colleague.* changes", run.resume().json["error"])
    assert [each["verifiedBy"] for each in _approvals(run.journal())][1:] == 2 * [
        "forge"
    ]


def test_a_checkpoint_shows_the_files_and_takes_instructions(github, deployed):
    checkpoint = PROBLEM.replace("Restarts: 1", "Restarts: 1, onExhaust: ask")
    run = deployed(github, PROPOSE + checkpoint + GATE)
    assert "total.txt" in posted(github, "run-question")[0]
    (run.clone / "total.txt").write_text("edited since\n")
    github.writer.comment(1, f"/squadron approve {short_id(run)}")
    assert "Edited since it asked" in run.resume().outcome.waiting[0].differs
    github.writer.comment(1, f"/squadron approve {short_id(run)} Go on")
    assert run.resume().prompts == ["Merge?"]


def test_a_local_run_and_one_with_signers_do_not(github, on_forge, deployed):
    signed = deployed(
        github, SPEND + PROPOSE + GATE, Trust("run", "writer ssh-ed25519 AAAA").publish
    )
    with pytest.raises(Refused, match="needs a signed approval"):
        signed.decide(by="writer")
    steps = SPEND + PROPOSE + gate(", requiredApprovers: [team/reviewers]")
    local = on_forge(github, steps, top="budget: {tokens: 100}")
    assert not github.writer.call("GET", "/issues?state=all")
    local.decide(by="a-member")


@pytest.mark.parametrize(
    "steps",
    [SPEND + PROPOSE + gate(), PROPOSE + SPEND + gate()],
    ids=["before the pull request", "on it"],
)
def test_with_no_names_whoever_may_write_answers(forge, deployed, steps):
    run = deployed(forge, steps)
    asked = short_id(run)
    with pytest.raises(Refused, match="takes a yes only on #1"):
        run.decide(by="passer-by")
    assert "people with write access" in posted(forge, "run-question")[0]
    forge.reader.comment(1, f"/squadron approve {asked}")
    assert short_id(run.resume()) == asked
    assert "no write access" in posted(forge, "refusal")[0]
    forge.colleague.comment(1, f"/squadron approve {asked}")
    assert run.resume().prompts == ["Merge?"] and run.statuses["b"] == "completed"


def test_with_no_names_any_signer_answers_and_anyone_a_local_run(
    github, on_forge, deployed, keys
):
    steps, trust = SPEND + PROPOSE + gate(), Trust(
        "run", (keys / "signers").read_text()
    )
    signed = deployed(github, steps, trust.publish)
    with pytest.raises(Refused, match="needs a signed approval"):
        signed.resume().decide(by="reviewer")
    signed.decide(by="reviewer", key=keys / "reviewer")
    on_forge(github, steps, top="budget: {tokens: 100}").decide()
    assert not github.writer.call("GET", "/issues?state=all")


def test_help_for_an_agent_takes_a_yes_on_the_forge(github, deployed, model):
    model.respond = lambda seen: Fail(400)
    run = deployed(github, f"- {{id: a, {ASK}}}\n{PROPOSE}{gate()}")
    record_offer(run.journal(), run.id, Offer("writer", None, {"a": "Mine"}), print)
    assert 'writer has finished "a" by hand' in run.resume().prompts[0]
    github.colleague.comment(1, f"/squadron approve {short_id(run)}")
    assert run.resume().prompts == ["Merge?"]
    (taken,) = recorded_in(run.journal())["help"]
    assert (taken["approvedBy"], taken["verifiedBy"]) == ("colleague", "forge")
