"""The prompt-only protocol, with the test as the caller."""

import subprocess

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle.reviews.verdicts import Verdict
from squadron_gen.project.library import find_pipeline
from squadron_gen.project.programs import Program
from squadron_gen.runs.prompt_only import protocol
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.task.output import Reporter
from tests.support.repositories import DESIGN, USER, append, commit, git, read, write
from tests.support.team import CONCERNS, PASS


@pytest.fixture
def begin(sample):
    """Starts a run, and gives a way to open it afresh as each command does."""

    def start(name, **args):
        program = Program(find_pipeline(name, sample.folder))
        launch = Launch(
            name, str(program.pipeline.path), args=args, cwd=str(sample.folder)
        )
        run_id = protocol.start(program, launch)
        return lambda: protocol.PromptedRun(run_id, Reporter())

    return start


def kinds(step):
    return [action["action_type"] for action in step["actions"]]


def test_each_hands_out_a_phase_for_every_slice(begin, sample):
    run = begin("design-batch", plan="100")
    step = run().next_step()
    assert step == run().next_step()
    assert (step["step_name"], step["step_type"]) == ("design-0", "design")
    assert kinds(step) == [*["cf-op"] * 3, "dispatch", "review", "checkpoint", "commit"]
    assert {len(action) for action in step["actions"]} == {9}
    dispatch, *_, commit = step["actions"][3:]
    assert "Slice 101" in dispatch["instruction"]
    assert dispatch["model_switch"] == "/model opus"
    append(sample, DESIGN, "More.\n")
    write(sample, ".gitignore", "")
    write(sample, ".env", "KEY=dummy\n")
    subprocess.run(commit["command"], shell=True, cwd=sample.folder, check=True)
    assert run().step_done(Verdict.PASS) == "design-0"
    assert git(sample, "status", "--porcelain") == "?? .env"
    assert git(sample, "log", "--format=%s") == "chore: phase-4 slice 101\nStart"
    with pytest.raises(UserError, match="the slice design is missing"):
        run().step_done(Verdict.PASS)
    assert "Slice 102" in run().next_step()["actions"][3]["instruction"]


def test_a_loop_goes_by_verdicts_and_ends_at_its_checkpoint(begin):
    run = begin("judge-cycle", slice="101")
    for verdict in (Verdict.FAIL, None, Verdict.CONCERNS):
        assert [run().step_done(None), run().step_done(verdict)] == ["revise", "judge"]
    (action,) = run().next_step()["actions"]
    assert action["trigger"] == "always" and "in 3 rounds" in action["instruction"]
    with pytest.raises(protocol.Unanswered, match="in 3 rounds"):
        run().step_done(None)
    assert run().step_done(None, approve=True) == "loop-0"
    assert run().step_done(None) is None
    assert run().next_step()["status"] == "completed"


def test_a_gate_is_computed_and_findings_reach_the_next_dispatch(begin, team):
    team.reviews += [CONCERNS, PASS]
    run = begin("findings-addressed-cycle", slice="101")
    for verdict, gate in ("CONCERNS", "CONCERNS"), ("PASS", "FAIL"):
        run().step_done(None)
        assert run().perform(review=True).verdict == verdict
        with pytest.raises(UserError, match=f"verdict is {verdict}, not FAIL"):
            run().step_done(Verdict.FAIL)
        assert run().step_done(None) == "fresh-review"
        step = run().next_step()
        assert kinds(step) == ["gate", "checkpoint"]
        assert f"verdict is {gate}" in step["actions"][0]["instruction"]
        assert run().step_done(None, approve=True) == "settled"
        assert run().step_done(None) == "loop-0"
        assert "Zero is not handled" in run().next_step()["actions"][0]["instruction"]


def test_other_models_commands_and_logs_are_done_for_the_caller(begin, team, sample):
    text = """name: mixed
steps:
  - dispatch: {name: ask, prompt: Hello, model: minimax}
  - {id: keep, run: "echo ${ask.output} > kept"}
  - summary:
  - compact: {instructions: Keep paths}
  - devlog: auto
"""
    write(sample, f"{USER}/pipelines/mixed.yaml", text)
    team.edits, run = False, begin("mixed")
    assert "_perform" in run().next_step()["actions"][0]["command"]
    run().perform(review=False)
    steps = []
    while "status" not in (step := run().next_step()):
        steps += step["actions"]
        run().step_done(None)
    assert (
        steps[2]["resolved_instructions"]
        and steps[3]["trigger"] == "/compact Keep paths"
    )
    assert read(sample, "kept") == "Nothing to do.\n" and len(team.seen) == 1
    assert "keep, run: PASS" in read(sample, "DEVLOG.md")


def test_an_approval_is_never_left_to_the_caller(begin, sample):
    write(sample, f"{USER}/pipelines/g.yaml", "name: g\nsteps: [{id: ok, gate: Ship?}]")
    with pytest.raises(UserError, match="needs a recorded approval"):
        begin("g")


def test_step_done_enters_and_merges_a_branch(begin, sample):
    steps = "[branch: {op: enter}, implement: {phase: 6}, branch: {op: merge}]"
    write(
        sample, f"{USER}/pipelines/b.yaml", f"params: {{slice: '101'}}\nsteps: {steps}"
    )
    commit(sample, "Add a pipeline")
    run = begin("b")
    assert kinds(run().next_step()) == ["branch"]
    assert git(sample, "branch", "--show-current") == "main"
    run().step_done(None)
    run().next_step()
    write(sample, "work", "done")
    run().step_done(None)
    assert kinds(run().next_step()) == ["branch", "checkpoint", "branch"]
    with pytest.raises(protocol.Unanswered, match="no task file"):
        run().step_done(None)
    assert git(sample, "branch", "--show-current") == "101-slice.top-words"
    run().step_done(None, approve=True)
    assert git(sample, "log", "-1", "--format=%s") == "merge: slice 101 — Top Words"


@pytest.mark.parametrize("verdict", [Verdict.FAIL, None])
def test_only_a_yes_passes_a_checkpoint(begin, sample, verdict):
    run = begin("slice", slice="101")
    run().next_step()
    append(sample, DESIGN, "More.\n")
    # The verdict that was recorded stands, whatever is said later.
    for said in (verdict, Verdict.PASS):
        with pytest.raises(protocol.Unanswered, match=f"with {verdict or 'UNKNOWN'}"):
            run().step_done(said)
    with pytest.raises(UserError, match='Stopped at the checkpoint of "design-0"'):
        run().step_done(None, approve=False)
    assert kinds(run().next_step()) == ["checkpoint", "commit"]
    assert git(sample, "log", "--format=%s") == "Start"
    assert run().step_done(None, approve=True, instructions="Use a set") == "design-0"
    assert git(sample, "log", "-1", "--format=%s") == "chore: phase-4 slice 101"
    assert "Use a set" in run().next_step()["actions"][3]["instruction"]


def test_an_approval_does_not_reach_the_checkpoint_of_a_later_step(begin, sample):
    text = """steps:
  - loop:
      max: 1
      until: review.pass
      on_exhaust: checkpoint
      steps: [review: {template: slice, slice: '101'}]
"""
    write(sample, f"{USER}/pipelines/once.yaml", text)
    run = begin("once")
    assert run().step_done(Verdict.FAIL, approve=True) == "review-0"
    assert kinds(run().next_step()) == ["checkpoint"]
