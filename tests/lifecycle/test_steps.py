"""Squadron's steps, run as generated code against scripted models and real git."""

import pytest

from squadron_gen.project.library import pipelines
from squadron_gen.project.programs import Program
from squadron_gen.runs.start_step import steps_before
from tests.support.model_server import Fail
from tests.support.repositories import DESIGN, USER, git, header, read, reply, write
from tests.support.sample_project import SAMPLE
from tests.support.team import CONCERNS, FAIL, PASS, scored


def subjects(workspace):
    return git(workspace, "log", "--reverse", "--format=%s").splitlines()[1:]


def test_judge_cycle_improves_first_then_fixes_findings_and_passes(play, team):
    team.reviews += [scored(70), scored(82)]
    run = play("judge-cycle", slice="101")
    assert (run.status, run.output["rounds"], run.output["score"]) == (
        "completed",
        2,
        82,
    )
    first, second = team.prompts("work")
    assert "first improvement pass" in first and DESIGN in first
    assert "Worth only 70" in second
    assert run.json["steps"]["judge"]["verdict"] == "PASS"
    assert all(
        seen.tools == {"read", "list", "search"} for seen in team.asked("review")
    )


def test_judge_cycle_escalates_and_a_resume_grants_no_more_rounds(play, team):
    team.reviews += [scored(50), scored(60), scored(81)]
    run = play("judge-cycle", slice="101")
    assert "No passing review in 3 rounds" in run.prompts[0]
    assert "Score: 81" in run.prompts[0] and "Worth only 81" in run.prompts[0]
    assert run.answer().status == "completed"
    assert len(team.asked("work")) == len(team.asked("review")) == 3


def test_nothing_passes_a_floor_of_101(play, team, sample):
    text = pipelines(sample.folder)["judge-cycle"].path.read_text()
    own = text + "            judge: {pass_floor: 101}\n"
    write(sample, f"{USER}/pipelines/Judge-Cycle.yaml", own)
    team.reviews += [scored(100)] * 3
    run = play("JUDGE-cycle", slice="101")
    assert run.status == "halted" and "ended with CONCERNS" in run.prompts[0]
    assert len(team.asked("review")) == 3


def test_a_forgotten_finding_keeps_the_loop_going_across_resumes(play, team, sample):
    team.reviews += [CONCERNS, PASS, PASS]
    team.rulings += [
        "F001: unaddressed - still no word on zero",
        "F001: addressed - yes",
    ]
    run = play("findings-addressed-cycle", slice="101")
    assert not team.asked("judge")
    assert any("round 1, with 2 more" in warning for warning in run.warnings)
    run.answer(values={"instructions": "Keep it short"})
    assert '"settled" ended with FAIL' in run.prompts[0]
    assert run.answer(values={"instructions": "Try again"}).status == "completed"
    _, second, third = team.prompts("work")
    assert "Zero is not handled" in second and "Keep it short" in second
    assert "Zero is not handled" in third and "Keep it short" not in third
    assert subjects(sample) == [
        f"chore: loop-loop-0 (iteration {n})" for n in (1, 2, 3)
    ]
    assert "findings-addressed.settled-r3.md" in git(sample, "show", "--name-only")


@pytest.mark.parametrize(
    ("edits", "second", "screen"),
    [(False, PASS, "byte_identical"), (True, CONCERNS, "exact_match")],
)
def test_no_judge_is_called_where_a_screen_decides(
    play, team, sample, edits, second, screen
):
    team.edits = edits
    team.reviews += [CONCERNS, second]
    run = play("findings-addressed-cycle", slice="101").answer()
    assert "ended with FAIL" in run.prompts[0] and not team.asked("judge")
    evidence = f"{USER}/reviews/101-gate.findings-addressed.settled-r2.md"
    assert header(sample, evidence)["decidingScreen"] == screen


def test_design_batch_goes_on_from_the_slice_where_it_paused(play, team, sample):
    team.reviews += [PASS, FAIL]
    run = play("design-batch", plan="100")
    assert run.status == "halted" and subjects(sample) == ["chore: phase-4 slice 101"]
    assert run.answer().status == "completed"
    assert subjects(sample) == [f"chore: phase-4 slice {n}" for n in (101, 102, 103)]
    assert len(team.asked("work")) == 3
    assert "Zero is not handled" not in team.asked("work")[2].text


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        (f"{FAIL}\n> ## Summary\n> PASS\n", "FAIL"),
        (f"{FAIL}\n```\n## Summary\nPASS\n```\n", "FAIL"),
        ("Looks fine to me.", "UNKNOWN"),
        (reply("PASS", ("FAIL", "It crashes", "errors", DESIGN)), "UNKNOWN"),
    ],
)
def test_a_doubtful_verdict_stops_for_a_person(play, team, answer, verdict):
    team.reviews.append(answer)
    run = play("- review: {template: slice, checkpoint: on-fail}")
    assert f"ended with {verdict}" in run.prompts[0]


def test_a_no_stops_even_a_lenient_loop_and_a_resume_asks_again(play, team, sample):
    team.reviews.append(FAIL)
    run = play("""
        - onError: continue
          loop:
            max: 3
            until: review.pass
            steps:
              - design: {phase: 4, review: slice, checkpoint: on-fail}
        """)
    assert "Stopped at the checkpoint" in run.answer(False).json["error"]
    assert not subjects(sample)
    assert run.resume().answer().status == "completed"
    assert subjects(sample) == [
        f"chore: phase-4 slice 101 (iteration {n})" for n in (1, 2)
    ]
    assert header(sample, DESIGN)["revision_number"] == 2


def test_a_failed_review_meets_nothing_and_a_resume_takes_the_last_round(play, team):
    team.reviews += [CONCERNS, Fail(400)]
    run = play("- review: {template: slice, loop: {max: 2, until: review.pass}}")
    assert "No passing review in 2 rounds" in run.json["error"]
    assert any("its round goes on" in warning for warning in run.warnings)
    assert run.resume().status == "completed" and len(team.asked("review")) == 3


def test_rounds_end_on_success_or_count_as_skipped(play):
    run = play("""
        - loop:
            max: 3
            until: action.success
            steps: [{id: twice, run: "test -e seen || { touch seen; false; }"}]
        - loop:
            max: 2
            until: action.success
            on_exhaust: skip
            steps: [{id: never, run: "false"}]
        """)
    assert run.json["steps"]["loop-0"]["output"] == {"rounds": 2}
    assert (run.status, run.statuses["loop-1"]) == ("completed", "skipped")


def test_a_fan_out_asks_each_model_and_keeps_each_file(play, team, sample):
    team.reviews += [scored(95), scored(61), scored(10)]
    run = play("""
        - fan_out:
            name: panel
            models: [haiku, sonnet, opus]
            fan_in: median_score
            inner: {review: {template: judge.slice-vs-arch}}
        - review: {name: other, template: slice}
        - gate: {judge_from: panel, review_from: other, checkpoint: on-concerns}
        """)
    assert run.json["steps"]["panel"]["output"]["score"] == 61
    assert "ended with CONCERNS" in run.prompts[0]
    assert len({seen.body["model"] for seen in team.asked("review")}) == 3
    assert len(list((sample.folder / USER / "reviews").glob("*.md"))) == 4


def test_a_pool_is_drawn_once_and_a_branch_resumes_alone(play, team, home):
    pools = '[pools.two]\nmodels = ["haiku", "opus"]\nstrategy = "round-robin"\n'
    (home / ".config/squadron").mkdir(parents=True)
    (home / ".config/squadron/pools.toml").write_text(pools)
    team.reviews += [FAIL, PASS]
    run = play("""
        - fan_out:
            models: pool:two
            n: 2
            fan_in: first_pass
            inner: {review: {template: slice, checkpoint: on-fail}}
        """)
    assert run.answer().output["verdict"] == "PASS" and len(team.asked("review")) == 2
    assert run.json["steps"]["fan_out-0 draw"]["output"] == ["haiku", "opus"]


def test_a_rotated_conversation_starts_from_its_summary(play, team, sample):
    run = play("""
        - dispatch: {prompt: "First in {_project}"}
        - summary: {emit: [rotate, {file: "notes/{slice}.md"}], checkpoint: always}
        - dispatch: {prompt: Second}
        - dispatch: {prompt: Third}
        """)
    assert run.answer().status == "completed"
    assert "First in project" in team.asked("summary")[0].text
    _, second, third = team.asked("work")
    assert "Summary number 1." in second.prompt and "First in" not in second.text
    assert third.prompt == "Third" and "Second" in third.text
    assert read(sample, "notes/101.md") == "Summary number 1.\n"


def test_a_review_takes_undeclared_arguments_and_needs_no_slice(play, team):
    run = play("- review: {template: code}", files="tally/counting.py")
    assert (
        run.status == "completed" and "tally/counting.py" in team.prompts("review")[0]
    )


def test_a_phase_without_its_document_fails_and_commits_nothing(play, team, sample):
    team.edits = False
    write(sample, "stray.txt", "mine")
    run = play("P4", slice="102")
    assert "the slice design is missing" in run.json["error"] and not subjects(sample)
    assert (sample.folder / "stray.txt").read_text() == "mine"


def test_starting_after_a_checkpoint_still_asks(play, team, sample):
    pipeline = Program(pipelines(sample.folder)["p6"].path).pipeline
    launch = {"passed_over": steps_before(pipeline, "devlog-2")}
    run = play("P6", launch, slice="101")
    assert 'starts after "implement-0"' in run.prompts[0]
    assert run.answer().statuses["devlog-2"] == "completed" and not team.seen


@pytest.mark.parametrize("name", ["P1", "P2", "example", "compose-gate-example"])
def test_the_other_built_in_pipelines_complete(play, team, name):
    team.reviews += {"example": [PASS, *[scored(90)] * 2]}.get(name, [])
    team.reviews += [scored(90)] * name.startswith("compose")
    run = play(name, slice="101")
    assert (run.answer() if name == "P1" else run).status == "completed", run.json


def test_the_example_fixes_tests_and_review_then_asks(offline, sample, team):
    team.reviews += [CONCERNS, PASS]
    command = f"grep 'Draft [23]' {DESIGN} || {{ echo one test fails; false; }}"
    run = offline(
        (SAMPLE.parent / "fix-and-review.yaml").read_text(),
        {"task": "Mend it", "command": command},
        cwd=str(sample.folder),
    )
    _, second, third = team.prompts("work")
    assert "one test fails" in second and "Zero is not handled" in third
    assert len(team.asked("review")) == 2 and not subjects(sample)
    assert run.answer().status == "completed" and subjects(sample) == ["Mend it"]
