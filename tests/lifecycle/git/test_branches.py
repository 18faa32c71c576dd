"""A slice's branch and a squash, against real git."""

import subprocess
import sys

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle.git import slice_branches
from squadron_gen.lifecycle.git.squashing import squash
from tests.support.project import eventually
from tests.support.repositories import (
    DESIGN,
    USER,
    append,
    as_windows_saves,
    commit,
    git,
    program,
    read,
    write,
)

BRANCH = "101-slice.top-words"


def current(workspace):
    return git(workspace, "branch", "--show-current")


def test_entering_refuses_a_dirty_tree_another_branch_and_no_design(sample):
    with pytest.raises(UserError, match="102 has no design"):
        slice_branches.enter(sample, "102")
    write(sample, "notes", "mine")
    write(sample, ".env", "KEY=dummy")
    with pytest.raises(UserError, match="commit or stash notes$"):
        slice_branches.enter(sample, "101")
    git(sample, "switch", "-c", "other")
    with pytest.raises(UserError, match='this is "other"'):
        slice_branches.enter(sample, "101")
    assert read(sample, "notes") == "mine"


def test_entering_keeps_leftovers_where_they_are_and_catches_up(sample):
    git(sample, "branch", BRANCH)
    write(sample, "later", "")
    commit(sample, "Later")
    git(sample, "switch", "-c", "102-slice.stop-words")
    write(sample, "half", "done")
    assert not slice_branches.enter(sample, "101")["created"]
    assert current(sample) == BRANCH
    assert sample.exists("later") and not sample.exists("half")
    assert git(sample, "show", "102-slice.stop-words:half") == "done"


def test_a_conflict_is_aborted_and_a_merge_is_made_once(sample):
    slice_branches.enter(sample, "101")
    write(sample, "README.md", "theirs\n")
    commit(sample, "Theirs")
    git(sample, "switch", "main")
    write(sample, "README.md", "ours\n")
    commit(sample, "Ours")
    before = git(sample, "rev-parse", "main", BRANCH)
    with pytest.raises(UserError, match="conflicts with .* in README.md"):
        slice_branches.merge(sample, "101")
    assert git(sample, "rev-parse", "main", BRANCH) == before
    assert not git(sample, "status", "--porcelain")
    assert not sample.exists(".git/MERGE_HEAD")
    git(sample, "reset", "--hard", "HEAD^")
    assert [slice_branches.merge(sample, "101")["merged"] for _ in "12"] == [
        True,
        False,
    ]
    assert (
        git(sample, "log", "--merges", "--format=%s") == "merge: slice 101 — Top Words"
    )


@pytest.mark.parametrize("code, merges", [(0, 1), (1, 0)])
def test_a_merge_is_whole_or_undone_though_its_caller_is_killed(sample, code, merges):
    slice_branches.enter(sample, "101")
    write(sample, "work", "done")
    wait = "touch .git/in; until [ -e .git/go ]; do sleep 0.05; done"
    program(sample, ".git/hooks/pre-merge-commit", f"{wait}; exit {code}")
    script = (
        "import os, pathlib; from squadron_gen.lifecycle.git.slice_branches import *;"
        "merge(Workspace(pathlib.Path.cwd(), os.environ), '101')"
    )
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, cwd=sample.folder, env=sample.env) as caller:
        eventually(lambda: sample.exists(".git/in"))
        caller.kill()
    write(sample, ".git/go", "")
    status = ("--no-optional-locks", "status", "--porcelain")
    eventually(
        lambda: not git(sample, *status) and not sample.exists(".git/MERGE_HEAD")
    )
    assert len(git(sample, "rev-list", "--merges", "main").split()) == merges
    assert git(sample, "show", f"{BRANCH}:work") == "done"


def test_unticked_tasks_pause_the_merge_and_when_false_skips_it(play, sample):
    steps = """
    - branch: {op: enter}
    - {id: work, run: echo done > work}
    - branch: {op: merge, when: false}
    - branch: {op: merge}
    """
    run = play(steps)
    assert run.statuses["branch-2"] == "skipped" and "no task file" in run.prompts[0]
    assert run.answer(False).status == "failed" and current(sample) == BRANCH
    assert run.resume().answer().status == "completed"
    assert (current(sample), git(sample, "show", "main:work")) == ("main", "done")


def test_an_open_task_is_seen_from_the_target_however_it_was_saved(sample):
    slice_branches.enter(sample, "101")
    tasks = as_windows_saves("- [ ] One\n- [x] Two\n")
    write(sample, f"{USER}/tasks/101-tasks.top-words.md", tasks)
    commit(sample, "Tasks")
    git(sample, "switch", "main")
    assert "not ticked" in slice_branches.open_tasks(sample, "101")


def test_a_dirty_tree_is_refused_before_any_agent_works(play, team, sample):
    write(sample, "notes", "mine")
    run = play("P456", slice="102")
    assert "commit or stash notes" in run.json["error"] and not team.seen


def revise(workspace, times):
    for number in range(times):
        append(workspace, DESIGN, f"Draft {number}\n")
        write(workspace, f"{USER}/reviews/101-review.slice.top-words.md", str(number))
        commit(workspace, f"Draft {number}")


def test_a_squash_folds_the_newest_run_behind_a_tag(sample):
    revise(sample, 1)
    write(sample, "code", "")
    commit(sample, "Code")
    revise(sample, 3)
    old, tree = git(sample, "rev-parse", "HEAD", "HEAD^{tree}").split()
    assert squash(sample, "tasks", "101") == {"squashed": 0}
    done = squash(sample, "slice", "101")
    assert (done["squashed"], done["backup"]) == (
        3,
        f"squash-backup/slice-101-{old[:8]}",
    )
    assert git(sample, "rev-parse", done["backup"], "HEAD^{tree}").split() == [
        old,
        tree,
    ]
    subjects = git(sample, "log", "--format=%s").splitlines()
    assert subjects == ["docs: slice 101 design", "Code", "Draft 0", "Start"]
    assert squash(sample, "slice", "101") == {"squashed": 0}


def test_a_squash_spares_what_is_pushed_and_refuses_elsewhere(sample):
    revise(sample, 3)
    git(sample, "update-ref", "refs/remotes/origin/main", "HEAD^")
    assert squash(sample, "slice", "101") == {"squashed": 0}
    write(sample, "notes", "")
    with pytest.raises(UserError, match="clean working tree"):
        squash(sample, "slice", "101")
    git(sample, "switch", "-c", "other")
    with pytest.raises(UserError, match='works on "main"'):
        squash(sample, "slice", "101")


CLASHING = """
- branch: {op: enter}
- id: clash
  run: |
    git switch -q main; echo ours > README.md; git commit -qam Ours; git switch -q -
    echo theirs > README.md
    mkdir -p %s/tasks; echo '- [BOX] Build' > %s/tasks/101-tasks.top-words.md
- branch: {op: merge}
""".replace("%s", USER)


@pytest.mark.parametrize("how, box", [("--no-ff", " "), ("--squash", "x")])
def test_a_resume_follows_a_merge_by_hand_whose_branch_is_gone(play, sample, how, box):
    run = play(CLASHING.replace("BOX", box))
    run = run.answer() if run.status == "halted" else run
    assert "conflicts with" in run.json["error"]
    tip = git(sample, "rev-parse", BRANCH)
    git(sample, "branch", "-D", BRANCH)
    assert f"`git branch {BRANCH} {tip[:12]}`" in run.resume().json["error"]
    git(sample, "merge", how, "-X", "theirs", "--no-commit", tip)
    commit(sample, "By hand")
    assert (run.resume().status, run.output["merged"]) == ("completed", False)
    assert run.output["sha"] == git(sample, "rev-parse", "main")


def test_a_branch_may_be_merged_and_deleted_while_its_question_waits(play, sample):
    run = play("""
    - branch: {op: enter}
    - {id: work, run: touch work; git add work; git commit -qm Work}
    - branch: {op: merge}
    """)
    git(sample, "switch", "main")
    git(sample, "merge", "--ff-only", BRANCH)
    git(sample, "branch", "-d", BRANCH)
    assert (run.answer().status, run.output["merged"]) == ("completed", False)
