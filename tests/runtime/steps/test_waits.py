"""`wait`, on a clock that moves only when the run sleeps."""

import time

import pytest

from squadron_gen.common.durations import describe_duration, parse_duration
from squadron_gen.common.errors import UserError
from tests.support.offline import BriefWaits

THIRD_TRY = "echo try >> log; test $(wc -l < log) -ge 3 && echo '{\"ok\": true}'"


class Clock:
    def __init__(self):
        self.passed = 0

    def sleep(self, seconds):
        self.passed += seconds


@pytest.fixture
def clock(monkeypatch):
    clock, real = Clock(), time.time
    monkeypatch.setattr(time, "time", lambda: real() + clock.passed)
    monkeypatch.setattr(BriefWaits, "wait", clock.sleep)
    return clock


@pytest.fixture
def suspending(monkeypatch):
    monkeypatch.setattr(BriefWaits, "suspends_for", lambda _, seconds: seconds > 300)


def waiting(config, more=""):
    return f"name: main\nsteps:\n  - id: w\n    wait: {config}\n{more}"


def polling(command, every, timeout="2h"):
    return waiting(
        f"\n      until: |\n        {command}\n      every: {every}\n      timeout: {timeout}"
    )


@pytest.mark.parametrize(
    ("text", "seconds", "spelled"),
    [("90s", 90, "1m30s"), ("1.5h", 5400, "1h30m"), ("3d", 259200, "3d"), (7, 7, "7s")],
)
def test_durations(text, seconds, spelled):
    assert parse_duration(text) == parse_duration(spelled) == seconds
    assert describe_duration(seconds) == spelled


@pytest.mark.parametrize("text", ["", "0s", "-1", "5 minutes", "1w", "m", "99999999d"])
def test_what_is_no_duration(text):
    with pytest.raises(UserError, match="not a length of time"):
        parse_duration(text)


def test_a_wait_takes_its_time_once(offline, clock):
    run = offline(waiting("30m")).resume()
    assert run.output == {"seconds": 1800} and round(clock.passed / 60) == 30


def test_a_resume_waits_only_for_what_is_left(offline, clock, suspending):
    run = offline(waiting("30m"))
    due = run.outcome.wakes_at
    assert (run.status, run.statuses) == ("halted", {"w": "waiting_approval"})
    clock.sleep(600)
    assert run.resume().outcome.wakes_at == due
    clock.sleep(1200)
    assert (run.resume().status, clock.passed) == ("completed", 1800)


def test_a_poll_has_the_output_of_its_success_and_one_record(offline, clock):
    run = offline(polling(THIRD_TRY, "1m"))
    assert (run.output, len(run.lines())) == ({"ok": True}, 3)
    assert round(clock.passed / 60) == 2
    assert len(run.journal().every("step", "spend", "start")) == 1


def test_a_long_interval_suspends_between_tries(offline, clock, suspending):
    run = offline(polling(THIRD_TRY, "10m"))
    assert (run.status, len(run.resume().lines())) == ("halted", 2)
    assert (run.resume().status, clock.passed) == ("completed", 0)


def test_the_deadline_outlasts_a_suspension_and_a_retry_has_a_new_one(
    offline, clock, suspending
):
    run = offline(polling("echo pending >&2; exit 8", "10m", "15m"))
    clock.sleep(600)
    assert run.resume().outcome.wakes_at < time.time() + 301
    clock.sleep(300)
    assert run.resume().json["error"] == (
        "Still waiting after 15m (timeout). Command failed (exit 8): pending"
    )
    assert run.resume().status == "halted"


def test_a_command_that_hangs_is_ended(offline):
    assert "(timeout)" in offline(polling("sleep 600", "1m", "0.3s")).json["error"]


def test_a_command_that_cannot_start_fails_at_once(offline, clock):
    run = offline(waiting("{until: ls}", "    cwd: gone"))
    assert "there is no folder" in run.json["error"] and not clock.passed


def test_a_length_from_a_step_is_checked(offline):
    run = offline(
        "name: main\nsteps: [{id: a, run: echo soon}, {id: w, wait: $a.stdout}]"
    )
    assert '"soon" is not a length of time' in run.json["error"]


def test_a_timeout_around_it_holds_and_keeps_it_from_suspending(
    offline, clock, suspending
):
    run = offline("""
        name: main
        steps:
          - {id: all, timeout: 1m, loop: {over: 1, steps: [{id: w, wait: 1h}]}}
    """)
    assert "timed out" in run.json["error"] and clock.passed < 62


def test_suspended_turns_keep_their_places(offline, clock, suspending):
    run = offline("""
        name: main
        steps:
          - id: all
            loop:
              over: 5
              maxConcurrent: 2
              steps: [{id: start, run: "echo ${index} >> log"}, {id: w, wait: 1h}]
    """)
    assert sorted(run.lines()) == ["0", "1"]
    for _ in range(5):
        before = len(run.lines())
        clock.sleep(3600)
        assert len(run.resume().lines()) - before <= 2
    assert (run.status, sorted(run.lines())) == ("completed", [*"01234"])


def test_a_secret_in_a_poll_is_masked(offline, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret-value")
    run = offline("secrets: [TOKEN]\n" + polling("echo is ${env.TOKEN}", "1s"))
    assert run.output.startswith("is ") and "s3cret" not in str(run.journal().records)


@pytest.mark.parametrize(("given", "seconds"), [("2m", 120), ("0", 0)])
def test_a_length_from_the_environment(offline, clock, monkeypatch, given, seconds):
    monkeypatch.setenv("PAUSE", given)
    assert offline(waiting("$env.PAUSE")).output == {"seconds": seconds}
    assert round(clock.passed / 60) == seconds / 60
