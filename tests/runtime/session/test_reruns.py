"""A step that may have been cut off is not repeated unasked."""

import pytest

from squadron_gen.runtime.journal.drivers import (
    allow_rerun,
    mark_cut_off,
    unanswered_reruns,
)
from tests.support.model_server import ModelServer

PAY = """
name: main
%s
steps:
  - {id: before, run: echo before >> log}
  - {id: pay, run: echo paid >> log, %s}
"""


def test_a_plain_step_takes_one_write(offline):
    kinds = [r["kind"] for r in offline(PAY % ("", "")).journal().records.values()]
    assert sorted(kinds) == ["end", "run", "step", "step"]


@pytest.mark.parametrize("approved", [True, False])
def test_a_command_that_was_cut_off_waits_for_a_person(offline, approved):
    run = offline(PAY % ("", "")).resume_after_crash()
    assert run.lines() == ["before", "paid"]
    assert '"pay" was cut off' in run.prompts[0]
    assert [gate["id"] for gate in unanswered_reruns(run.journal())] == ["pay"]
    run.answer(approved)
    assert (run.status, run.lines().count("paid")) == ("completed", 1 + approved)
    assert run.problems == [("rejection", "pay")] * (not approved)


def test_a_restart_does_not_get_round_a_no(offline):
    again = """restart: {step: pay, when: '$pay.status != "completed"'}"""
    run = offline(PAY % ("", again)).resume_after_crash().answer(False)
    assert (run.status, run.lines().count("paid")) == ("halted", 1)
    assert (run.answer().problems, run.lines().count("paid")) == ([], 2)


def test_a_yes_allows_one_more_try(offline):
    run = offline(PAY % ("", "")).resume_after_crash().answer().resume_after_crash()
    assert (run.status, run.lines().count("paid")) == ("halted", 2)


@pytest.mark.parametrize(
    ("top", "own", "asks"),
    [
        ("", "retry: 2", False),
        ("", "rerun: always", False),
        ("", "rerun: auto", False),
        ("rerun: always", "", False),
        ("rerun: always", "rerun: ask", True),
        ("", "rerun: ask, retry: 2", True),
    ],
)
def test_what_repeats_by_itself(offline, top, own, asks):
    run = offline(PAY % (top, own)).resume_after_crash()
    assert (bool(run.prompts), run.lines().count("paid")) == (asks, 2 - asks)


@pytest.mark.parametrize(("level", "asks"), [("edit", False), ("full", True)])
def test_an_agent_is_asked_about_if_it_has_a_shell(offline, monkeypatch, level, asks):
    with ModelServer(respond=lambda seen: "Done.") as server:
        for name, value in server.env().items():
            monkeypatch.setenv(name, value)
        text = f"""
        name: main
        permissions: {level}
        steps: [{{id: work, spawn: {{task: Go, agent: anthropic, model: sonnet}}}}]
        """
        run = offline(text).resume_after_crash()
    assert run.status == ("halted" if asks else "completed")


def test_consent_is_for_the_next_pass_alone(offline):
    journal = offline(PAY % ("", "")).journal()
    allow_rerun(journal)
    mark_cut_off(journal, ["next"], 1)
    assert not journal.every("start")
    mark_cut_off(journal, ["next"], 2)
    assert journal.every("start")


def test_items_that_were_still_queued_are_not_asked_about(offline):
    text = """
    name: main
    steps:
      - {id: first, run: "true"}
      - id: all
        loop:
          over: $args.items
          maxConcurrent: 2
          steps: [{id: pay, run: "echo ${item} >> log"}]
    """
    run = offline(text, {"items": list("abcde")})
    for key, record in run.journal().records.items():
        if record["kind"] == "end" or str(record["address"]).startswith("all"):
            run.store.delete(key)
    assert run.planner().plan(run.journal()).frontier == ["all/0/pay", "all/1/pay"]
