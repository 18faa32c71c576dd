"""What ships after a yes, who may let it, and what a stored patch gives away."""

import json
import os
import textwrap

import pytest

from squadron_gen.lifecycle.git import patches, snapshots
from squadron_gen.lifecycle.git.patch_secrets import without_keys
from squadron_gen.runs.diffs import patch_of_run
from squadron_gen.runtime.approvals.gate import Refused
from tests.runtime.approvals.test_changes import (  # noqa: F401
    DEPLOY,
    GATE,
    PUSH,
    WORK,
    edits_app,
    gate_of,
    paths,
    pushed,
    repo,
    shown,
)
from tests.support.bounded import pipeline
from tests.support.hosts import git
from tests.support.offline import BriefWaits
from tests.support.project import write_files

# ruff: noqa: F811

CHECK = "- {id: test, run: echo test >> log; grep -q 2 app.py, check: true}\n"
COMMIT = "- {id: commit, run: git commit -qam Work}\n"
ONLY_PUSH = "- {id: push, run: git push -q origin main}\n"
BROKEN = "- {id: first, run: echo 'x = 0' > app.py && git commit -qam First}\n"
LEAD = "- {id: lead, gate: {prompt: Sure?, approvers: [lead]}}\n"


def stored(run):
    return "".join(each.value for each in run.store.read("").values())


def test_a_push_of_a_commit_that_no_check_has_seen_is_asked_about(offline, pushed):
    run = offline(pipeline(BROKEN + WORK + CHECK + ONLY_PUSH))
    assert "the last commit does not have the files" in run.prompts[0]
    assert run.answer(False).status == "failed" and not pushed()
    git(run.folder, "commit", "-am", "The rest")
    assert run.resume().answer().status == "completed" and pushed() == "x = 2"


def test_that_holds_in_a_worktree_of_a_run_that_a_hook_started(
    offline, repo, monkeypatch
):
    monkeypatch.setenv("GIT_DIR", str(repo / ".git"))
    steps = textwrap.indent(BROKEN + WORK + CHECK + ONLY_PUSH, "    ")
    run = offline(
        pipeline(
            f"- id: all\n  loop:\n    over: 1\n    isolate: worktree\n    steps:\n{steps}"
        )
    )
    assert "the last commit does not have the files" in run.prompts[0]


def test_under_finally_a_no_to_that_push_skips_only_the_push(offline, pushed):
    last = f"finally:\n{ONLY_PUSH}- {{id: tidy, run: echo tidy >> log}}\n"
    run = offline(pipeline(BROKEN + WORK + CHECK + last)).answer(False)
    assert run.lines() == ["test", "tidy"] and not pushed()


def test_a_commit_that_a_gate_did_not_show_is_asked_about_once(offline, repo, pushed):
    run = offline(pipeline(WORK + COMMIT + GATE + ONLY_PUSH))
    (repo / "app.py").write_text("x = 0\n")
    git(repo, "commit", "-am", "Aside")
    (repo / "app.py").write_text("x = 2\n")
    assert "the last commit" in run.answer().prompts[0] and not pushed()
    (repo / "old.txt").write_text("more\n")
    assert paths(run.answer()) == ["old.txt"]
    for _ in run.prompts:
        run.answer()
    assert run.status == "completed" and pushed() == "x = 0"


@pytest.mark.parametrize(
    "steps",
    [
        BROKEN + WORK + CHECK + PUSH,
        WORK + CHECK + COMMIT + "- {id: b, run: echo '# 2' >> app.py}\n" + ONLY_PUSH,
        BROKEN + WORK + ONLY_PUSH,
    ],
    ids=["it commits first", "the commit was checked", "nothing is checked"],
)
def test_an_ordinary_push_asks_nothing(offline, pushed, steps):
    assert offline(pipeline(steps)).status == "completed" and pushed()


def test_only_a_gates_approvers_can_let_a_later_edit_ship(offline, model, pushed):
    run = offline(pipeline(WORK + LEAD + edits_app(model, "x = 3") + PUSH))
    assert "edited after the last yes" in run.answer(by="lead").prompts[0]
    with pytest.raises(Refused, match="it takes one of: lead"):
        run.resume().answer(by="author")
    assert run.answer(by="lead").status == "completed" and pushed() == "x = 3"


def test_a_yes_that_anyone_could_give_hides_nothing_from_an_approver(offline, repo):
    run = offline(pipeline(WORK + GATE + LEAD)).answer(by="lead")
    assert paths(run) == ["app.py"]
    (repo / "old.txt").write_text("more\n")
    assert paths(run.answer(by="lead")) == ["old.txt"]


def test_an_edit_during_a_wait_is_asked_about(offline, repo, pushed, monkeypatch):
    def edit(self, seconds):
        (repo / "app.py").write_text("x = 3\n")

    monkeypatch.setattr(BriefWaits, "wait", edit)
    run = offline(pipeline(WORK + GATE + "- {id: pause, wait: 1s}\n" + PUSH)).answer()
    assert paths(run) == ["app.py"] and not pushed()
    assert run.answer().status == "completed" and pushed() == "x = 3"


@pytest.mark.parametrize(("name", "asks"), [("app.py", True), ("new.log", False)])
def test_a_shown_edit_that_changes_during_another_branchs_step(
    offline, pushed, name, asks
):
    sides = f"""\
- {{id: log, run: touch new.log}}
- id: sides
  parallel:
    branches:
      a: [{{id: ask-a, gate: "A?"}}]
      b: [{{id: ask-b, gate: "B?"}}, {{id: write, run: echo >> {name}}}]
"""
    run = offline(pipeline(WORK + sides + PUSH)).answer(prompt="B?").answer(prompt="A?")
    assert (run.status == "completed", bool(pushed())) == (not asks, not asks)
    assert not asks or paths(run) == [name]


def test_looking_at_the_work_leaves_a_yes_standing(offline, repo, pushed):
    run = offline(pipeline(WORK + CHECK + GATE + PUSH))
    names = ".app.py.swp", ".DS_Store", "__pycache__/app.cpython-312.pyc"
    write_files(repo, dict.fromkeys(names, "x"))
    assert run.answer().status == "completed" and run.lines() == ["test"]


@pytest.mark.parametrize(
    "edit",
    ["chmod +x app.py", "ln -sf old.txt app.py", "git mv app.py b.py", "touch log; git add -f log"],
)  # fmt: skip
def test_any_kind_of_edit_makes_a_gate_ask_again(offline, repo, edit):
    run = offline(pipeline(WORK + GATE + DEPLOY))
    assert os.system(f"cd '{repo}' && {edit}") == 0
    assert run.answer().prompts == ["Ship?"] and run.lines() == []


def test_an_old_encoding_hides_no_edit(offline):
    hide = r"echo '* -diff' > .gitattributes; printf 'x = 2\351\n' > app.py"
    run = offline(pipeline(f"- id: a\n  run: {hide}\n{GATE}"))
    assert ("modified", "app.py", 1, 1) in shown(run)


def test_a_branch_with_no_commit_and_odd_names(offline, repo):
    git(repo, "checkout", "--orphan", "new")
    write = r"""echo a > "$(printf 'caf\351')"; echo b > ./-n; echo c > ':(top)*'"""
    run = offline(pipeline(f"- id: a\n  run: {write}\n{CHECK.replace('2', '1')}{GATE}"))
    assert len(paths(run)) == 3
    assert run.answer().status == "completed"


def test_a_users_untracked_files_stay_out_of_the_patch(offline, repo, monkeypatch):
    monkeypatch.setattr(patches, "_TIME_SLACK", 0)
    write_files(repo, {"notes.txt": "my diary\n", "log": "my pin\n", "src/a.py": "A\n"})
    git(repo, "add", "src")
    git(repo, "commit", "-m", "More")
    tidy = "- {id: a, run: rm notes.txt old.txt .gitignore; mv src lib}\n"
    run = offline(pipeline(tidy + GATE))
    assert {"notes.txt", "log"} < set(paths(run))
    assert "my diary" not in stored(run) and "my pin" not in stored(run)
    patch = patch_of_run(run.journal())
    assert patch.startswith("Not shown") and "\n-old\n" in patch and "\n+A\n" in patch


def test_a_key_that_a_step_takes_out_of_the_code_is_not_stored(offline, repo):
    key = "sk-4f9Qm27xLp0Zr81TbVw3"
    (repo / "app.py").write_text(f'API_KEY = "{key}"\n')
    git(repo, "commit", "-am", "Key")
    run = offline(pipeline(WORK))
    assert '-API_KEY = "***"' in patch_of_run(run.journal()) and key not in stored(run)


@pytest.mark.parametrize(
    "line",
    [
        "-export GITHUB_TOKEN={}",
        '   "clientSecret": "{}",',
        "+  password: {}\r",
        '-api_key: str = "{}"',
        "-url = postgres://shop:{}@db/shop",
    ],
)
def test_a_key_is_masked_however_it_is_assigned(line):
    assert without_keys(line.format("4f9Qm27xLp0Zr81TbVw3")) == line.format("***")


def test_a_secret_in_a_files_name_is_not_stored(offline, repo, monkeypatch):
    monkeypatch.setenv("SHOP_PIN", secret := "correct-horse-battery")
    check = "- {id: test, run: touch a-$SHOP_PIN, check: true}\n"
    run = offline(pipeline(check + GATE, "secrets: [SHOP_PIN]"))
    (repo / f"b-{secret}").touch()
    assert gate_of(run.answer()).differs == "Edited since it asked: b-***"
    assert secret not in stored(run)


def test_code_is_not_taken_for_a_key():
    patch = """\
+token = oauth2AccessTokenValue
+secret = decode_base64_sha256(value)
+commit = "4f9a27c0d81e4f9a27c0d81e"
+api_key = os.environ["SHOP_2024_API_KEY"]
"""
    assert without_keys(patch) == patch


def test_a_repository_of_dotfiles_is_not_the_runs_checkout(offline, repo, monkeypatch):
    monkeypatch.setenv("HOME", str(repo))
    (repo / "scratch").mkdir()
    steps = "- {id: a, run: echo private > ../.history}\n" + GATE
    run = offline(pipeline(steps, "cwd: scratch"))
    assert "changes" not in run.json["requiresApproval"]
    assert "+private" not in json.dumps(stored(run))
    assert run.answer().status == "completed"


def test_git_is_asked_once_where_a_checkout_is(offline, monkeypatch):
    asked, run_git = [], snapshots.Snapshots.run

    def noted(self, *args, **options):
        asked.append(args)
        return run_git(self, *args, **options)

    monkeypatch.setattr(snapshots.Snapshots, "run", noted)
    assert offline(pipeline(WORK + CHECK + GATE)).answer().status == "completed"
    assert asked.count(("rev-parse", "--show-toplevel")) == 1
