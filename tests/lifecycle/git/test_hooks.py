"""Commits and merges under a repository's own hooks."""

import os
import shlex

import pytest

from squadron_gen.lifecycle.documents.slices import find_slice
from squadron_gen.lifecycle.git.slice_branches import was_merged
from tests.support.builders import tasks_file
from tests.support.repositories import (
    commit,
    git,
    program,
    read,
    subjects,
    tracked,
    write,
)

COMMITLINT = os.environ.get("SQUADRON_TEST_COMMITLINT")
FORMATTER = "grep -q TIDY %s && exit 0; echo TIDY >> %s; exit 1"
REFUSING = "test -e .git/mended && exit 0; echo 'lint: line too long'; exit 1"
CONVENTIONAL = (
    """head -1 "$1" | grep -Eq '^(Merge branch|(chore|docs): [a-z].{0,92}$)'"""
)
ROUNDS = """
- loop:
    max: 3
    until: action.success
    commit_each_iteration: true
    steps:
      - {id: work, run: echo more >> work}
"""
PHASE = "- loop: {max: 1, steps: [{implement: {phase: 6}}]}"
DEVLOG = "- loop: {max: 1, steps: [{devlog: {slice: '101'}}]}"
SLICE = """
- branch: {op: enter}
- implement: {phase: 6}
ROUNDS
- devlog: auto
- {id: last, run: touch last}
- branch: {op: merge}
"""
APART = f"""
- id: Both
  parallel:
    isolate: worktree
    branches:
      A: [{{id: a, run: touch a}}]
      {"B" * 120}: [{{id: b, run: touch b}}]
"""


@pytest.mark.parametrize(
    ("steps", "file"),
    [(ROUNDS, "work"), (PHASE, "tally/stop_words.py"), (DEVLOG, "DEVLOG.md")],
)
def test_what_a_hook_reformats_is_staged_again(play, sample, steps, file):
    program(sample, ".git/hooks/pre-commit", FORMATTER % (file, file))
    assert play(steps).status == "completed"
    assert git(sample, "show", f"HEAD:{file}").endswith("TIDY")
    assert not git(sample, "status", "--porcelain")


@pytest.mark.parametrize(("edit", "calls"), [("echo x >> work", 2), (":", 1)])
def test_a_hook_is_tried_again_only_once_and_only_if_it_edits(
    play, sample, edit, calls
):
    program(sample, ".git/hooks/pre-commit", f"echo >> .git/calls; {edit}; exit 1")
    assert play(ROUNDS).status == "failed"
    assert len(read(sample, ".git/calls")) == calls


def test_a_hook_that_undoes_the_change_leaves_nothing_to_commit(play, sample):
    program(sample, ".git/hooks/pre-commit", "rm work; exit 1")
    assert play(ROUNDS).status == "completed" and subjects(sample) == ["Start"]


@pytest.mark.parametrize("steps", [ROUNDS, PHASE, DEVLOG])
def test_a_refused_commit_fails_the_run_and_a_resume_makes_it(play, sample, steps):
    program(sample, ".git/hooks/pre-commit", REFUSING)
    run = play(steps)
    assert run.status == "failed" and "lint: line too long" in run.json["error"]
    write(sample, ".git/mended", "")
    assert run.resume().status == "completed"
    assert len(subjects(sample)) == 2 and not git(sample, "status", "--porcelain")


def test_a_round_does_not_go_on_from_a_refused_merge(play, sample):
    write(sample, tasks_file(101), "- [x] Build it\n")
    commit(sample, "Plan")
    program(sample, ".git/hooks/pre-commit", REFUSING)
    steps = "[{branch: {op: enter}}, {id: a, run: touch a}, {branch: {op: merge}}]"
    run = play(f"- loop: {{max: 1, steps: {steps}}}")
    assert run.status == "failed" and "lint: line too long" in run.json["error"]


def test_a_round_does_not_commit_where_it_could_not_enter_a_branch(play, sample):
    git(sample, "switch", "-c", "other")
    steps = "[{id: a, run: touch a}, {branch: {op: enter}}]"
    run = play(f"- loop: {{max: 1, commit_each_iteration: true, steps: {steps}}}")
    assert run.status == "failed" and subjects(sample) == ["Start"]


def test_a_written_policy_still_tolerates_it(play, sample):
    program(sample, ".git/hooks/pre-commit", REFUSING)
    steps = "- loop: {max: 1, steps: [{implement: {phase: 6}, onError: continue}]}"
    assert play(steps).status == "completed"


def commitlint(workspace):
    config = os.path.join(COMMITLINT, "commitlint.config.cjs")
    argv = [
        os.path.join(COMMITLINT, "node_modules/.bin/commitlint"),
        "--config",
        config,
    ]
    return f'{shlex.join(argv)} --edit "$1"'


@pytest.mark.parametrize(
    "hook",
    [
        pytest.param(lambda _: CONVENTIONAL, id="grep"),
        pytest.param(
            commitlint,
            marks=pytest.mark.skipif(not COMMITLINT, reason="scripts/test-commitlint"),
        ),
    ],
)
def test_every_commit_meets_conventional_rules(play, sample, hook):
    write(sample, tasks_file(101), "- [x] Build it\n")
    commit(sample, "Plan")
    git(sample, "switch", "-c", "101-slice.top-words")
    git(sample, "commit", "--allow-empty", "-m", "Begin")
    git(sample, "switch", "main")
    git(sample, "commit", "--allow-empty", "-m", "Move on")
    program(sample, ".git/hooks/commit-msg", hook(sample))
    run = play(f"{APART}{SLICE.replace('ROUNDS', ROUNDS)}")
    assert run.status == "completed", run.json.get("error")
    assert (
        subjects(sample, "--first-parent")[-1] == "Merge branch '101-slice.top-words'"
    )
    assert "Merge branch 'main'" in subjects(sample)
    assert was_merged(sample, find_slice(sample, "101"))
    assert {"a", "b", "work", "DEVLOG.md", "last"} <= tracked(sample)


def test_a_hook_that_refuses_any_merge_is_quoted(play, sample):
    refusal = "git rev-parse -q --verify MERGE_HEAD || exit 0; echo no ticket; exit 1"
    program(sample, ".git/hooks/commit-msg", refusal)
    run = play(APART)
    assert run.status == "failed" and "no ticket" in run.json["error"]
    assert not git(sample, "status", "--porcelain")


def test_a_round_that_is_taken_again_commits_under_the_next_number(play, sample):
    run = play(ROUNDS.replace("work}", "work; false}"))
    assert run.resume().resume().status == "failed"
    assert subjects(sample)[1:] == [
        f"chore: loop-loop-0 (iteration {number})" for number in range(1, 6)
    ]
