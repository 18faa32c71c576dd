"""A lock that a killed program left behind."""

from tests.support.repositories import git, write


def test_a_lock_that_git_left(sample, team, offline):
    lock = write(sample, ".git/index.lock", "")
    text = "params: {slice: '102'}\nmodel: sonnet\nsteps: [{design: {phase: 4}}]"
    run = offline(text, cwd=str(sample.folder))
    assert run.status == "failed"
    assert str(lock) in run.json["error"]
    assert "remove the file" in run.json["error"]
    lock.unlink()
    assert run.resume().status == "completed"
    assert len(team.asked("work")) == 1
    assert git(sample, "status", "--porcelain") == ""
