"""What a gate shows of the run's change, and what its yes covers."""

import json
import os

import pytest

from squadron_gen.runs.diffs import patch_of_gate, patch_of_run
from squadron_gen.runtime.approvals import signatures
from squadron_gen.runtime.approvals.change_text import summary
from squadron_gen.runtime.approvals.forms import form_description
from squadron_gen.runtime.approvals.trust import Trust
from squadron_gen.runtime.hosting import artifacts
from squadron_gen.runtime.journal.records import Records
from tests.support.bounded import IDENTITY, SETTINGS, committed, pipeline, play
from tests.support.hosts import git
from tests.support.model_server import call

FILES = {
    **SETTINGS,
    "app.py": "x = 1\n",
    "old.txt": "old\n",
    "deploy.sh": "echo staging >> log\n",
    ".gitignore": "log\nbroken\n",
}
WORK = "- {id: work, run: echo 'x = 2' > app.py}\n"
GATE = "- {id: approve, gate: Ship?}\n"
DEPLOY = "- {id: deploy, run: sh deploy.sh}\n"
PUSH = "- {id: push, run: test ! -e broken && git commit -qam Work && git push -q origin main}\n"


@pytest.fixture(autouse=True)
def repo(tmp_path, monkeypatch):
    for name, value in IDENTITY.items():
        monkeypatch.setenv(name, value)
    return committed(tmp_path, FILES)


@pytest.fixture
def pushed(repo, tmp_path_factory):
    """Reads `app.py` on the remote, which has it only after a push."""
    remote = tmp_path_factory.mktemp("remote")
    git(remote, "init", "--bare", "--initial-branch=main")
    git(repo, "remote", "add", "origin", remote)
    return lambda: git(remote, "branch") and git(remote, "show", "main:app.py")


def shown(run):
    files = run.json["requiresApproval"]["changes"]["files"]
    return [(f["status"], f["path"], f["added"], f["removed"]) for f in files]


def paths(run):
    return [path for _, path, *_ in shown(run)]


def gate_of(run):
    return run.outcome.waiting[0]


def edits_app(model, text):
    play(model, call("shell", command=f"echo '{text}' > app.py"))
    return "- {id: fix, spawn: {task: Go, permissions: full}}\n"


def test_a_gate_shows_the_runs_work_and_none_of_the_users(offline, repo):
    (repo / "deploy.sh").write_text("echo mine >> log\n")
    (repo / "draft.txt").write_text("mine\n")
    more = r"rm old.txt; seq 3 > new.txt; printf '\377\0' > z.bin; echo K=1 > .env"
    run = offline(pipeline(f"{WORK}- id: more\n  run: {more}\n{GATE}"))
    assert shown(run) == [
        ("added", "new.txt", 3, 0),
        ("added", "z.bin", None, None),
        ("deleted", "old.txt", 0, 1),
        ("modified", "app.py", 1, 1),
    ]
    tree = run.json["requiresApproval"]["changes"]["tree"]
    assert git(repo, "show", f"{tree}:app.py") == "x = 2"
    assert "-x = 1\n+x = 2\n" in gate_of(run).changes.excerpt
    assert git(repo, "diff", "--cached") == ""
    assert git(repo, "for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert run.answer().status == "completed"


def test_a_later_gate_shows_what_came_after_the_last_yes(offline):
    later = "- {id: more, run: touch new.txt}\n- {id: again, gate: More?}"
    run = offline(pipeline(WORK + GATE + later)).answer()
    assert paths(run) == ["new.txt"]
    assert summary(gate_of(run), 9).startswith("1 file changed since the last yes")
    assert "app.py" not in patch_of_gate(run.journal(), gate_of(run).short_id)
    assert "app.py" in (whole := patch_of_run(run.journal())) and "new.txt" in whole


@pytest.mark.parametrize("name", ["app.py", "deploy.sh", "new.txt"])
def test_a_file_that_is_edited_before_the_yes_is_asked_about(offline, repo, name):
    run = offline(pipeline(f"- {{id: a, run: rm old.txt}}\n{WORK}{GATE}{DEPLOY}"))
    first = gate_of(run).token
    (repo / name).write_text("echo production >> log\n")
    assert run.answer().prompts == ["Ship?"] and run.lines() == []
    assert paths(run) == [name] and name in gate_of(run).differs
    assert gate_of(run).token != first
    assert run.answer().status == "completed" and len(run.lines()) == 1


def test_no_edit_undoes_a_rejection(offline, repo):
    run = offline(pipeline(WORK + GATE + DEPLOY))
    (repo / "app.py").write_text("x = 3\n")
    assert run.answer(False).problems == [("rejection", "approve")]
    assert run.lines() == []


def test_a_commit_or_an_undone_edit_asks_nothing(offline, repo):
    run = offline(pipeline(WORK + GATE + DEPLOY))
    (repo / "app.py").write_text("x = 3\n")
    run.resume()
    (repo / "app.py").write_text("x = 2\n")
    git(repo, "commit", "-am", "By hand")
    assert run.answer().lines() == ["staging"]


SIDES = """
    - id: sides
      parallel:
        branches:
          a: [{id: ask-a, gate: "A?"}, {id: do-a, run: echo a > a.txt}]
          b: [{id: first, run: rm old.txt}, {id: ask-b, gate: "B?"}, {id: do-b, run: touch b.txt}]
"""


def test_what_other_branches_write_leaves_a_yes_standing(offline):
    run = offline(pipeline(SIDES)).answer(prompt="B?")
    assert run.prompts == ["A?"]
    assert run.answer().status == "completed"


def test_a_persons_edit_is_seen_among_those_of_other_branches(offline, repo):
    run = offline(pipeline(SIDES))
    (repo / "app.py").write_text("x = 3\n")
    run.answer(prompt="B?").answer(prompt="B?").answer(prompt="A?")
    assert run.prompts == ["A?"]
    assert gate_of(run).differs == "Edited since it asked: app.py"


def test_snapshots_outlast_git_gc_while_the_run_waits(offline, repo):
    (repo / "app.py").write_text("x = 'mine'\n")
    run = offline(pipeline(WORK + GATE + "- {id: again, gate: More?}"))
    tree = gate_of(run).changes.base
    (repo / "app.py").write_text("x = 3\n")
    git(repo, "gc", "--prune=now")
    assert git(repo, "show", f"{tree}:app.py") == "x = 'mine'"
    assert "-x = 2\n+x = 3\n" in gate_of(run.answer()).changes.excerpt
    run.answer().answer()
    assert run.status == "completed"
    assert not list(repo.glob(".git/objects/pack/*.keep"))


def test_a_large_untracked_file_is_copied_only_if_the_run_writes_it(offline, repo):
    for name in "idle.bin", "used.bin":
        with (repo / name).open("wb") as file:
            file.truncate(11 * 2**20)
    run = offline(pipeline("- {id: a, run: echo >> used.bin}\n" + GATE))
    assert paths(run) == ["used.bin"]
    assert "idle.bin" not in git(repo, "ls-tree", gate_of(run).changes.tree)


def test_attributes_and_a_nul_hide_no_edit(offline):
    hide = r"echo '* -diff' > .gitattributes; printf 'x = 2\0\n' > app.py"
    run = offline(pipeline(f"- id: a\n  run: {hide}\n{GATE}"))
    assert ("modified", "app.py", 1, 1) in shown(run)
    assert "+x = 2" in gate_of(run).changes.excerpt


def test_our_own_files_are_no_part_of_the_change(offline):
    run = offline(pipeline(WORK + "- devlog: {mode: explicit, content: Hi}\n" + GATE))
    assert (run.folder / "DEVLOG.md").exists() and paths(run) == ["app.py"]


def test_a_checkout_that_a_step_makes_shows_that_steps_files(offline, repo):
    (repo / ".git").rename(repo / ".git-was")
    run = offline(
        pipeline(f"- {{id: a, run: mv .git-was .git && touch new.txt}}\n{GATE}")
    )
    assert paths(run) == ["new.txt"]


def test_outside_git_a_gate_says_so(offline, repo):
    (repo / ".git").rename(repo / "not-git")
    run = offline(pipeline(WORK + GATE + DEPLOY))
    assert "changes" not in run.json["requiresApproval"]
    assert "not in a git repository" in summary(gate_of(run), 9)
    assert "not in a git repository" in form_description(gate_of(run), None)
    assert run.answer().lines() == ["staging"]


def test_secrets_are_masked_and_names_stay_text(offline, monkeypatch):
    monkeypatch.setenv("SHOP_PIN", secret := "correct-horse-battery")
    monkeypatch.setenv("NAME", "![x](y)\n```\u202e.md")
    write = """echo "$SHOP_PIN" '```' > "$NAME"; seq 9000 > long.txt"""
    run = offline(pipeline(f"- id: a\n  run: {write}\n{GATE}", "secrets: [SHOP_PIN]"))
    gate, patch = gate_of(run), patch_of_run(run.journal())
    assert "+*** ```" in patch and patch.endswith("+9000\n") and gate.changes.is_cut
    assert not any(secret in each.value for each in run.store.read("").values())
    page = artifacts.change(gate, patch)
    assert "This patch is cut" in page.partition("```")[0]
    for text in page, form_description(gate, None):
        assert "````\nadded     ![x](y)\\n```\\u202e.md  +1 -0\n" in text
        assert "\u202e" not in text


@pytest.mark.parametrize("target", ["${env.TARGET}", "$TARGET", "$(printenv TARGET)"])
def test_a_yes_for_staging_does_not_deploy_to_production(offline, monkeypatch, target):
    steps = f"""
        - {{id: approve, gate: "Deploy to ${{env.TARGET}}?"}}
        - {{id: deploy, run: "echo {target} >> log"}}
    """
    monkeypatch.setenv("TARGET", "staging")
    run = offline(pipeline(steps))
    monkeypatch.setenv("TARGET", "production")
    assert run.answer().prompts == ["Deploy to production?"] and run.lines() == []
    assert 'was "staging", and is now "production"' in gate_of(run).differs
    assert run.answer().lines() == ["production"]


@pytest.mark.parametrize(
    ("head", "command"),
    [("", "${env.TARGET}"), ("", "$TARGET"), ("env: {TO: '${env.TARGET}'}", "$TO")],
)
def test_a_variable_of_a_later_step_is_covered_but_not_stored(
    offline, monkeypatch, head, command
):
    monkeypatch.setenv("TARGET", "west-1")
    run = offline(pipeline(f"{GATE}- {{id: d, run: 'echo {command} >> log'}}", head))
    monkeypatch.setenv("TARGET", "east-2")
    assert run.answer().lines() == [] and "TARGET" in gate_of(run).differs
    stored = json.dumps(run.journal().records)
    assert "west-1" not in stored and "east-2" not in stored
    assert run.answer().lines() == ["east-2"]


def test_other_variables_may_change(offline, monkeypatch):
    steps = f"""\
- {{id: before, run: "echo ${{env.BUILD}} >> log"}}
{GATE}- {{id: one, run: 'echo "$PATH" "$API_TOKEN" > /dev/null; echo $FIRST >> log'}}
- {{id: again, gate: More?}}
{DEPLOY}"""
    for name in "BUILD", "FIRST":
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("API_TOKEN", "tok-1111111111111111111111")
    run = offline(pipeline(steps))
    monkeypatch.delenv("BUILD")
    monkeypatch.setenv("API_TOKEN", "tok-2222222222222222222222")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/nowhere")
    assert run.answer().prompts == ["More?"]
    monkeypatch.delenv("FIRST")
    assert run.answer().lines() == ["1", "1", "staging"]


def test_a_variable_that_is_new_each_time_does_not_ask_for_ever(offline, monkeypatch):
    monkeypatch.setenv("JOB", "1")
    run = offline(pipeline(GATE + "- {id: d, run: echo $JOB >> log}"))
    for job in "23":
        monkeypatch.setenv("JOB", job)
        assert run.answer().lines() == []
    assert "does not cover it" in gate_of(run).differs
    monkeypatch.setenv("JOB", "4")
    assert run.answer().lines() == ["4"]


def test_a_step_that_is_edited_behind_a_gate_is_asked_about(offline):
    steps = f"- {{id: plan, gate: Plan?}}\n{GATE}- {{id: d, run: echo staging >> log}}"
    run = offline(pipeline(steps)).answer()
    run.edit("staging", "production")
    assert run.answer().prompts == ["Ship?"] and run.lines() == []
    assert "echo production" in gate_of(run).differs
    assert run.answer().lines() == ["production"]


def test_an_agents_edit_after_the_yes_is_asked_about_before_it_ships(
    offline, model, pushed
):
    run = offline(pipeline(WORK + GATE + edits_app(model, "x = 3") + PUSH)).answer()
    assert "edited after the last yes" in run.prompts[0] and not pushed()
    assert "-x = 2\n+x = 3\n" in gate_of(run).changes.excerpt
    assert run.answer(False).status == "failed" and not pushed()
    assert run.resume().answer().status == "completed" and pushed() == "x = 3"


@pytest.mark.parametrize("gate", ["", GATE])
def test_nobody_is_asked_about_an_edit_that_was_shown_or_has_no_gate(
    offline, model, pushed, gate
):
    build = "- {id: build, run: echo built > old.txt}\n"
    run = offline(pipeline(edits_app(model, "x = 3") + gate + build + PUSH))
    assert (run.answer() if gate else run).status == "completed"
    assert pushed() == "x = 3"


@pytest.mark.parametrize("edits", [0, 1, 2])
def test_an_edit_between_a_failed_push_and_its_resume_is_asked_about(
    offline, repo, pushed, edits
):
    (repo / "broken").touch()
    run = offline(pipeline(WORK + GATE + PUSH)).answer()
    for number in range(edits):
        (repo / "app.py").write_text(f"x = {3 + number}\n")
        assert paths(run.resume()) == ["app.py"]
        assert run.answer().status == "failed"
    (repo / "broken").unlink()
    assert run.resume().status == "completed" and pushed() == f"x = {2 + edits}"


def test_a_signature_covers_the_tree(offline, keys):
    gate = "- {id: approve, gate: {prompt: Ship?, approvers: [reviewer]}}\n"
    run = offline(pipeline(WORK + gate))
    trust = Trust(run.id, (keys / "signers").read_text())
    trust.publish(run.journal())
    run.decide(by="reviewer", key=keys / "reviewer")
    decision = run.journal().get(Records.DECISION, "approve")
    statement, tree = trust.statement(gate_of(run), decision), decision["tree"]
    assert json.loads(statement)["tree"] == tree == gate_of(run).changes.tree
    for text, is_valid in (statement, True), (statement.replace(tree, "0" * 40), False):
        key = signatures.verify(trust.signers, "reviewer", text, decision["signature"])
        assert bool(key) == is_valid


@pytest.mark.parametrize(
    ("later", "is_covered"),
    [
        ("{id: b, run: echo, when: $env.TARGET == 'x'}", True),
        ("{id: b, transform: $env.TARGET}", True),
        ("{id: b, gate: 'To ${env.TARGET}?'}", True),
        ("{id: b, pipeline: {file: child.yaml}}", True),
        (
            "{id: b, env: {T: '${env.TARGET}'}, loop: {over: 1, steps: [{id: c, run: echo}]}}",
            True,
        ),
        ("{id: b, run: echo}", False),
    ],
    ids=["when", "flow", "later gate", "sub-pipeline", "container", "only before"],
)
def test_where_a_covered_variable_may_be_read(offline, monkeypatch, later, is_covered):
    monkeypatch.setenv("TARGET", "staging")
    steps = f"[{{id: a, run: echo $TARGET}}, {{id: ok, gate: Go?}}, {later}]"
    child = "name: child\nsteps: [{id: c, run: echo $TARGET}]"
    run = offline(f"name: main\nsteps: {steps}", files={"child.yaml": child})
    monkeypatch.setenv("TARGET", "production")
    assert (run.answer().prompts == ["Go?"]) == is_covered
