import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle.git import locked
from squadron_gen.lifecycle.git.commits import (
    commit_all,
    commit_round,
)
from tests.support.repositories import (
    commit,
    commit_phase,
    git,
    journaled,
    program,
    read,
    write,
)


def test_messages_and_repeats(repo):
    write(repo, "a", "1")
    assert commit_round(repo, "loop-0", 1).warnings == ()
    write(repo, "a", "2")
    done = journaled(commit_phase(repo, 4, "101", iteration=2))
    assert done.sha == git(repo, "rev-parse", "HEAD")
    assert not commit_phase(repo, 4, "101", iteration=2).committed
    assert "iteration 3" in commit_round(repo, "loop-0", 3).warnings[0]
    write(repo, "a", "3")
    commit_all(repo, "--amend $(id) 'é'")
    assert git(repo, "log", "--format=%s").splitlines() == [
        "--amend $(id) 'é'",
        "chore: phase-4 slice 101 (iteration 2)",
        "chore: loop-loop-0 (iteration 1)",
    ]


def test_outside_a_repository(plain):
    with pytest.raises(UserError, match="git init"):
        commit_all(plain, "Work")


def test_a_hook_that_refuses_is_quoted_and_the_work_is_kept(repo):
    program(repo, ".git/hooks/pre-commit", "echo lint failed >&2; exit 1")
    write(repo, "a", "work")
    with pytest.raises(UserError, match="lint failed"):
        commit_phase(repo, 6, "1")
    assert read(repo, "a") == "work"


def test_conflict_markers_are_never_committed(sample):
    git(sample, "branch", "other")
    for branch in ("other", "main"):
        git(sample, "switch", branch)
        write(sample, "README.md", branch)
        commit(sample, branch)
    with pytest.raises(subprocess.CalledProcessError):
        git(sample, "merge", "other")
    with pytest.raises(UserError, match="unresolved conflicts"):
        commit_phase(sample, 6, "101")


def test_concurrent_commits_do_not_interleave(repo):
    hook = "mkdir .git/busy || exit 1; sleep 0.05; rmdir .git/busy"
    program(repo, ".git/hooks/pre-commit", hook)

    def work(number):
        write(repo, f"{number}.txt", "x")
        commit_round(repo, "loop", number)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert len(git(repo, "ls-files").split()) == 6
    assert git(repo, "status", "--porcelain") == ""


def test_the_lock_holds_against_another_process(repo):
    code = "import fcntl; fcntl.flock(open('.git/squadron.lock', 'a'), 2 | 4)"

    def free():
        argv = [sys.executable, "-S", "-c", code]
        return subprocess.call(argv, cwd=repo.folder) == 0

    with locked(repo):
        assert not free()
    assert free()
