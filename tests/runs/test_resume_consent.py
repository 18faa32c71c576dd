"""A resume repeats nothing unasked, and approves nothing unseen."""

import signal

import pytest

from tests.support.project import eventually

PAY = """
name: pays
steps:
  - id: pay
    run: echo paid >> log; test -e again || sleep 60
"""


@pytest.mark.parametrize("asked_first", [True, False])
def test_a_killed_command_runs_again_only_on_a_yes(project, asked_first):
    project.write(PAY)
    started = project.start("run", "main.yaml")
    eventually(project.lines)
    started.signal(signal.SIGKILL)
    started.wait()
    (project / "again").touch()
    if asked_first:
        waiting = project.sq("resume", "main.yaml", code=2).json["requiresApproval"]
        assert "cut off" in waiting["prompt"]
        assert project.lines() == ["paid"]
    project.sq("resume", "main.yaml", "--rerun")
    assert project.lines() == ["paid", "paid"]


def test_only_an_approver_can_say_that_yes_in_advance(project):
    project.write(PAY + "  - {id: ok, gate: {prompt: Go?, approvers: [lead]}}\n")
    started = project.start("run", "main.yaml")
    eventually(project.lines)
    started.signal(signal.SIGKILL)
    started.wait()
    (project / "again").touch()
    tried = project.sq("resume", "main.yaml", "--rerun", "--as", "passer-by", code=2)
    assert "--rerun is not used" in tried.stderr and project.lines() == ["paid"]
    project.sq("resume", "main.yaml", "--rerun", "--as", "lead", code=2)
    assert project.lines() == ["paid", "paid"]


def test_a_yes_is_not_used_for_a_question_that_was_never_shown(project):
    project.write("""
    name: unseen
    steps:
      - id: both
        parallel:
          branches:
            a: [{id: ok, gate: "Drop the table?"}, {id: drop, run: echo dropped >> log}]
            b: [{id: check, run: "sleep 2; test -e fixed"}]
    """)
    run = project.sq("run", "main.yaml", code=1).json["runId"]
    (project / "fixed").touch()
    shown = project.sq("resume", run, "--approve", "yes", code=2)
    assert "the yes is not used" in shown.stderr
    assert (list(shown.tokens), project.lines()) == (["Drop the table?"], [])
    project.sq("resume", run, "--approve", "yes")
    assert project.lines() == ["dropped"]
