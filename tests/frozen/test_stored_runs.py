"""Real runs of an installed d77d2f3 finish, and repeat no step, whatever default changed.

Only paths and the host's name were changed in them, to be those of no machine.
"""

import time

import pytest

from tests.frozen.stored_runs import StoredRun
from tests.support.sample_project import home, team  # noqa: F401
from tests.support.model_server import ModelServer


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.setenv("STEPS", str(tmp_path / "steps"))
    return lambda name, **options: StoredRun(name, tmp_path / "project", **options)


def ran(run):
    """The commands that have run since the run was opened."""
    return run.lines("../steps")


@pytest.mark.parametrize(
    "name", ["shells", "missing", "reply", "arguments", "refused", "unguarded"]
)
def test_a_yes_at_its_gate_finishes_it(stored, name):
    run = stored(name).answer()
    assert (run.status, ran(run), run.repeated) == ("completed", ["after"], [])


@pytest.mark.parametrize("name", ["template", "words", "attempts"])
def test_what_it_did_stands_though_its_file_now_means_something_else(stored, name):
    run = stored(name).resume()
    assert (run.prompts, ran(run)) == (["Go on?"], [])
    run.answer()
    assert (run.status, ran(run), run.repeated) == ("completed", ["after"], [])


def test_a_confirmed_call_is_made_once_and_the_agent_goes_on(stored, monkeypatch):
    with ModelServer("Sent") as server:
        for name, value in server.env().items():
            monkeypatch.setenv(name, value)
        run = stored("tool")
        run.answer()
    assert (run.status, ran(run)) == ("completed", ["send-fix", "after"])
    assert len(server.requests) == 1 and not run.repeated


def test_a_wait_lasts_only_for_what_is_left(stored):
    began = time.monotonic()
    run = stored("waiting", seconds_ago=30 * 60 - 1).resume()
    assert (run.status, ran(run), run.repeated) == ("completed", ["after"], [])
    assert time.monotonic() - began > 0.5


def test_a_failed_run_goes_on_from_its_failure(stored, tmp_path):
    (tmp_path / "steps.fixed").touch()
    run = stored("failed").resume()
    assert (run.status, ran(run), run.repeated) == ("completed", ["after"], [])


def test_a_rejected_run_opens_as_it_ended(stored):
    run = stored("rejected").resume()
    assert (run.status, ran(run), run.repeated) == ("completed", [], [])
    assert (run.statuses["guarded"], run.statuses["unguarded"]) == (
        "skipped",
        "completed",
    )
    assert [each["step"] for each in run.json["rejected"]] == ["approve"]


def test_a_run_that_went_on_after_a_no_finishes_from_its_later_gate(stored):
    run = stored("went-on").answer()
    assert (run.status, ran(run), run.repeated) == ("completed", ["after"], [])
    assert [each["step"] for each in run.json["rejected"]] == ["extra"]


def test_a_built_in_keeps_the_review_that_it_has(stored, team):  # noqa: F811
    run = stored("implement").answer()
    assert (run.status, team.seen, run.repeated) == ("completed", [], [])
