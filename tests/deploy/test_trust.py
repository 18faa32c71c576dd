"""Signed approvals, with real keys."""

from dataclasses import replace

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.runtime.gates.answers import (
    Answer,
    Field,
    Gate,
    Refused,
    decide,
    discard_unproven,
)
from squadron_gen.runtime.gates.trust import Trust, sign_start
from squadron_gen.runtime.journal.journal import Journal

GATE = Gate(
    address="approve",
    id="approve",
    prompt="Ship?",
    preview={"files": 2},
    input_fields=[Field("count", "number", default=1)],
    required_approvers=["author", "alias", "reviewer"],
    allow_self_approval=False,
    token="one",
)


@pytest.fixture
def start(keys):
    def journal_of(run="run", starter="author", unattended=False):
        journal = Journal()
        Trust(run, (keys / "signers").read_text(), unattended).publish(journal)
        if starter:
            sign_start(journal, run, starter, keys / starter)
        return journal

    return journal_of


@pytest.mark.parametrize(
    ("name", "key", "starter", "why"),
    [
        ("reviewer", None, "author", "needs a signed approval"),
        ("reviewer", "stranger", "author", "not from a key"),
        ("reviewer", "author", "author", "not from a key"),
        ("stranger", "stranger", "author", "may not approve"),
        ("author", "author", "author", "started this run"),
        ("alias", "author", "author", "started this run"),
        ("author", "author", None, "nothing proves who started"),
        ("author", "author", "stranger", "nothing proves who started"),
    ],
)
def test_refused(start, keys, name, key, starter, why):
    journal = start(starter=starter)
    with pytest.raises(Refused, match=why):
        decide(journal, GATE, Answer(True, name, key=key and keys / key), None)
    assert not journal.get("decision", "approve")


def test_any_signer_approves_a_scheduled_run_and_anyone_rejects(start, keys):
    scheduled = start(starter=None, unattended=True)
    assert decide(scheduled, GATE, Answer(True, "author", key=keys / "author"), None)
    assert decide(start(), GATE, Answer(False, "stranger"), None)


@pytest.mark.parametrize(
    ("run", "gate", "record"),
    [
        ("another", {}, {}),
        ("run", {"token": "two"}, {}),
        ("run", {"address": "approve#2"}, {}),
        ("run", {"prompt": "Delete?"}, {}),
        ("run", {"preview": {"files": 200}}, {}),
        ("run", {}, {"input": {"count": 9}}),
        ("run", {}, {"by": "alias"}),
        ("run", {}, {"signature": "\0junk"}),
        ("run", {}, {"signature": 7}),
    ],
)
def test_a_signature_is_for_one_answer_to_one_question(start, keys, run, gate, record):
    first = start()
    decide(first, GATE, Answer(True, "reviewer", key=keys / "reviewer"), None)
    assert discard_unproven(first, GATE, Trust.read(first)) is None

    second, other = start(run), replace(GATE, **gate)
    second.put("decision", other.address, **first.get("decision", "approve") | record)
    assert "another answer" in discard_unproven(second, other, Trust.read(second))
    assert not Journal(second.store).refresh().get("decision", other.address)


@pytest.mark.parametrize(("said", "forged"), [("ok", "other"), ("", "new"), ("ok", "")])
def test_a_signature_covers_the_comment(start, keys, said, forged):
    answer = Answer(True, "reviewer", key=keys / "reviewer", comment=said)
    decide(journal := start(), GATE, answer, None)
    assert not discard_unproven(journal, GATE, Trust.read(journal))
    record = journal.get("decision", "approve")
    record.update(comment=forged) if forged else record.pop("comment")
    assert discard_unproven(journal, GATE, Trust.read(journal))


def test_a_signed_rejection_cannot_be_turned_round(start, keys):
    journal, gate = start(), replace(GATE, input_fields=())
    decide(journal, gate, Answer(False, "reviewer", key=keys / "reviewer"), None)
    decision, trust = journal.get("decision", "approve"), Trust.read(journal)
    assert trust.key_of(gate, decision)
    assert trust.objection(journal, gate, decision | {"approved": True})


def test_a_file_that_is_no_key_is_named(start, keys):
    with pytest.raises(UserError, match="cannot sign with .*signers"):
        decide(start(), GATE, Answer(True, "reviewer", key=keys / "signers"), None)


def test_a_local_run_takes_signed_approvals_only(project, keys):
    project.write(f"""
        name: signed
        signers: {keys / "signers"}
        steps:
          - {{id: approve, gate: {{prompt: "Ship?", allowSelfApproval: false}}}}
          - {{id: ship, when: $approve.approved, run: echo shipped}}
        """)
    author, reviewer = (("--as", n, "--key", keys / n) for n in ("author", "reviewer"))
    waiting = project.sq("run", "main.yaml", *author, code=2)
    assert "--as NAME --key FILE" in waiting.stderr
    approve = "resume", "--token", waiting.token, "--approve", "yes"
    assert "signed" in project.sq(*approve, "--as", "reviewer", code=1).stderr
    assert project.sq(*approve, *reviewer).json["output"] == "shipped"
