"""A fork starts from the files as they were before its first step."""

import re
from pathlib import Path

import pytest

from squadron_gen.common.errors import UserError
from tests.support.repositories import commit, git, read, write


@pytest.fixture
def start(repo, offline):
    write(repo, "f", "start\n")
    commit(repo, "Start")
    return lambda steps: offline(f"name: main\nsteps:{steps}", cwd=str(repo.folder))


def test_after_edits_it_works_in_a_worktree_of_the_earlier_files(repo, start):
    write(repo, "mine", "")
    run = start("""
      - {id: early, run: echo early >> f, check: true}
      - {id: late, run: echo late >> f; touch new}
      - {id: save, commit: Work}
      - {id: look, run: cat f}
    """)
    first = git(repo, "rev-parse", "HEAD")
    for _ in range(2):
        assert run.fork("late").output == "start\nearly\nlate"
        folder = Path(re.search(r"works in (\S+),", run.fork_warnings[0])[1])
        inside = repo.at(folder)
        assert git(inside, "log", "--format=%s").split() == ["Work", "Start"]
        assert git(inside, "show", "HEAD:f") == "start\nearly\nlate"
        assert git(inside, "status", "--porcelain") == "?? mine"
    assert git(repo, "rev-parse", "HEAD") == first
    assert read(repo, "f") == "start\nearly\nlate\n"


def test_with_no_later_edit_it_stays_and_commits_the_reused_work(repo, start):
    run = start("""
      - {id: early, run: echo early >> f}
      - {id: test, run: test -e mine}
      - {id: save, commit: Work}
    """)
    write(repo, "mine", "")
    assert run.fork("test").output["committed"] and not run.fork_warnings
    assert git(repo, "show", "HEAD:f") == "start\nearly"
    assert git(repo, "status", "--porcelain") == "?? mine"


def test_it_is_refused_where_no_snapshot_tells_two_commands_apart(start):
    # File times may be a tick behind. In a real run, a request comes between two steps.
    run = start("""
      - {id: early, run: echo early >> f}
      - {id: late, run: sleep 0.05; echo late >> f; cat f}
    """)
    with pytest.raises(UserError, match='no snapshot of f .* Fork from "early"'):
        run.fork("late")
    assert run.fork("early").output == "start\nearly\nlate"


def test_it_shares_no_worktree_with_the_first_run(start):
    run = start("""
      - id: all
        loop: {over: 1, isolate: worktree, steps: [{id: a, run: echo a >> f}]}
      - {id: look, run: cat f}
    """)
    with pytest.raises(UserError, match='worktrees open.* Fork from "all"'):
        run.fork("a")
    assert run.fork("all").output == "start\na"


def test_a_refusal_names_a_step_that_is_not_refused_too(start):
    run = start("""
      - {id: early, run: echo early >> g}
      - id: all
        loop: {over: 1, isolate: worktree, steps: [{id: a, run: echo a >> f}]}
      - {id: late, run: sleep 0.05; echo late >> g; cat g}
    """)
    for step in "all", "a":
        with pytest.raises(UserError, match='Fork from "early"'):
            run.fork(step)
    assert run.fork("early").output == "early\nlate"


@pytest.mark.parametrize("first", ["true", "echo made > made"])
@pytest.mark.parametrize("step", ["two"])
@pytest.mark.parametrize("is_edited", [False, True])
def test_commands_that_wrote_nothing_stop_no_fork(repo, start, first, step, is_edited):
    run = start(f"""
      - {{id: zero, run: "{first}"}}
      - {{id: one, run: echo one}}
      - {{id: two, run: echo two}}
      - {{id: three, run: cat f}}
    """)
    if is_edited:
        write(repo, "f", "mended\n")
    assert run.fork(step).output == ("mended" if is_edited else "start")
    assert not run.fork_warnings
