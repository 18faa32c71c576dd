"""`run --until`."""

import pytest

PIPELINE = """
name: main
steps:
  - {id: a, run: echo a >> log}
  - {id: ask, gate: {prompt: Go?, onReject: fail}}
  - id: all
    loop:
      over: 2
      steps: [{id: b, run: "echo b${index} >> log"}, {id: c, run: "echo c${index} >> log"}]
  - {id: never, branch: {conditions: [{when: false, steps: [{id: d, run: ls}]}]}}
  - {id: z, run: echo z >> log}
finally: [{id: end, run: echo end >> log}]
"""
ALL = ["a", "b0", "c0", "b1", "c1", "z", "end"]


@pytest.mark.parametrize(
    ("step", "address", "count"),
    [("ask", "ask", 1), ("b", "all/0/b", 2), ("all", "all", 5), ("z", "z", 6)],
)
def test_it_stops_once_after_the_step(offline, step, address, count):
    run = offline(PIPELINE, until=step).answer()
    assert (run.status, run.json["stoppedAfter"]) == ("halted", address)
    assert run.lines() == ALL[:count]
    assert (run.resume().status, run.lines()) == ("completed", ALL)


def test_a_step_that_is_never_reached_is_told_of(offline):
    run = offline(PIPELINE, until="d").answer()
    assert run.status == "completed" and 'never came to "d"' in run.warnings[0]


def test_a_sub_pipeline_has_its_own_names(offline):
    kid = "name: kid\nsteps: [{id: a, run: echo kid >> log}]"
    text = (
        "name: main\nsteps: [{id: k, pipeline: kid.yaml}, {id: a, run: echo a >> log}]"
    )
    assert offline(text, files={"kid.yaml": kid}, until="a").lines() == ["kid", "a"]
