"""The steps that end a run early."""

import pytest

from tests.support.repositories import git, tracked

MAIN = """
name: main
%s
steps:
  - {id: first, run: echo 7}
  - %s
  - {id: later, run: echo later >> log}
finally:
  - {id: last, run: "echo ${run.status} >> log"}
"""
CHILD = """
name: child
steps: [%s, {id: rest, run: echo rest >> log}]
finally: [{id: tidy, run: "echo child ${run.status} >> log"}]
"""
REST = "{id: rest, run: echo rest >> log}"
PLACES = {
    "top": "END",
    "group": f"{{steps: [END, {REST}]}}",
    "retried group": f"{{retry: {{maxAttempts: 2, delayMs: 1}}, steps: [END, {REST}]}}",
    "arm": f"{{id: c, branch: {{conditions: [{{when: $first, steps: [END, {REST}]}}]}}}}",
    "parallel": f"{{id: c, parallel: {{branches: {{a: [END, {REST}]}}}}}}",
    "loop": f"{{id: c, loop: {{over: 2, steps: [END, {REST}]}}}}",
    "each": f"{{each: {{source: [1, 2], as: n, steps: [END, {REST}]}}}}",
    "rounds": f"{{loop: {{max: 2, until: action.success, steps: [END, {REST}]}}}}",
}
EVERYWHERE = pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)


def ending(place, kind, top=""):
    step = f"{{id: end, when: $first == 7, {kind}: 'It is ${{first}}'}}"
    return MAIN % (top, place.replace("END", step))


@EVERYWHERE
def test_stop_completes_the_run(offline, place):
    run = offline(ending(place, "stop"))
    for _ in "the first pass", "a replay":
        assert (run.status, run.output, run.problems) == ("completed", "It is 7", [])
        assert run.json["stopped"] == {"step": "end", "message": "It is 7"}
        assert run.lines() == ["completed"]
        run.resume()


@EVERYWHERE
def test_fail_is_not_covered_by_the_pipelines_on_error(offline, place):
    run = offline(ending(place, "fail", "onError: continue"))
    assert (run.status, run.json["error"]) == ("failed", "It is 7")
    assert run.lines() == ["failed"]


@pytest.mark.parametrize(
    ("kind", "status"), [("stop", "completed"), ("fail", "failed")]
)
def test_they_reach_out_of_a_sub_pipeline(offline, kind, status):
    main = MAIN % ("onError: continue", "{id: call, pipeline: child.yaml}")
    child = CHILD % f"{{when: 1 == 1, {kind}: Enough}}"
    run = offline(main, files={"child.yaml": child})
    assert (run.status, run.lines()) == (status, [f"child {status}", status])


@pytest.mark.parametrize("kind", ["fail", "stop"])
@pytest.mark.parametrize("sign", ["==", "!="])
def test_a_condition_that_cannot_be_told_lets_nothing_through(offline, kind, sign):
    step = f"{{when: $first.json.risk {sign} 1, {kind}: Too risky}}"
    run = offline(MAIN % ("onError: continue", step))
    assert "has no value" in run.json["error"] and run.lines() == ["failed"]


def test_an_on_error_around_a_fail_covers_it(offline):
    run = offline(ending("{id: c, onError: continue, steps: [END]}", "fail"))
    assert (run.statuses["c"], run.lines()) == ("failed", ["later", "completed"])


def test_fail_gives_a_flagged_item_its_reason(offline):
    run = offline("""
name: main
steps:
  - id: all
    loop: {over: 2, onItemError: continue, steps: [{when: $item == 0, fail: Too small}]}
  - {id: why, transform: $all.flagged.0.reason}
""")
    assert (run.output, run.problems) == ("Too small", [("flagged", "all")])


def test_a_resume_goes_on_once_the_fail_is_edited(offline):
    run = offline(ending("{steps: [END]}", "fail"))
    assert run.resume().status == "failed"
    run.edit("== 7", "== 8")
    assert (run.resume().status, run.lines()[-2:]) == (
        "completed",
        ["later", "completed"],
    )


@pytest.mark.parametrize("more", ["", "onItemError: continue,"])
def test_items_that_have_begun_finish_and_no_other_starts(offline, more):
    steps = "[{when: $item == 0, stop: Found}, {id: note, run: 'echo ${item} >> log'}]"
    loop = f"{{id: c, loop: {{over: 6, maxConcurrent: 2, {more} steps: {steps}}}}}"
    run = offline(MAIN % ("", loop))
    assert run.warnings == ['a "stop" ends the whole run, so "c" leaves 4 items undone']
    assert run.lines() == run.resume().lines() == ["1", "completed"]


def test_another_branch_still_gets_its_answer(offline):
    branches = f"{{a: [END], b: [{{id: ask, gate: Go}}, {REST}]}}"
    run = offline(ending(f"{{id: c, parallel: {{branches: {branches}}}}}", "stop"))
    assert run.status == "halted" and "stopped" not in run.json
    assert run.answer().lines() == ["rest", "completed"]


def test_a_stop_closes_no_problem(offline):
    text = MAIN % ("", "{id: ask, gate: Go}\n  - {when: '!$ask.approved', stop: Later}")
    run = offline(text).answer(False)
    assert (run.output, run.problems) == ("Later", [("rejection", "ask")])


@pytest.mark.parametrize(
    "container",
    [
        "{isolate: worktree, steps: STEPS}",
        "{id: c, loop: {over: 1, isolate: worktree, steps: STEPS}}",
        "{id: c, loop: {over: 1, best: first, isolate: worktree, steps: STEPS}}",
    ],
)
def test_work_that_a_stop_cut_short_stays_on_its_branch(in_repo, repo, container):
    steps = "[{id: write, run: touch made}, {stop: Enough}]"
    run = in_repo(f"name: main\nsteps: [{container.replace('STEPS', steps)}]")
    assert (run.output, tracked(repo)) == ("Enough", {"README"})
    (branch,) = git(repo, "branch", "--list", "squadron/*").split()
    assert "made" in tracked(repo, branch)


def test_under_finally_a_stop_ends_only_that_list(offline):
    run = offline(f"""
name: main
steps: [{{id: work, run: "false"}}]
finally: [{{when: $work.status == "failed", stop: Enough}}, {REST}]
""")
    assert (run.status, run.lines(), run.json.get("stopped")) == ("failed", [], None)


@pytest.mark.slow
def test_a_stop_after_a_pause_on_a_real_server(project):
    steps = "{id: ask, gate: Go}, {id: end, stop: Enough}"
    project.write(MAIN % ("", f"{{steps: [{steps}]}}"))
    run = project.sq("run", "main.yaml", code=2).json["runId"]
    done = project.sq("resume", run, "--approve", "yes")
    assert 'Stopped at "end": Enough' in done.stderr
    assert (done.json["output"], project.lines("log")) == ("Enough", ["completed"])
    assert 'Stopped at "end": Enough' in project.sq("runs", "show", run).stdout


OUTPUTS = """
outputs:
  first: $first.json
  later: $later.stdout
  nested: {file: "dist/${later.stdout}.tar", list: [$first.json]}
  names: ${later.json | map("name")}
  usual: ${later.stdout | default("none")}
"""


@EVERYWHERE
def test_outputs_keep_their_shape_after_a_stop(offline, place):
    run = offline(ending(place, "stop", OUTPUTS))
    for _ in "the first pass", "a replay":
        assert run.output == {
            "first": 7,
            "later": None,
            "nested": {"file": None, "list": [7]},
            "names": None,
            "usual": "none",
        }
        assert run.json["stopped"] == {"step": "end", "message": "It is 7"}
        assert (run.status, run.lines()) == ("completed", ["completed"])
        run.resume()


def test_a_caller_reads_the_outputs_of_a_pipeline_that_stopped(offline):
    top = "outputs: {got: $call.json.size, rest: $call.json.rest}"
    child = CHILD % "{id: size, run: echo 3}, {when: $size == 3, stop: Enough}"
    child += "outputs: {size: $size.json, rest: $rest.stdout}"
    main = MAIN % (top, "{id: call, pipeline: child.yaml}")
    run = offline(main, files={"child.yaml": child})
    assert (run.output, run.warnings) == ({"got": 3, "rest": None}, [])
    assert run.lines() == ["child completed", "completed"]
