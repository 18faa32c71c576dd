"""`isolate: worktree`, on each container."""

import json
import re
import signal
import subprocess
import threading

import pytest

from tests.support.builders import NAMES, leftovers, make_ready
from tests.support.model_server import rewrite
from tests.support.project import PATIENCE, eventually
from tests.support.repositories import PLAN, commit, git, read, write
from tests.support.team import scored

BUILD = """
name: main
model: sonnet
steps:
  - each:
      source: cf.slices_ready_to_implement(100)
      as: slice
      steps:
        - branch: {op: enter}
        - implement: {phase: 6}
        - devlog: auto
        - branch: {op: merge}
"""
APART = "      isolate: worktree\n      maxConcurrent: 3\n"
CLASH = """
- id: both
  parallel:
    isolate: worktree
    branches:
      a: [{id: a, run: echo a > README.md}]
      b: [{id: b, run: echo b > README.md}]
      c: [{id: c, run: echo c > c}]
"""


def content(workspace):
    """Every file of `main`, without the devlog's markers, which differ by run."""
    names = git(workspace, "ls-tree", "-r", "--name-only", "main").splitlines()
    return {
        name: re.sub(r"<!-- entry \w+", "", read(workspace, name)) for name in names
    }


def test_three_slices_apart_and_killed_midway_end_as_in_sequence(
    offline, builders, sample, sq, project, tmp_path
):
    make_ready(sample)
    start = git(sample, "rev-parse", "HEAD")
    assert offline(BUILD, {}, cwd=str(sample.folder)).status == "completed"
    expected = content(sample)
    assert read(sample, PLAN).count("[x]") == 4
    git(sample, "reset", "--hard", start)
    git(sample, "branch", "-D", *(f"{n}-slice.{name}" for n, name in NAMES.items()))

    file = tmp_path / "apart.yaml"
    file.write_text(BUILD + APART)
    together, killed = threading.Barrier(3, timeout=PATIENCE), threading.Event()

    def hold(index):
        if not killed.is_set():
            together.wait()
        if index == 102:
            killed.wait(PATIENCE)

    builders.before = hold
    running = project.start("run", file)
    eventually(
        lambda: git(sample, "log", "--branches", "--grep=^merge: slice") or running.code
    )
    running.signal(signal.SIGKILL)
    assert running.wait().code == -signal.SIGKILL
    killed.set()
    assert leftovers(sample) and git(sample, "rev-parse", "main") == start
    assert sq("resume", file, "latest", "--rerun").json["status"] == "completed"
    assert content(sample) == expected
    assert not leftovers(sample) and not git(sample, "status", "--porcelain")


def test_a_dependant_starts_from_what_it_needs(play, sample):
    steps = """
    - each:
        source: [{id: b, dependencies: [a]}, {id: a}, {id: bad}, {id: c, dependencies: [bad]}]
        as: job
        isolate: worktree
        maxConcurrent: 4
        on_item_failure: continue
        steps:
          - id: work
            run: seen=$(echo *.job); echo "$seen" > ${job.id}.job; test ${job.id} != bad
    """
    assert play(steps).status == "completed"
    assert {p.name: p.read_text() for p in sample.folder.glob("*.job")} == {
        "a.job": "*.job\n",
        "b.job": "a.job\n",
    }
    (kept,) = leftovers(sample)
    assert git(sample, "show", f"{kept.strip()}:bad.job") == "a.job"


def test_a_conflict_waits_with_both_sides_intact(play, sample):
    run = play(CLASH)
    (branch,) = re.findall(r"git merge (\S+)`", run.prompts[0])
    assert (read(sample, "README.md"), git(sample, "show", f"{branch}:README.md")) == (
        "a\n",
        "b",
    )
    assert not git(sample, "status", "--porcelain") and not sample.exists("c")
    assert run.answer(False).status == "failed"
    assert run.resume().answer().status == "halted"
    subprocess.run(["git", "merge", branch], cwd=sample.folder, check=False)
    write(sample, "README.md", "both\n")
    commit(sample, "Resolve")
    assert run.answer().status == "completed"
    assert (read(sample, "README.md"), read(sample, "c")) == ("both\n", "c\n")
    assert not leftovers(sample)


def test_a_failed_turn_keeps_its_worktree_for_the_resume(play, sample, tmp_path):
    steps = f"""
    - id: turns
      cwd: {sample.folder}/tally
      loop:
        over: 2
        isolate: worktree
        maxConcurrent: 2
        steps:
          - id: work
            run: echo ${{index}} >> ${{index}}.turn
          - {{id: check, run: test -e {tmp_path}/mended}}
    """
    run = play(steps)
    assert run.status == "failed" and leftovers(sample)
    assert not list(sample.folder.rglob("*.turn"))
    (tmp_path / "mended").touch()
    assert run.resume().status == "completed" and not leftovers(sample)
    assert [read(sample, f"tally/{n}.turn") for n in "01"] == ["0\n", "1\n"]


def test_a_run_that_survives_a_failure_leaves_its_work_on_a_branch(play, sample):
    steps = """
    - id: try
      onError: continue
      parallel: {isolate: worktree, branches: {a: [{id: a, run: echo a > a; false}]}}
    """
    assert play(steps).status == "completed"
    (kept,) = leftovers(sample)
    assert git(sample, "show", f"{kept.strip()}:a") == "a"
    write(sample, "README.md", "mine")
    assert "commit or stash README.md" in play(CLASH).json["error"]


@pytest.mark.parametrize(("best", "chosen"), [(90, 1), (10, None)])
def test_best_score_merges_one_attempt_at_most(play, team, sample, best, chosen):
    def respond(seen):
        if "tool_result" in json.dumps(seen.messages[-1]):
            return "Done."
        if found := re.search(r"Attempt (\w+)", seen.prompt):
            return rewrite("README.md", f"By {found[1]}")
        return scored(best if "By sonnet" in seen.prompt else best - 5)

    team.server.respond = respond
    steps = """
    - fan_out:
        models: [haiku, sonnet, opus]
        isolate: worktree
        fan_in: best_score
        inner:
          - dispatch: {prompt: "Attempt {model}"}
          - review: {template: judge.slice-vs-arch, input: README.md}
    """
    run = play(steps)
    assert (run.output["chosen"], run.output["score"]) == (chosen, best)
    kept = {git(sample, "show", f"{b.strip()}:README.md") for b in leftovers(sample)}
    assert kept == {"By haiku", "By opus"} | (set() if chosen else {"By sonnet"})
    assert read(sample, "README.md").startswith("By ") == bool(chosen)
    assert bool(run.problems) != bool(chosen)


def test_worktrees_nest_in_a_folder_below_the_root_under_any_name(repo, offline):
    write(repo, "a folder/file", "")
    commit(repo, "Start")
    text = """
    name: nested
    steps:
      - id: outer
        parallel:
          isolate: worktree
          branches:
            "--a $(b) ..é":
              - id: turns
                loop: {over: 2, isolate: worktree, steps: [{id: a, run: "ls > ${index}"}]}
    """
    assert offline(text, {}, cwd=str(repo.folder / "a folder")).status == "completed"
    assert read(repo, "a folder/1").split() == ["0", "1", "file"]
    assert not leftovers(repo)


def test_a_round_that_is_redone_leaves_none_of_its_first_worktrees(play, sample):
    steps = """
    - loop:
        max: 1
        until: action.success
        steps:
          - id: both
            parallel:
              isolate: worktree
              branches:
                a: [{id: a, run: echo a >> a; test -e mended}]
    """
    run = play(steps)
    assert run.status == "failed"
    write(sample, "mended", "")
    commit(sample, "Mend")
    assert run.resume().status == "completed" and read(sample, "a") == "a\n"
    (kept,) = leftovers(sample)
    assert git(sample, "diff", "--name-only", f"main...{kept.strip()}") == "a"


def test_a_branch_that_an_edit_removes_leaves_no_worktree(play, sample):
    steps = """
    - id: both
      parallel:
        isolate: worktree
        branches:
          old: [{id: a, run: exit 1}]
    """
    run = play(steps)
    run.edit("old: [{id: a, run: exit 1}]", "new: [{id: a, run: touch a}]")
    assert run.resume(accept_changes=True).status == "completed"
    assert sample.exists("a") and not leftovers(sample)


def test_a_failed_worktree_inside_a_merged_one_is_removed(play, sample):
    steps = """
    - id: outer
      parallel:
        isolate: worktree
        branches:
          a:
            - id: inner
              onError: continue
              loop: {over: 1, isolate: worktree, steps: [{id: b, run: exit 1}]}
    """
    assert play(steps).status == "completed" and not leftovers(sample)


def test_a_rejected_conflict_is_one_failed_branch_without_fail_fast(play, sample):
    run = play(CLASH.replace("    isolate:", "    failFast: false\n    isolate:"))
    assert (run.answer(False).status, list(run.output)) == ("completed", ["a", "c"])
    assert (read(sample, "README.md"), read(sample, "c")) == ("a\n", "c\n")
    (kept,) = leftovers(sample)
    assert git(sample, "show", f"{kept.strip()}:README.md") == "b"
