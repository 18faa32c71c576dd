"""An edit that only git's index has survives a run's commits."""

import pytest

from tests.support.repositories import commit, git, write

LINES = "one\ntwo\nthree\n"


@pytest.fixture
def staged(sample):
    write(sample, "f", LINES)
    commit(sample, "Lines")
    write(sample, "f", "staged\n" + LINES)
    git(sample, "add", "f")
    write(sample, "f", LINES)
    return sample


def test_it_stays_staged_when_the_run_commits_that_file(play, staged):
    play("""
        - {id: a, run: echo a >> f}
        - {id: first, commit: Work}
        - {id: b, run: echo b >> f}
        - {id: second, commit: Work}
    """)
    assert git(staged, "show", "HEAD:f") == LINES + "a\nb"
    assert git(staged, "show", ":f") == "staged\n" + LINES + "a\nb"


def test_entering_a_slices_branch_waits_for_it(play, staged):
    git(staged, "switch", "-c", "101-slice.top-words")
    write(staged, "half", "done")
    run = play("- branch: {op: enter}")
    assert "lose the staged version of f;" in run.json["error"]
    git(staged, "commit", "-m", "Mine")
    assert run.resume().status == "completed"
    assert git(staged, "show", "HEAD:half") == "done"
    assert any("half from before this run" in text for text in run.notices)
