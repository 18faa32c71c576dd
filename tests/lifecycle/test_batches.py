"""Loops that revise, phases that keep, and an `each` over a plan or plain items."""

import json
import re
from pathlib import Path

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.compiler.loading import load_pipeline
from squadron_gen.lifecycle.documents.sources import list_items
from squadron_gen.lifecycle.git import slice_branches
from squadron_gen.syntax.diagnostics import Report
from tests.support.builders import make_ready, tasks_file
from tests.support.model_server import Fail
from tests.support.repositories import DESIGN, USER, commit, git, header, read, write
from tests.support.team import CONCERNS, FAIL, PASS

REVIEW = f"{USER}/reviews/101-review.slice.top-words.md"
REVISE = """
- review: {template: slice}
- loop:
    name: revise
    max: "{slice}"
    until: review.pass
    accept_if: review.concerns_or_better
    skip_if_met: true
    resolve: {}
    steps:
      - dispatch: {feedback: review, artifact: design}
      - review: {template: slice}
"""


def outcomes(run, step="slices"):
    report = run.json["steps"][f"{step} report"]["output"]
    saved = json.loads(Path(report["file"]).with_suffix(".json").read_text())
    assert saved["items"] == report["items"]
    return [(item["item"], item["outcome"]) for item in report["items"]]


def test_p456_takes_a_slice_to_a_merged_branch(play, team, builders, sample):
    team.reviews += [PASS, CONCERNS, PASS]
    draft = team._work
    team._work = lambda prompt: draft(
        prompt if "# Phase" in prompt else team.prompts("work")[1]
    )
    run = play("P456", slice="102")
    assert run.status == "completed", run.json
    assert git(sample, "log", "--first-parent", "--format=%s").splitlines() == [
        "merge: slice 102 — Stop Words",
        "docs: slice 102 tasks",
        "chore: phase-4 slice 102",
        "Start",
    ]
    assert read(sample, "tally/slice_102.py") and "for slice 102" in read(
        sample, "DEVLOG.md"
    )
    assert git(sample, "status", "--porcelain", "--branch") == "## main"


def test_a_plan_goes_on_past_a_failure_and_leaves_dependants(play, builders, sample):
    make_ready(sample, {101: [102]})
    builders.rejected.add(102)
    run = play("implement-plan", plan="100", **{"max-revisions": "1"})
    assert run.status == "completed" and builders.built == [102, 103]
    assert outcomes(run) == [("102", "flagged"), ("101", "not_run"), ("103", "passed")]
    file = Path(run.json["steps"]["slices report"]["output"]["file"])
    assert "it depends on 102, which failed" in file.read_text()
    assert sample.exists("tally/slice_103.py") and not sample.exists(
        "tally/slice_102.py"
    )
    # The second run keeps the work on the flagged slice's branch.
    builders.rejected.clear()
    assert outcomes(play("implement-plan", plan="100")) == [
        ("102", "passed"),
        ("101", "passed"),
    ]
    assert builders.built == [102, 103, 101]


def test_the_sources_say_what_is_not_ready(sample):
    def listed(source):
        items = list_items(sample, source, "100", "review.pass")
        return {item["index"]: item.get("not_ready") for item in items}

    assert listed("undesigned_slices") == {"102": None, "103": None}
    assert listed("slices_needing_tasks") == {"101": "its slice review is missing"}
    make_ready(sample, {101: ["103-json"]})
    assert listed("slices_needing_tasks") == {}
    write(
        sample,
        f"{USER}/reviews/102-review.tasks.stop-words.md",
        "---\nverdict: CONCERNS\n---\n",
    )
    assert list(listed("slices_ready_to_implement").items()) == [
        ("102", "its tasks review is CONCERNS"),
        ("103", None),
        ("101", None),
    ]
    make_ready(sample, {101: [103], 103: [101]})
    with pytest.raises(UserError, match="cycle: 101 -> 103 -> 101"):
        listed("slices_ready_to_implement")


def test_dependencies_are_read_or_else_the_slice_waits(sample):
    def first():
        items = list_items(sample, "slices_ready_to_implement", "100")
        return next(item for item in items if item["index"] == "101")

    path = f"{USER}/slices/103-slice.json-output.md"
    make_ready(sample, {101: ["#100", "Slice 102", path, "python3", "docs/2-notes.md"]})
    assert first()["dependencies"] == ["100", "102", "103"]
    write(sample, DESIGN, "---\ntitle: Top: words\ndependencies: [102]\n---\n")
    assert f"{DESIGN} cannot be read: line 2" in first()["not_ready"]
    commit(sample, "Retitle")
    with pytest.raises(UserError, match="cannot be read: line 2"):
        slice_branches.enter(sample, "101")


def test_a_slice_is_not_done_because_its_own_branch_says_so(sample):
    make_ready(sample, {102: [101]})
    slice_branches.enter(sample, "101")
    write(sample, tasks_file(101), "- [x] Build it\n")
    commit(sample, "Tick")
    items = list_items(sample, "slices_ready_to_implement", "100")
    assert [item["index"] for item in items] == ["101", "102", "103"]


def test_a_name_may_stand_in_two_lists_and_means_the_nearest(play, team):
    loop = """
    - loop:
        max: 1
        until: review.pass
        on_exhaust: skip
        steps: [{review: {name: look, template: slice}}]"""
    team.reviews += [PASS, FAIL]
    statuses = play(loop * 2).statuses
    assert (statuses["loop-0"], statuses["loop-1"]) == ("completed", "skipped")


@pytest.mark.parametrize(
    "source", ["[a.txt, b.txt]", "glob('*.txt')", "$list.json", "'${list.json}'"]
)
def test_plain_sources_and_a_resume_from_the_failed_item(offline, source):
    text = f"""
    steps:
      - id: list
        run: touch a.txt b.txt; echo '["a.txt", "b.txt"]'
      - each:
          name: files
          source: {source}
          as: file
          steps:
            - id: use
              run: echo ${{file}} >> log; test ${{file}} = a.txt || test -e mended
    """
    run = offline(text)
    assert run.status == "failed"
    (run.folder / "mended").touch()
    assert outcomes(run.resume(), "files") == [("a.txt", "passed"), ("b.txt", "passed")]
    assert run.lines() == ["a.txt", "b.txt", "b.txt"]


def test_a_met_loop_takes_no_round(play, team):
    run = play(REVISE)
    assert (run.output["rounds"], run.output["verdict"]) == (0, "PASS")
    assert not team.asked("work")


def test_a_loop_accepts_concerns_and_resolves_them(play, team, sample):
    team.reviews += [FAIL, CONCERNS]
    run = play(REVISE.replace('"{slice}"', '"1"'))
    assert (run.status, run.output["accepted"]) == ("completed", True)
    assert ["Zero is not handled" in each for each in team.prompts("work")] == [
        True
    ] * 2
    assert read(sample, REVIEW).endswith("## Resolution\n\nDone.\n")
    team.reviews += [FAIL, FAIL]
    run = play(REVISE.replace('"{slice}"', "1"))
    assert "No passing review in 1 round." in run.json["error"]
    # A round of each run, and the first one's resolution.
    assert header(sample, DESIGN)["revision_number"] == 3


@pytest.mark.parametrize(
    "steps, error",
    [
        ("- dispatch: {feedback: review}", "needs a review before it"),
        ("- dispatch: {prompt: Go, artifact: design}", "the slice design is missing"),
        (
            "- loop: {max: 'x{slice}', until: action.success, steps: [{devlog: auto}]}",
            'not "x101"',
        ),
        (
            "- loop: {max: 1, until: '{slice}', steps: [{devlog: auto}]}",
            'no condition is called "101"',
        ),
        ("- branch: {op: enter, when: '{slice}'}", "must be true or false"),
        ("- design: {phase: 4, plan: 7}", 'no slice plan "7"'),
    ],
)
def test_what_only_a_run_can_refuse(play, team, steps, error):
    team.edits = False
    assert error in play(steps).json["error"]


def test_split_tasks_are_kept_and_reviewed_part_by_part(play, team, sample):
    for number in (1, 2):
        write(
            sample,
            tasks_file(101).replace(".md", f"-{number}.md"),
            f"- [ ] Job {number}\n",
        )
    team.reviews += [CONCERNS, PASS]
    run = play(
        "- {step_type: tasks, name: t, config: {phase: 5, existing: keep, review: tasks}}"
    )
    assert run.json["steps"]["t"]["verdict"] == "CONCERNS" and not team.asked("work")
    shown = r"### (Under review|Another part): \S+\s+```\s+- \[ \] (Job \d)"
    assert [re.findall(shown, prompt) for prompt in team.prompts("review")] == [
        [("Under review", "Job 1"), ("Another part", "Job 2")],
        [("Under review", "Job 2"), ("Another part", "Job 1")],
    ]
    stem = f"{USER}/reviews/101-review.tasks.top-words.part-"
    assert [header(sample, f"{stem}{n}.md")["verdict"] for n in "12"] == [
        "CONCERNS",
        "PASS",
    ]


@pytest.mark.parametrize(
    "around, step, tools",
    [
        ("", "implement: {phase: 6}", {"write", "shell"}),
        ("permissions: edit,", "implement: {phase: 6}", {"write"}),
        ("permissions: read-only,", "implement: {phase: 6}", set()),
        ("", "implement: {phase: 6, allowed_tools: [write_file]}", {"write"}),
        ("", "dispatch: {prompt: Go, allowed_tools: [bash]}", {"write", "shell"}),
        (
            "permissions: edit,",
            "dispatch: {prompt: Go, allowed_tools: [bash]}",
            {"write"},
        ),
    ],
)
def test_a_callers_permissions_hold(play, team, sample, around, step, tools):
    step = step.replace("phase: 6", "phase: 6, existing: keep")
    child = write(
        sample,
        "child.yaml",
        f"model: sonnet\nparams: {{slice: '101'}}\nsteps:\n- {step}",
    )
    team.edits = False
    assert play(f"- {{id: call, {around} pipeline: {child}}}").status == "completed"
    assert team.seen[0][1].tools & {"write", "shell"} == tools


@pytest.mark.parametrize(
    "step, error",
    [
        ("squash: {kind: arch}", 'needs "index"'),
        ("branch: {op: merge, plan: 1}", 'takes no "plan"'),
        ("branch: {op: enter, when: maybe}", 'cannot be "maybe"'),
        ("design: {phase: 2, existing: keep}", "phases of a slice"),
        ("dispatch: {allowed_tools: [bsh]}", 'cannot be "bsh"'),
        ("loop: {max: 2, skip_if_met: true, steps: [devlog: auto]}", 'needs "until"'),
        (
            "each: {source: [a], as: x, maxConcurrent: 2, steps: [devlog: auto]}",
            "one working tree",
        ),
        ("each: {source: glob(), as: x, steps: [devlog: auto]}", "not the arguments"),
        (
            "fan_out: {models: [opus], fan_in: best_score, inner: {devlog: auto}}",
            "nothing here scores",
        ),
        ("{step_type: desing}", 'cannot be "desing"'),
        (
            "{step_type: review, config: {template: code, modle: x}}",
            'unknown key "modle"',
        ),
    ],
)
def test_what_the_compiler_refuses(tmp_path, step, error):
    (file := tmp_path / "main.yaml").write_text(
        f"params: {{slice: '1'}}\nsteps:\n- {step}"
    )
    assert not load_pipeline(file, report := Report())
    assert any(
        error in each.message and each.span.line == 3 for each in report.sorted()
    )


def test_a_flagged_design_is_left_for_a_person(play, team, sample):
    team.reviews += [PASS, Fail(400)]
    run = play("slices-plan", plan="100")
    assert outcomes(run) == [("102", "passed"), ("103", "flagged")]
    branch = run.outcome.steps["slices report"].output["items"][1]["branch"]
    unreviewed = git(sample, "diff", "--name-only", "main", branch)
    assert unreviewed == f"{USER}/slices/103-slice.json-output.md"
    assert not git(sample, "status", "--porcelain")


def test_a_new_run_takes_up_the_leftovers_of_a_run_that_stopped(play, builders, sample):
    make_ready(sample)
    slice_branches.enter(sample, "101")
    write(sample, tasks_file(101), "- [x] Build it\n")
    write(sample, "tally/slice_101.py", "LEFT = True\n")
    run = play("implement-plan", plan="100")
    assert outcomes(run) == [(index, "passed") for index in ("101", "102", "103")]
    assert git(sample, "show", "main:tally/slice_101.py") == "LEFT = True"


def test_without_merges_a_dependant_waits_for_its_dependency(play, builders, sample):
    make_ready(sample, {102: [101], 103: [102]})
    run = play("implement-plan", plan="100", merge="false")
    assert outcomes(run) == [("101", "passed"), ("102", "not_run"), ("103", "not_run")]
    reason = run.json["steps"]["slices report"]["output"]["items"][1]["reason"]
    assert 'depends on 101, whose branch "101-slice.top-words" is not merged' in reason
    assert builders.built == [101]
    git(sample, "switch", "main")
    git(sample, "merge", "101-slice.top-words")
    run = play("implement-plan", plan="100", merge="false")
    assert outcomes(run) == [("102", "passed"), ("103", "not_run")]
    assert git(sample, "show", "102-slice.stop-words:tally/slice_101.py") == "N = 101"


def test_work_that_a_worktree_left_unmerged_holds_up_its_dependants(play, sample):
    run = play("""
    - each:
        name: jobs
        source: [{id: a}, {id: b, dependencies: [a]}]
        as: job
        isolate: worktree
        steps: [{id: work, run: "git switch -qc own-${job.id}; touch ${job.id}"}]
    """)
    assert outcomes(run, "jobs") == [("a", "passed"), ("b", "not_run")]
