"""Squadron's command line, in real processes."""

import shlex

import pytest

from squadron_gen.analysis.requirements.machine import find_requirements
from squadron_gen.analysis.static_values import LATER
from squadron_gen.project.library import pipelines
from squadron_gen.project.programs import Program
from tests.support.repositories import DESIGN, USER, append, git, read, write
from tests.support.team import CONCERNS


def test_a_slice_goes_from_its_plan_entry_to_a_devlog(sq, team, sample):
    team.reviews.append(CONCERNS)
    design = sq("run", "slice", "102", code=2)
    assert "Zero is not handled" in design.json["requiresApproval"]["prompt"]
    answer = ["--approve", "yes", "--instructions", "Use a set"]
    tasks = sq("resume", "--token", design.token, *answer, code=2)
    done = sq("resume", "--token", tasks.token, "--approve", "yes")
    assert done.json["steps"]["implement-5"]["verdict"] == "PASS"
    assert git(sample, "log", "-3", "--reverse", "--format=%s").splitlines() == [
        f"chore: phase-{n} slice 102" for n in (4, 5, 6)
    ]
    files = git(sample, "ls-files")
    for part in ("slice", "tasks", "review.slice", "review.tasks", "review.code"):
        assert f"/102-{part}.stop-words.md" in files
    assert "design-0, review: PASS (verdict: CONCERNS)" in read(sample, "DEVLOG.md")
    _, tasks, code = team.asked("work")
    assert "Use a set" in tasks.prompt and "shell" in code.tools - tasks.tools
    assert "Summary number 1." in code.prompt and "# Phase 4" not in code.text
    assert "WORDS = ()" in team.prompts("review")[2]


@pytest.mark.parametrize(
    ("args", "choices"),
    [
        (["slice", "999"], "101"),
        (["slice", "101", "-p", "review-model=sonet"], "sonnet"),
        (["review", "101", "-p", "template=cod"], "judge.slice-vs-arch"),
        (["design-batch", "900"], "100"),
        (["slise"], "design-batch"),
    ],
)
def test_an_unknown_name_gives_the_choices_before_any_call(sq, team, args, choices):
    assert choices in sq("run", *args, code=1).stderr and not team.seen


def test_a_slice_that_is_in_no_plan_is_said_plainly(sq):
    said = sq("run", "implement", "999", code=1).stderr
    assert 'implement-0 cannot run: there is no slice "999"' in said


def test_every_built_in_pipeline_needs_only_claude(sample):
    built_in = pipelines(sample.folder).values()
    assert len(built_in) == 20
    for path, _ in built_in:
        pipeline = Program(path).pipeline
        args = {"plan": "100"} if "plan" in pipeline.params else {"slice": "101"}
        uses = find_requirements(pipeline, args, sample.folder).uses
        assert {use.route.adapter for use in uses if use.route} == {"claude-code"}
        assert not [use for use in uses if not use.route and use.needs]
        # With every parameter left to the run, no step names a model of its own.
        later = dict.fromkeys(pipeline.params, LATER)
        assert not any(
            use.route for use in find_requirements(pipeline, later, sample.folder).uses
        )


def test_list_validate_and_dry_run(sq, team, sample, home):
    mine = "name: P4\ndescription: Mine\nsteps: [{review: {template: nope}}]"
    write(sample, home / ".config/squadron/pipelines/p4.yaml", mine)
    assert {"name": "p4", "description": "Mine", "source": "user"} in sq(
        "run", "--list", "--json"
    ).json
    assert "implement-plan" in [row["name"] for row in sq("pipelines", "--json").json]
    assert "choose from: arch" in sq("run", "P4", "--validate", code=1).stderr
    assert "is valid" in sq("run", "example", "--validate").stdout
    done = sq("run", "P6", "7", "--dry-run")
    assert "dispatch (permissions: full) → review → checkpoint" in done.stderr
    assert done.json["steps"]["implement-0"]["output"]["phase"]["permissions"] == "full"
    assert (
        "commit_each_iteration: true" in sq("run", "example", "7", "--dry-run").stderr
    )
    assert not team.seen and not git(sample, "status", "--porcelain")
    assert not sample.exists(".git/squadron.lock")


def test_review_runs_alone_and_for_a_prompt_only_run(sq, team, sample):
    team.reviews.append(CONCERNS)
    assert "Verdict: CONCERNS" in sq("review", "slice", "101").stdout
    assert "CONCERNS" in read(sample, f"{USER}/reviews/101-review.slice.top-words.md")
    first = sq("run", "P4", "101", "--prompt-only")
    run_id = first.json["run_id"]
    assert f"run_id={run_id}" in first.stderr
    append(sample, DESIGN, "More.\n")
    _, *words = shlex.split(first.json["actions"][4]["command"])
    assert "Verdict: PASS" in sq(*words).stdout
    sq("run", "--step-done", run_id, "--verdict", "PASS")
    following = sq("run", "--prompt-only", "--next", "--resume", run_id).json
    assert (following["step_type"], following["step_index"]) == ("summary", 1)


def test_step_done_waits_at_a_checkpoint_for_the_users_answer(sq, sample):
    run_id = sq("run", "review", "101", "--prompt-only").json["run_id"]
    done = ("run", "--step-done", run_id)
    assert "ended with FAIL" in sq(*done, "--verdict", "FAIL", code=2).stderr
    assert "Stopped at the checkpoint" in sq(*done, "--approve", "no", code=1).stderr
    assert "is done" in sq(*done, "--approve", "yes").stderr


def test_install_commands_never_replaces_another_command_unasked(sq, home):
    sq("install-commands")
    path = home / ".claude/commands/sq/run.md"
    assert "--step-done" in path.read_text()
    path.write_text("Mine")
    assert "--force" in sq("install-commands", code=1).stderr
    assert path.read_text() == "Mine"
