"""Signed approvals, with real keys."""

import subprocess
from dataclasses import replace

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.runtime.approvals import signatures
from squadron_gen.runtime.approvals.gate import (
    Answer,
    Refused,
    decide,
    discard_unproven,
)
from squadron_gen.runtime.approvals.trust import Trust, sign_start
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.values.gate import Field, Gate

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


@pytest.mark.parametrize(
    ("line", "name", "is_valid"),
    [
        ("reviewer", "reviewer", True),
        ("a,rev*", "reviewer", True),
        ("rev*,!reviewer", "reviewer", False),
        ("[r]eviewer", "reviewer", False),
        ('reviewer namespaces="git"', "reviewer", False),
        ('reviewer namespaces="git,squad*"', "reviewer", True),
        ("reviewer", "author", False),
    ],
)
def test_without_openssh_a_signature_counts_just_the_same(
    keys, monkeypatch, line, name, is_valid
):
    signers = f"{line} {(keys / 'reviewer.pub').read_text()}"
    good, other = (signatures.sign(keys / k, "text") for k in ("reviewer", "stranger"))
    cases = [
        ("text", good),
        ("more", good),
        ("text", other),
        ("text", "\0junk"),
        ("text", good[:150] + good[190:]),
    ]
    expected = [signatures.verify(signers, name, *case) for case in cases]
    assert list(map(bool, expected)) == [is_valid, False, False, False, False]
    monkeypatch.setenv("PATH", "")
    assert [signatures.verify(signers, name, *case) for case in cases] == expected


@pytest.mark.parametrize("kind", ["rsa", "ecdsa"])
def test_without_openssh_a_key_that_cannot_be_checked_is_named(
    tmp_path, monkeypatch, kind
):
    key = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", "", "-f", key], check=True)
    given = (
        f"lead {key.with_suffix('.pub').read_text()}",
        "lead",
        "text",
        signatures.sign(key, "text"),
    )
    expected = signatures.verify(*given)
    monkeypatch.setenv("PATH", "")
    if kind == "rsa":
        assert signatures.verify(*given) == expected
    else:
        with pytest.raises(UserError, match="ecdsa-sha2-nistp256"):
            signatures.verify(*given)
