"""An `implement` step has to change something."""

from tests.support.bounded import play as script
from tests.support.bounded import shell
from tests.support.model_server import Fail, call
from tests.support.repositories import git, subjects, write
from tests.support.team import PASS

DESIGN = "- design: {phase: 4}\n"
WORK = call("write", path="tally/new.py", content="A = 1\n")


def implement(fields=""):
    return f"- implement: {{phase: 6, {fields}}}"


def designed(play):
    assert play(DESIGN).status == "completed"


def test_an_agent_that_changes_nothing_fails_and_nothing_is_committed(
    sample, play, team
):
    designed(play)
    write(sample, "notes.txt", "The user's own\n")
    team.edits, before = False, subjects(sample)
    run = play(implement())
    assert "the agent changed no file" in run.json["error"]
    assert subjects(sample) == before
    assert run.resume().status == "failed"


def test_writes_bounds_a_phase_and_not_our_review(sample, play, team):
    designed(play)
    script(team.server, shell("touch stray.py"), "Done.", WORK, "Done.", PASS)
    run = play(implement("writes: tally/, review: code"))
    assert "stray.py is outside" in run.json["error"]
    assert run.resume().status == "completed"
    assert git(sample, "ls-files", "tally/new.py", "stray.py").split() == [
        "tally/new.py"
    ]


def test_existing_keep_takes_the_work_as_it_is(play, team):
    designed(play)
    team.edits = False
    assert play(implement("existing: keep")).status == "completed"


def test_an_agent_may_commit_its_work_itself(sample, play, team):
    designed(play)
    script(team.server, shell("echo a > new.py; git add new.py; git commit -m Own"))
    assert play(implement()).status == "completed"
    assert git(sample, "log", "-1", "--format=%s", "new.py").strip() == "Own"


def test_the_work_of_an_attempt_that_failed_counts(sample, play, team):
    designed(play)
    script(team.server, WORK, Fail(400, "the model broke"))
    run = play(implement())
    assert run.status == "failed"
    assert run.resume().status == "completed"
    assert git(sample, "ls-files", "tally/new.py")
