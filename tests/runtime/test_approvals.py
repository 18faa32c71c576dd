"""What a yes covers, and what a no stops, as the pipeline and the checkout change."""

import pytest

from squadron_gen.errors import UserError
from squadron_gen.runtime.gates.answers import Refused
from squadron_gen.runtime.gates.rejections import RejectionStands
from squadron_gen.runtime.gates.trust import Trust
from tests.deploy.conftest import keys  # noqa: F401
from tests.support.hosts import git

PUSH = """
    name: main
    env: {GIT_AUTHOR_NAME: a, GIT_AUTHOR_EMAIL: a@b.c}
    steps:
      - {id: work, run: echo one > work && git add work}
      - {id: approve, gate: Push?}
      - {id: check, run: test ! -e broken}
      - id: push
        when: $approve.approved
        run: git commit -qm Work && git push -q origin HEAD:staging
      - {id: last, run: echo last >> log}
"""
GATE = "  - {id: approve, gate: Push?}\n"
GUARD = "    when: $approve.approved\n"


@pytest.fixture
def pushed(tmp_path, tmp_path_factory):
    """Makes the folder a checkout. Lists the files on a branch of its remote."""
    remote = tmp_path_factory.mktemp("remote")
    git(remote, "init", "--bare")
    git(tmp_path, "init", "--initial-branch=main")
    git(tmp_path, "config", "user.name", "Test")
    git(tmp_path, "config", "user.email", "test@example.invalid")
    git(tmp_path, "remote", "add", "origin", remote)
    git(tmp_path, "commit", "--allow-empty", "--message=Start")

    def files(branch="staging"):
        exists = git(remote, "branch", "--list", branch)
        return git(remote, "ls-tree", "--name-only", branch).split() if exists else None

    return files


@pytest.mark.parametrize(
    "edits",
    [
        [(GATE, ""), (GUARD, "")],
        [(GUARD, "")],
        [(GUARD, "    when: '!$approve.approved'\n")],
        [("gate: Push?", "gate: {prompt: Push?, autoApprove: true}")],
        [
            ("gate: Push?", "transform: {approved: true}"),
            (".approved", ".json.approved"),
        ],
        [("id: approve,", "id: approve, when: 'false',"), (GUARD, "")],
        [
            (
                "echo last >> log}",
                "echo last >> log}\n  - {id: again, run: git commit -qm W && git push -q origin HEAD:staging}",
            )
        ],
    ],
)
def test_no_edit_runs_what_a_rejected_gate_guarded(offline, pushed, tmp_path, edits):
    run = offline(PUSH, files={"broken": ""}).answer(False)
    assert run.status == "failed"
    (tmp_path / "broken").unlink()
    for old, new in edits:
        run.edit(old, new)
    with pytest.raises(RejectionStands, match=f"start a new run.*runs fork {run.id}"):
        run.resume(accept_changes=True)
    assert pushed() is None


def test_after_a_no_a_typo_can_still_be_mended(offline, pushed):
    run = offline(PUSH, files={"broken": ""}).answer(False)
    run.edit("test ! -e broken", "test -e broken")
    assert run.resume().status == "completed"
    (rejected,) = run.json["rejected"]
    assert (rejected["step"], rejected["prompt"]) == ("approve", "Push?")
    assert pushed() is None


def test_a_yes_in_a_later_round_lifts_a_no(offline):
    run = offline("""
        name: main
        steps:
          - {id: draft, run: echo draft >> log}
          - {id: ok, gate: Good?}
          - id: again
            transform: 1
            restart: {step: draft, when: '!$ok.approved', maxRestarts: 2}
          - {id: ship, when: $ok.approved, run: echo ship >> log}
    """)
    assert [each["step"] for each in run.answer(False).json["rejected"]] == ["ok"]
    assert run.answer().json["rejected"] == []
    assert run.lines() == ["draft", "draft", "ship"]


@pytest.mark.parametrize(
    ("old", "new", "files"),
    [
        (
            GATE,
            "  - {id: extra, run: echo x > extra && git add extra}\n" + GATE,
            ["extra", "work"],
        ),
        ("echo one", "echo two", ["work"]),
        ("  - {id: work, run: echo one > work && git add work}\n", "", ["work"]),
    ],
)
def test_a_gate_asks_again_when_the_work_before_it_changes(
    offline, pushed, tmp_path, old, new, files
):
    run = offline(PUSH, files={"broken": ""})
    token = run.json["requiresApproval"]["resumeToken"]
    run.answer()
    (tmp_path / "broken").unlink()
    run.edit(old, new)
    assert run.resume(accept_changes=True).prompts == ["Push?"]
    assert run.json["requiresApproval"]["resumeToken"] != token
    assert "so it asks again" in "".join(run.warnings)
    assert pushed() is None
    run.answer()
    assert pushed() == files


def test_an_edit_behind_a_gate_is_shown_and_the_run_goes_on(offline, pushed):
    run = offline(PUSH)
    run.edit("HEAD:staging", "HEAD:production")
    assert run.answer().status == "completed"
    assert 'what follows "approve" was edited' in run.said.text
    assert "Changed `push`" in run.said.text and "HEAD:production" in run.said.text
    assert pushed("production") == ["work"]


BESIDE = """
    name: main
    signers: signers
    args: {child: late}
    steps:
      - id: both
        parallel:
          failFast: false
          branches:
            gated:
              - {id: approve, gate: {prompt: Go?, requiredApprovers: [reviewer]}}
              - {id: flaky, run: test -e mended}
              - {id: ship, when: $approve.approved, run: echo staging >> log}
              - {id: known, pipeline: lib/known.yaml}
              - {id: late, pipeline: "lib/${args.child}.yaml"}
            other:
              - {id: wait, gate: Other?}
              - {id: beside, run: echo beside}
"""
CHILD = "name: child\nsteps: [{id: inner, run: echo inner}]\n"


@pytest.mark.parametrize(
    ("file", "old", "new", "is_void"),
    [
        ("main.yaml", "echo staging", "echo production", True),
        ("main.yaml", "name: main\n", "name: main\nenv: {TARGET: live}\n", True),
        ("lib/known.yaml", "echo inner", "echo other", True),
        ("lib/late.yaml", "echo inner", "echo other", True),
        ("main.yaml", "echo beside", "echo mended", False),
        ("main.yaml", "steps:\n", "# A remark.\nsteps:\n", False),
    ],
)
def test_an_edit_behind_a_signed_approval_voids_it(
    offline, keys, tmp_path, file, old, new, is_void  # noqa: F811
):
    signers = (keys / "signers").read_text()
    files = {"signers": signers, "lib/known.yaml": CHILD, "lib/late.yaml": CHILD}
    run = offline(BESIDE, files=files)
    Trust(run.id, signers).publish(run.journal())
    run.decide(prompt="Go?", by="reviewer", key=keys / "reviewer")
    (tmp_path / "mended").touch()
    run.edit(old, new, file)
    assert ("Go?" in run.resume().prompts) == is_void
    assert ("a signed approval covers only" in run.said.text) == is_void
    assert run.lines() == ([] if is_void else ["staging"])


@pytest.mark.parametrize("move", [["main"], ["--detach"], ["--create", "other"]])
def test_a_yes_is_not_used_on_another_branch(offline, pushed, tmp_path, move):
    git(tmp_path, "switch", "--create", "feature")
    run = offline(PUSH)
    git(tmp_path, "switch", *move)
    with pytest.raises(Refused, match="git switch feature"):
        run.answer()
    assert run.resume().prompts == ["Push?"]
    git(tmp_path, "switch", "feature")
    assert run.answer().status == "completed"
    assert git(tmp_path, "log", "--format=%s", "main") == "Start"


def test_a_pipeline_that_only_reads_is_warned(offline, pushed, tmp_path):
    run = offline("name: main\nsteps: [{id: ok, gate: Go?}, {id: a, run: git status}]")
    git(tmp_path, "switch", "--create", "other")
    assert run.answer().status == "completed"
    assert "and it is now on" in run.said.text


def test_a_run_follows_its_own_switches(offline, pushed, tmp_path):
    run = offline(PUSH.replace("echo one", "git switch -qc own && echo one"))
    assert run.answer().status == "completed"
    assert git(tmp_path, "log", "--format=%s", "own").split() == ["Work", "Start"]


def test_an_edit_of_cwd_does_not_carry_an_approval_elsewhere(offline, pushed, tmp_path):
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
    run = offline(PUSH.replace("steps:", "cwd: a\n    steps:"))
    run.edit("cwd: a", "cwd: b")
    with pytest.raises(UserError, match="is now"):
        run.answer()


def test_a_named_starter_needs_a_named_approver(offline):
    text = (
        "name: main\nsteps: [{id: ok, gate: {prompt: Go?, allowSelfApproval: false}}]"
    )
    run = offline(text, initiator="lead")
    for name, why in [
        (None, "a name is needed"),
        (" ", "a name"),
        ("Lead ", "started"),
    ]:
        with pytest.raises(Refused, match=why):
            run.answer(by=name)
    assert run.answer(by="other").status == "completed"
