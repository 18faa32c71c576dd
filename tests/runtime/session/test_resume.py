"""What a resume keeps, redoes and refuses, with the journal in memory."""

import pickle

import pytest

from squadron_gen.agents import Usage
from squadron_gen.common.errors import UserError
from squadron_gen.runtime import Budget, Step, deferred
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.stores import MemoryStore
from squadron_gen.runtime.session.mode import Changed
from squadron_gen.runtime.task.context import RunChannel, TaskContext
from squadron_gen.runtime.values.environment import StepEnvironment

PAUSING = """
name: main
steps:
  - {id: first, run: echo first >> log; echo 1}
  - id: group
    parallel:
      branches:
        left: [{id: inner, run: "echo inner${first.json} >> log"}]
        right: [{id: other, run: echo other >> log}]
  - {id: gate, gate: Go?}
  - {id: last, when: $gate.approved, run: echo lsat >> log}
"""


def test_edits_to_unfinished_steps_and_to_labels_are_taken(offline):
    run = offline(PAUSING)
    run.edit("lsat", "last")
    run.edit("{id: first,", "{id: first, description: New words, retry: 2, timeout: 9,")
    assert run.answer().prompts == ["Go?"]
    assert sorted(run.answer().lines()) == ["first", "inner1", "last", "other"]


@pytest.mark.parametrize(
    ("old", "new", "named", "again"),
    [
        ("echo 1}", "echo 2}", '"first" has changed', ["first", "inner2"]),
        ("echo other", "echo another", '"group/right/other" has changed', ["another"]),
        (
            "right: [",
            "right: [{id: new, run: echo new >> log}, ",
            'new step "group/right/new"',
            ["new"],
        ),
        (
            "  - id: group",
            "  - {id: new, run: echo new >> log}\n  - id: group",
            '"group" is in',
            ["new"],
        ),
        (
            "right: [{id: other, run: echo other >> log}]",
            "right: []",
            '"group/right/other" is in',
            [],
        ),
        ("gate: Go?", "gate: Really go?", '"gate" has changed', []),
        (
            "gate: Go?",
            "gate: {prompt: Go?, requiredApprovers: [lead]}",
            '"gate" has changed',
            [],
        ),
    ],
)
def test_an_edit_to_finished_work_is_refused_by_name(offline, old, new, named, again):
    run = offline(PAUSING)
    run.edit(old, new)
    with pytest.raises(Changed, match=named):
        run.resume()
    assert len(run.lines()) == 3
    assert run.resume(accept_changes=True).status == "halted"
    assert run.answer(by="lead").lines()[3:] == [*again, "lsat"]


@pytest.mark.parametrize(
    "new", ["transform: none", "gate: true", "when: 'false', gate: Go?"]
)
def test_a_waiting_gate_cannot_be_edited_away_unnoticed(offline, new):
    run = offline(PAUSING.replace("$gate.approved", "$gate.status == completed"))
    run.edit("gate: Go?", new)
    with pytest.raises(Changed, match='"gate"'):
        run.resume()
    assert run.resume(accept_changes=True).status == "completed"


def test_a_changed_question_does_not_keep_its_answer(offline):
    run = offline(PAUSING.replace("echo lsat >> log", "exit 1")).answer()
    run.edit("Go?", "Delete everything?")
    assert run.resume(accept_changes=True).prompts == ["Delete everything?"]


def test_only_the_failure_that_ended_the_run_is_redone(offline):
    run = offline("""
        name: main
        steps:
          - {id: tolerated, run: echo tolerated >> log; exit 1, onError: continue}
          - id: each
            retry: {max: 2, delayMs: 1}
            loop:
              over: [a, b]
              steps:
                - {id: work, run: "echo ${item} >> log; test ${item} = a -o -f mended"}
    """)
    assert (run.status, run.lines()) == ("failed", ["tolerated", *"abab"])
    (run.folder / "mended").touch()
    assert run.resume().lines() == ["tolerated", *"ababb"]
    assert (run.status, run.statuses["tolerated"]) == ("completed", "failed")


def test_a_finished_container_replays_as_it_happened(offline):
    run = offline("""
        name: main
        onError: continue
        steps:
          - id: race
            parallel:
              branches:
                slow:
                  - {id: early, transform: early}
                  - {id: a, run: "touch began; until test -f failed; do sleep 0.05; done; sleep 0.5"}
                  - {id: cut, transform: cut}
                  - {id: never, run: touch never}
                bad: [{id: b, run: "until test -f began; do sleep 0.05; done; touch failed; exit 1"}]
          - {id: gate, gate: {prompt: "${early.json}/${cut.json}/${race.duration}", onReject: fail}}
    """)
    before = {name: step for name, step in run.json["steps"].items() if name != "gate"}
    assert run.prompts[0].startswith("early//")
    run.answer()
    assert {
        name: run.json["steps"][name] for name in run.statuses if name != "gate"
    } == before
    assert not (run.folder / "never").exists()


def test_env_outside_a_task_is_journaled_and_inside_one_is_not(offline, monkeypatch):
    monkeypatch.setenv("MODE", "first")
    monkeypatch.setenv("KEY", "hunter2")
    run = offline("""
        name: main
        env: {COPY: "${env.KEY}"}
        steps:
          - {id: a, run: 'test ${env.KEY} = "$COPY"'}
          - {id: gate, when: $env.MODE == first, gate: Go?}
          - {id: b, when: $gate.approved && $env.MODE == first, run: "echo ${env.MODE}"}
    """)
    monkeypatch.setenv("MODE", "second")
    monkeypatch.setenv("KEY", "rotated")
    assert 'was "first", and is now "second"' in run.answer().outcome.waiting[0].differs
    assert run.answer().output == "second"
    assert "hunter2" not in str(run.store.read(""))


def test_a_missing_field_is_named_once(offline):
    run = offline("""
        name: main
        steps:
          - {id: a, run: "echo '{\\"list\\": [1, 2]}'"}
          - {id: gate, gate: "${a.json.list} ${a.json.lost}"}
    """)
    assert run.prompts == ["[1,2] "]
    assert run.warnings == ['the output of "a" has no field "lost"']
    assert run.answer().warnings == []


def test_a_large_record_is_split_below_the_request_limit():
    store, text = MemoryStore(), '"\\é\0' * 600_000
    Journal(store).put("step", "big", text=text)
    assert max(len(stored.value) for stored in store.read("").values()) * 2 < 5 * 2**20
    assert Journal(store).refresh().get("step", "big")["text"] == text
    assert Journal(store).fetch("step", "big")["text"] == text


def test_a_journal_from_a_later_format_is_refused():
    (store := MemoryStore()).create("sq-run-1", '{"format": 99}')
    with pytest.raises(UserError, match="newer release"):
        Journal(store).refresh()


def test_a_step_can_travel_to_another_process(tmp_path):
    link = RunChannel()
    link.ledger.settle("earlier", Usage(3, 1))
    place = StepEnvironment(
        str(tmp_path), layers=({"A": "x"}, {"B": deferred("${env.A}y")})
    )
    place = place.capped("", Budget(tokens=10))
    bench = pickle.loads(pickle.dumps(TaskContext("a", place, link)))
    assert Step(bench).shell("echo $B").output == "xy"
    assert bench.link.ledger.allowance(bench.step_env.caps).tokens == 6


def test_accepting_one_edit_does_not_accept_the_next(offline):
    run = offline(PAUSING)
    run.edit("echo first", "echo begin")
    run.resume(accept_changes=True)
    run.edit("echo other", "echo another")
    with pytest.raises(Changed, match='"group/right/other" has changed'):
        run.resume()


@pytest.mark.parametrize("key", ["env: {T: a}", "cwd: ."])
def test_a_containers_surroundings_are_part_of_its_steps(offline, key):
    run = offline(PAUSING)
    run.edit("- id: group", f"- id: group\n    {key}")
    with pytest.raises(Changed, match='"group/left/inner" has changed'):
        run.resume()
