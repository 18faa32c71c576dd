"""Gates at any depth, with the journal in memory."""

import itertools
import json
import time

import pytest

from squadron_gen.runtime.approvals.forms import form_description, form_schema
from squadron_gen.runtime.approvals.gate import Answer, Refused, decide
from squadron_gen.runtime.values.gate import Field

CONTAINERS = ["parallel", "loop", "concurrent", "branch", "pipeline", "restart"]
TWICE = ("loop", "concurrent", "restart")


def wrap(kind, steps, name, files):
    after = {"id": f"after-{name}", "run": f"echo after-{name} >> log"}
    if kind == "restart":
        again = {"step": steps[0]["id"], "when": "true", "maxRestarts": 1}
        return [*steps, {"id": name, "transform": "again", "restart": again}, after]
    if kind == "pipeline":
        files[f"{name}.json"] = json.dumps({"name": name, "steps": steps})
    action = {
        "parallel": {"parallel": {"branches": {"one": steps, "two": []}}},
        "loop": {"loop": {"over": 2, "steps": steps}},
        "concurrent": {"loop": {"over": 2, "maxConcurrent": 2, "steps": steps}},
        "branch": {"branch": {"conditions": [{"when": "true", "steps": steps}]}},
        "pipeline": {"pipeline": f"{name}.json"},
    }[kind]
    return [{"id": name, **action}, after]


@pytest.mark.parametrize(
    ("outer", "inner"), list(itertools.product(CONTAINERS, repeat=2))
)
def test_a_gate_holds_in_every_pair_of_containers(offline, outer, inner):
    files = {}
    steps = [
        {"id": "before", "run": "echo before >> log"},
        {"id": "gate", "gate": {"prompt": "Go?", "onReject": "fail"}},
        {"id": "behind", "run": "echo behind >> log"},
    ]
    steps = wrap(outer, wrap(inner, steps, "inner", files), "outer", files)
    run = offline(json.dumps({"name": "main", "steps": steps}), files=files)
    total = 2 ** sum(kind in TWICE for kind in (outer, inner))
    if outer == inner == "restart":
        total = 3  # The inner count is used up in the first outer round.
    assert set(run.lines()) == {"before"}
    for answered in range(total):
        assert run.resume().status == "halted"
        assert run.lines().count("behind") == answered
        assert "after-outer" not in run.lines()
        assert decide(run.journal(), run.outcome.waiting[-1], Answer(True), None)
    assert run.resume().status == "completed"
    assert [
        run.lines().count(word) for word in ("before", "behind", "after-outer")
    ] == [total, total, 1]


def test_an_approval_from_another_turn_is_never_seen(offline):
    run = offline("""
        name: main
        steps:
          - id: each
            loop:
              over: [ask, quiet]
              steps:
                - id: maybe
                  branch:
                    conditions: [{when: $item == ask, steps: [{id: gate, gate: Go?}]}]
                - {id: act, when: $gate.approved, run: "echo ${item} >> log"}
    """)
    assert run.answer().lines() == ["ask"]


def test_an_approval_from_an_earlier_round_goes_with_its_container(offline):
    run = offline("""
        name: main
        steps:
          - {id: round, run: echo x >> rounds; wc -l < rounds}
          - id: maybe
            branch:
              conditions: [{when: $round.json == 1, steps: [{id: gate, gate: Go?}]}]
          - id: act
            when: $gate.approved
            run: echo ${round.json} >> log
            restart: {step: round, when: "true", maxRestarts: 1}
    """)
    assert run.answer().lines() == ["1"]


def test_restart_counts_survive_each_pause(offline):
    run = offline("""
        name: main
        steps:
          - {id: draft, run: echo x >> log}
          - {id: gate, gate: Go?, restart: {step: draft, when: "!$gate.approved", maxRestarts: 2}}
    """)
    for _ in range(3):
        run.answer(False)
    assert (run.status, len(run.lines())) == ("completed", 3)
    assert run.json["steps"]["gate"] == {
        "status": "skipped",
        "output": {"approved": False},
    }


FORM = """
    name: main
    steps:
      - id: gate
        gate:
          prompt: Ship?
          preview: "```\\n# no heading"
          requiredApprovers: [lead, oncall]
          allowSelfApproval: false
          onReject: fail
          input:
            - {name: pick, type: select, options: [Yes, No, on, off, 1.10, true]}
            - {name: version, default: 1.10, validation: '^\\d+\\.\\d+$'}
            - {name: count, type: number, default: 2}
            - {name: decision, type: boolean, required: false}
"""


def test_fields_are_typed_and_filled_from_their_defaults(offline):
    values = {"pick": "1.10", "count": "3.0", "decision": "0"}
    run = offline(FORM, initiator="lead").answer(by="oncall", values=values)
    given = {"pick": "1.10", "version": "1.10", "count": 3, "decision": False}
    assert run.output == {"approved": True, "input": given, "approvedBy": "oncall"}


@pytest.mark.parametrize(
    ("by", "values", "reason"),
    [
        (None, {"pick": "on"}, "a name is needed"),
        ("guest", {"pick": "on"}, '"guest" may not approve'),
        ("lead", {"pick": "on"}, "started this run"),
        ("oncall", {"pick": ""}, '"pick" is required'),
        ("oncall", {"pick": "yes"}, "one of Yes, No, on, off, 1.10, true"),
        ("oncall", {"pick": "on", "version": "1.2\n"}, "must be text that matches"),
        (
            "oncall",
            {"pick": "on", "count": "nan", "decision": "ja"},
            "a number.*true or false",
        ),
    ],
)
def test_a_bad_answer_leaves_the_gate_waiting(offline, by, values, reason):
    run = offline(FORM, initiator="lead")
    with pytest.raises(Refused, match=reason):
        run.answer(by=by, values=values)
    assert run.resume().prompts == ["Ship?"]


def test_a_string_field_takes_only_text():
    with pytest.raises(ValueError, match="must be text"):
        Field("name").read(5)


def test_a_rejection_needs_no_fields_and_stands_through_a_resume(offline):
    run = offline(FORM).answer(False, by="guest")
    assert run.resume().json["error"] == 'Gate "gate" was rejected by guest'


def test_the_form_keeps_words_as_text_and_has_no_default_decision(offline):
    (gate,) = offline(FORM).outcome.waiting
    schema = form_schema(gate)
    assert schema["required"] == ["decision", "gate"]
    assert "default" not in schema["properties"]["decision"]
    assert schema["properties"]["pick"]["enum"] == [
        "Yes",
        "No",
        "on",
        "off",
        "1.10",
        "true",
    ]
    assert schema["properties"]["input decision"]["type"] == "boolean"
    assert "````\n```\n# no heading\n````" in form_description(gate, None)


TIMED = "name: main\nsteps: [{id: gate, gate: {prompt: Go?, timeout: %s}}]"


@pytest.mark.parametrize(("late_by", "status"), [(-1, "completed"), (1, "skipped")])
def test_the_deadline_is_held_against_the_time_of_the_answer(offline, late_by, status):
    run = offline(TIMED % 3600)
    (gate,) = run.outcome.waiting
    assert decide(run.journal(), gate, Answer(True, at=gate.deadline + late_by), None)
    assert run.resume().statuses == {"gate": status}


def test_an_overdue_gate_is_rejected_by_the_next_resume(offline):
    run = offline(TIMED % 0.2)
    time.sleep(0.3)
    assert run.resume().json["steps"]["gate"]["output"] == {
        "approved": False,
        "reason": "timeout",
    }


def test_an_approval_goes_when_its_container_is_skipped(offline):
    run = offline("""
        name: main
        steps:
          - {id: round, run: echo x >> rounds; wc -l < rounds}
          - {id: ask, when: $round.json == 1, parallel: {branches: {a: [{id: gate, gate: Go?}]}}}
          - id: act
            when: $gate.approved
            run: echo ${round.json} >> log
            restart: {step: round, when: "true", maxRestarts: 1}
    """)
    assert run.answer().lines() == ["1"]


def test_a_failing_rejection_ends_a_round_that_other_failures_would_not(offline):
    run = offline("""
        name: main
        steps:
          - loop:
              max: 2
              until: action.success
              steps:
                - {id: gate, gate: {prompt: Go?, onReject: fail}}
                - {id: behind, run: echo behind >> log}
    """)
    assert (run.answer(False).status, run.lines()) == ("failed", [])


def test_a_gate_in_an_attempt_that_has_ended_stays_unanswered(offline):
    run = offline("""
        name: main
        steps:
          - id: both
            retry: {maxAttempts: 2, delayMs: 1}
            parallel:
              maxConcurrent: 1
              branches:
                a: [{id: gate, gate: {prompt: Go?, timeout: 3600}}, {id: after, run: echo after >> log}]
                b: [{id: flaky, run: "test -e once || { touch once; exit 1; }"}]
    """)
    # As when its deadline passes.
    run.journal().put("decision", "both/a/gate", approved=False, by=None)
    assert (run.answer().status, run.lines()) == ("completed", ["after"])
