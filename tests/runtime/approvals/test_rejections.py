"""A no stops what follows."""

import json
import time

import pytest


def say(name, **keys):
    return {"id": name, "run": f"echo {name} >> log", **keys}


def gate(name="ok", **options):
    return {"id": name, "gate": {"prompt": name, **options}}


def pipeline(*steps, **keys):
    return json.dumps({"name": "main", "steps": steps, **keys})


def test_a_no_skips_every_later_step_and_finally_runs(offline):
    text = pipeline(say("a"), gate(), say("b"), say("c"), **{"finally": [say("end")]})
    run = offline(text).answer(False)
    assert (run.status, run.lines()) == ("completed", ["a", "end"])
    assert [run.statuses[name] for name in ("ok", "b", "c")] == ["skipped"] * 3
    assert run.json["problems"] == [
        {"kind": "rejection", "step": "ok", "message": '"ok" was rejected'}
    ]


def test_a_yes_or_a_gate_that_does_not_ask_stops_nothing(offline):
    unasked = gate("unasked") | {"when": "false"}
    run = offline(pipeline(unasked, gate(), say("b"))).answer()
    assert (run.lines(), run.problems) == (["b"], [])


def test_a_gate_that_times_out_stops_what_follows(offline):
    run = offline(pipeline(gate(timeout=0.01), say("b")))
    time.sleep(0.02)
    run.resume()
    assert (run.status, run.lines()) == ("completed", [])
    assert "not answered in time" in run.json["problems"][0]["message"]


def test_continue_goes_on_and_leaves_no_problem(offline):
    run = offline(pipeline(gate(onReject="continue"), say("b"))).answer(False)
    assert (run.lines(), run.problems) == (["b"], [])


def test_only_the_steps_that_read_the_gate_run(offline):
    arms = {"conditions": [{"when": "$ok.approved", "steps": [say("yes")]}]}
    choose = {"id": "choose", "branch": arms | {"default": [say("no"), say("more")]}}
    other = say("other", when='$a.status == "completed"')
    undo = say("undo", when="!$ok.approved")
    run = offline(pipeline(say("a"), gate(), say("b"), undo, other, choose, say("z")))
    assert run.answer(False).lines() == ["a", "undo", "no", "more"]


def test_reading_one_gate_does_not_lift_the_no_at_another(offline):
    second = say("b", when="!$two.approved")
    run = offline(pipeline(gate("one"), gate("two"), second)).answer(False)
    assert (run.status, run.lines()) == ("completed", [])


CONTAINERS = {
    "arm": {"branch": {"conditions": [{"when": "true", "steps": "STEPS"}]}},
    "parallel": {"parallel": {"branches": {"only": "STEPS"}}},
    "rounds": {"loop": {"max": 3, "until": "$args.never", "steps": "STEPS"}},
    "file": {"pipeline": {"file": "child.yaml"}},
    "late file": {"pipeline": {"file": "${args.child}"}},
}


def start_inside(offline, kind, inner, outer=None, **keys):
    steps = [inner, say("inside")]
    container = json.dumps({"id": "box", **CONTAINERS[kind], **(outer or {})})
    container = json.loads(container.replace('"STEPS"', json.dumps(steps)))
    args = {"never": {"default": False}, "child": {"default": "child.yaml"}}
    text = pipeline(container, say("after"), args=args, **keys)
    return offline(text, files={"child.yaml": pipeline(*steps)})


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_no_reaches_out_of_a_container(offline, kind):
    run = start_inside(offline, kind, gate()).answer(False)
    assert (run.status, run.lines()) == ("completed", [])
    assert run.problems == [("rejection", "ok")]


@pytest.mark.parametrize("kind", CONTAINERS)
def test_on_error_never_covers_a_rejection(offline, kind):
    tolerant = {"onError": "continue"}
    inner = gate(onReject="fail") | tolerant
    run = start_inside(offline, kind, inner, tolerant, **tolerant).answer(False)
    assert (run.status, run.lines()) == ("failed", [])


@pytest.mark.parametrize("on_reject", ["stop", "fail"])
def test_sibling_branches_finish(offline, on_reject):
    branches = {
        "a": [gate(onReject=on_reject), say("a2")],
        "b": [gate("b1"), say("b2")],
    }
    both = {"id": "both", "parallel": {"branches": branches, "failFast": False}}
    run = offline(pipeline(both, say("after"))).answer(False, "ok").answer(True, "b1")
    assert run.lines() == ["b2"]
    assert run.status == {"stop": "completed", "fail": "failed"}[on_reject]


@pytest.mark.parametrize("at_once", [1, 3])
def test_in_a_loop_a_no_ends_that_item_alone(offline, at_once):
    steps = [
        {"id": "ok", "gate": "${item}"},
        {"id": "do", "run": "echo ${item} >> log"},
    ]
    loop = {"over": "$args.items", "steps": steps, "maxConcurrent": at_once}
    text = pipeline({"id": "all", "loop": loop}, say("after"))
    run = offline(text, {"items": ["a", "b", "c"]})
    run.answer(True, "a").answer(False, "b").answer(True, "c")
    assert (run.lines(), run.problems) == (["a", "c", "after"], [("rejection", "ok")])


def test_a_gate_that_its_container_gives_up_on_counts_as_a_no(offline):
    branches = {"a": [gate()], "b": [{"id": "bad", "run": "sleep 0.3; false"}]}
    both = {"id": "both", "parallel": {"branches": branches}, "onError": "continue"}
    run = offline(pipeline(both, say("after")))
    assert (run.status, run.lines()) == ("completed", [])
    assert run.problems == run.resume().problems == [("rejection", "ok")]


@pytest.mark.parametrize("when", ["$a.json.n > 1", "!($a.json.n > 1)"])
def test_a_gate_that_cannot_ask_fails_the_run(offline, when):
    first = {"id": "a", "run": "echo {}"}
    run = offline(
        pipeline(first, gate() | {"when": when}, say("b"), onError="continue")
    )
    assert (run.status, run.lines()) == ("failed", [])


def test_a_rejection_is_not_retried(offline):
    run = start_inside(offline, "file", gate(onReject="fail"), {"retry": 2})
    assert run.answer(False).status == "failed"


def test_the_steps_that_answer_a_no_are_not_asked_about_it(offline):
    back = {"restart": {"step": "push", "when": "!$ok.approved"}}
    run = offline(pipeline(say("push", ships=True), gate() | back)).answer(False)
    assert (run.prompts, run.lines()) == (["ok"], ["push", "push"])


def test_a_no_to_shipping_in_finally_skips_only_that_step(offline):
    last = [say("push", ships=True), say("tidy")]
    run = offline(pipeline(gate(), **{"finally": last})).answer(False).answer(False)
    assert (run.status, run.lines()) == ("completed", ["tidy"])


def revise(**restart):
    back = {"restart": {"step": "fix", "when": "!$two.approved", **restart}}
    return pipeline(
        say("fix"), gate("one"), say("mid"), gate("two") | back, say("ship")
    )


def test_a_restart_that_reads_the_gate_goes_back_and_a_later_yes_lifts_the_no(offline):
    run = offline(revise()).answer().answer(False).answer().answer()
    assert (run.lines(), run.problems) == (["fix", "mid", "fix", "mid", "ship"], [])


def test_when_such_a_restart_runs_out_the_no_stands(offline):
    run = offline(revise(maxRestarts=1)).answer().answer(False).answer().answer(False)
    assert (run.status, run.lines()) == ("completed", ["fix", "mid"] * 2)
    assert ("rejection", "two") in run.problems


def test_a_restart_that_does_not_read_the_gate_is_not_taken(offline):
    run = offline(pipeline(say("fix"), gate() | {"restart": "fix"})).answer(False)
    assert (run.status, run.lines()) == ("completed", ["fix"])


def test_rounds_that_end_on_a_yes_go_on_after_a_no(offline):
    steps = [say("fix"), gate(), say("keep")]
    loop = {"loop": {"max": 3, "until": "$ok.approved", "steps": steps}}
    run = offline(pipeline(loop, say("ship"))).answer(False).answer()
    assert (run.lines(), run.problems) == (["fix", "fix", "keep", "ship"], [])


@pytest.mark.parametrize("unguarded", [[], [say("b")]])
def test_a_yes_at_another_gate_accepts_a_no_but_runs_nothing_that_it_stopped(
    offline, unguarded
):
    boss = gate("boss") | {"when": "!$ok.approved"}
    either = say("either", when="$ok.approved || $boss.approved")
    run = offline(pipeline(gate(), boss, either, *unguarded)).answer(False)
    assert run.prompts == ['boss\n\nOpen problem:\n- "ok" was rejected']
    assert run.answer().lines() == ["either"]
    assert run.problems == [("rejection", "ok")] * len(unguarded)
