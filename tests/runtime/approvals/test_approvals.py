"""What a yes covers, and what a no stops, as the pipeline and the checkout change."""

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.runs.moved_folders import record_move
from squadron_gen.runtime.approvals.gate import Refused
from squadron_gen.runtime.approvals.rejections import RejectionStands
from squadron_gen.runtime.approvals.trust import Trust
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
# In each of these the run can still fail after a no, and so be resumed.
PUSH_AND_GO_ON = PUSH.replace("id: check,", "id: check, when: $approve.status,")
PUSH_AND_CLEAN_UP = PUSH + "    finally: [{id: tidy, run: test ! -e broken}]\n"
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
        [("gate: Push?", "gate: {prompt: Push?, onReject: continue}"), (GUARD, "")],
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
@pytest.mark.parametrize(
    "text", [PUSH_AND_GO_ON, PUSH_AND_CLEAN_UP], ids=["on", "stop"]
)
def test_no_edit_runs_what_a_rejected_gate_guarded(
    offline, pushed, tmp_path, edits, text
):
    run = offline(text, files={"broken": ""}).answer(False)
    assert run.status == "failed"
    (tmp_path / "broken").unlink()
    for old, new in edits:
        run.edit(old, new)
    if "id: approve" not in (now := (tmp_path / "main.yaml").read_text()):
        (tmp_path / "main.yaml").write_text(now.replace(" when: $approve.status,", ""))
    with pytest.raises(RejectionStands, match=f"start a new run.*runs fork {run.id}"):
        run.resume(accept_changes=True)
    assert pushed() is None


def test_after_a_no_a_typo_can_still_be_mended(offline, pushed):
    run = offline(PUSH_AND_CLEAN_UP, files={"broken": ""}).answer(False)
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


def test_an_edit_behind_a_gate_is_shown_before_it_runs(offline, pushed):
    run = offline(PUSH)
    run.edit("HEAD:staging", "HEAD:production")
    (gate,) = run.answer().outcome.waiting
    assert "Changed `push`" in gate.differs and "HEAD:production" in gate.differs
    assert pushed("production") is None
    run.answer()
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
    offline, keys, tmp_path, file, old, new, is_void
):
    signers = (keys / "signers").read_text()
    files = {"signers": signers, "lib/known.yaml": CHILD, "lib/late.yaml": CHILD}
    run = offline(BESIDE, files=files)
    Trust(run.id, signers).publish(run.journal())
    run.decide(prompt="Go?", by="reviewer", key=keys / "reviewer")
    (tmp_path / "mended").touch()
    run.edit(old, new, file)
    assert ("Go?" in run.resume().prompts) == is_void
    assert ('approve" asks again' in run.said.text) == is_void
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


def test_a_pipeline_that_only_reads_needs_a_word_to_go_on(offline, pushed, tmp_path):
    run = offline("name: main\nsteps: [{id: ok, gate: Go?}, {id: a, run: git status}]")
    git(tmp_path, "switch", "--create", "other")
    with pytest.raises(Refused, match="go on here with --accept-changes"):
        run.answer()
    run.decide(accept_changes=True)
    assert run.resume(accept_changes=True).status == "completed"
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


def steps(*lines):
    return "name: main\nsteps:\n" + "".join(f"  - {line}\n" for line in lines)


ASK, HOLD = (
    "{id: ok, gate: {prompt: Go?, onReject: continue}}",
    "{id: hold, run: test -e mended}",
)
SHIP = "run: echo ship >> log"
COMMIT = "run: git commit --allow-empty -qm After"


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        (
            steps(
                ASK,
                "{id: risk, run: echo high}",
                HOLD,
                f"{{id: ship, when: $ok.approved || $risk.stdout == low, {SHIP}}}",
            ),
            "echo high",
            "echo low",
        ),
        (
            steps(
                ASK,
                """{id: guard, run: 'test "${ok.approved}" = true'}""",
                f"{{id: ship, {SHIP}}}",
            ),
            "= true",
            "= false",
        ),
        (
            steps(
                ASK,
                "{id: copy, transform: $ok.approved}",
                """{id: guard, run: 'test "${copy.json}" = true'}""",
                f"{{id: ship, {SHIP}}}",
            ),
            "= true",
            "= false",
        ),
    ],
)
def test_nor_does_an_edit_of_a_command_that_guards(offline, tmp_path, text, old, new):
    run = offline(text).answer(False)
    (tmp_path / "mended").touch()
    run.edit(old, new)
    with pytest.raises(RejectionStands):
        run.resume(accept_changes=True)
    assert run.lines() == []


def test_a_no_to_a_gate_that_an_earlier_release_asked_stands(offline, tmp_path):
    run = offline(steps(ASK, HOLD, f"{{id: ship, when: $ok.approved, {SHIP}}}"))
    journal = run.journal()
    (gate,) = journal.every("gate")
    journal.forget("gate", "ok")
    journal.put(
        "gate",
        "ok",
        **{k: v for k, v in gate.items() if k not in ("version", "covers", "checkout")},
    )
    assert run.answer(False).status == "failed"
    (tmp_path / "mended").touch()
    run.edit("when: $ok.approved, ", "")
    with pytest.raises(RejectionStands):
        run.resume()


def test_a_no_leaves_unrelated_work_free(offline):
    child = "name: gen\nsteps: [{id: a, run: echo one}]"
    text = steps(
        """{id: w, run: 'echo {\\"file\\": 1}'}""",
        ASK,
        "{id: use, run: 'test -n \"${w.json.flie}\"'}",
        "{id: write, run: sed -i s/one/two/ gen.yaml}",
        "{id: second, gate: More?}",
        "{id: late, pipeline: '${args.n}.yaml'}",
    )
    run = offline("args: {n: gen}\n" + text, files={"gen.yaml": child}).answer(False)
    assert run.status == "failed"
    run.edit("flie", "file")
    assert run.resume().answer().output == "two"


@pytest.mark.parametrize(
    "after",
    [
        f"{{id: c, cwd: repo, {COMMIT}}}",
        "{id: c, run: git -C repo commit --allow-empty -qm After}",
        "{id: c, cwd: repo, parallel: {isolate: worktree, branches: {a: [{id: d, run: touch f}]}}}",
    ],
)
def test_the_repository_of_a_step_is_followed_too(offline, tmp_path, after):
    git(tmp_path, "init", "--initial-branch=feature", "repo")
    run = offline(steps("{id: a, run: 'true'}", ASK, after))
    git(tmp_path / "repo", "switch", "--orphan", "main")
    with pytest.raises(Refused, match="git switch feature"):
        run.answer()


def test_a_switch_that_no_command_names_draws_a_warning(offline, pushed):
    text = steps("{id: a, run: sh script}", ASK, f"{{id: c, {COMMIT}}}")
    run = offline(text, files={"script": "git switch -qc other"})
    assert 'went from "main" to "other"' in run.warnings[0]
    assert run.answer().status == "completed"


def test_a_rebase_can_be_finished_by_hand(offline, pushed, tmp_path):
    for branch in ("feature", "main"):
        git(tmp_path, "switch", *(["-c"] if branch == "feature" else []), branch)
        (tmp_path / "f").write_text(branch)
        git(tmp_path, "add", "f")
        git(tmp_path, "commit", "-m", branch)
    git(tmp_path, "switch", "feature")
    run = offline(steps("{id: a, run: 'true'}", "{id: r, run: git rebase main}"))
    assert run.status == "failed"
    git(tmp_path, "rebase", "--skip")
    assert run.resume().status == "completed"


def test_a_run_that_has_done_nothing_may_go_on_elsewhere(offline, pushed, tmp_path):
    check = "{id: a, run: git branch --show-current | grep release}"
    run = offline(steps(check, f"{{id: c, {COMMIT}}}"))
    git(tmp_path, "switch", "--create", "release")
    assert run.resume().status == "completed"


@pytest.mark.parametrize(
    ("later", "is_switching"),
    [
        ("{id: b, run: git checkout main.yaml}", False),
        ("{id: b, cwd: sub, run: git checkout other}", False),
        ("{id: b, run: git checkout other}", True),
        ("{id: b, run: git checkout -b main.yaml}", True),
    ],
)
def test_what_counts_as_switching(offline, pushed, later, is_switching):
    first = offline(steps(ASK))
    second = offline(steps("{id: a, cwd: ., run: 'true'}", ASK, later))
    said = "".join(second.warnings)
    assert (f"run {first.id} waits" in said) == is_switching


def test_a_state_folder_out_of_reach_only_warns(offline, pushed, monkeypatch):
    monkeypatch.setenv("SQUADRON_STATE_DIR", "/dev/null/state")
    run = offline(steps("{id: a, run: git switch -qc other}"))
    assert run.status == "completed" and "cannot be seen" in run.warnings[0]


def test_a_run_with_open_worktrees_does_not_follow_a_move(offline, pushed, tmp_path):
    git(tmp_path, "clone", ".", "old")
    text = steps(
        f"{{id: p, parallel: {{isolate: worktree, branches: {{a: [{ASK}]}}}}}}"
    )
    run = offline(text, cwd=str(tmp_path / "old"))
    (tmp_path / "old").rename(tmp_path / "new")
    with pytest.raises(UserError, match="has git worktrees"):
        record_move(run.journal(), str(tmp_path / "new"))
