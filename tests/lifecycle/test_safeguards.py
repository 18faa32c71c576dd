"""What keeps bad work from passing, and keys from being committed."""

from pathlib import Path

import pytest

from squadron_gen.lifecycle.documents.sources import dependencies
from tests.support.model_server import Fail
from tests.support.repositories import DESIGN, USER, commit, git, write
from tests.support.team import FAIL, PASS, Team


def test_open_findings_outlast_a_review_that_could_not_be_made(play, team):
    team.edits = False
    team.reviews += [FAIL, Fail(400), PASS, PASS]
    run = play("""
        - loop:
            max: 4
            until: review.pass
            commit_each_iteration: true
            steps:
              - dispatch: {prompt: Mend it}
              - review: {name: fresh, template: slice}
              - gate: {policy: findings-addressed, review_from: fresh}
    """)
    assert (run.status, len(team.asked("review"))) == ("failed", 4)


def test_a_phase_is_reviewed_on_its_own_work_and_never_on_keys(play, team, sample):
    git(sample, "switch", "-c", "101-slice.top-words")
    write(sample, "old.py", "")
    commit(sample, "Old work")
    git(sample, "switch", "main")
    write(sample, ".gitignore", "")
    write(sample, ".env", "KEY=swordfish\n")
    assert play("implement", slice="101").status == "completed"
    (prompt,) = team.prompts("review")
    assert "stop_words.py" in prompt and "swordfish" not in prompt
    assert git(sample, "status", "--porcelain", ".env", "tally").strip() == "?? .env"


def test_an_ignored_dotenv_does_not_get_in_the_way(play, sample):
    write(sample, ".env", "KEY=swordfish\n")
    assert play("implement", slice="101").status == "completed"


@pytest.mark.parametrize(
    "step",
    [
        "- loop: {max: 1, steps: [{design: {phase: 4, checkpoint: always}}]}",
        "- {onError: continue, review: {template: slice, checkpoint: on-fail}}",
    ],
)
def test_a_tolerated_failure_does_not_skip_its_checkpoint(play, team, step):
    team.edits = False
    team.reviews.append(Fail(400))
    run = play(f"{step}\n- {{id: ship, transform: shipped}}")
    assert "failed: " in run.prompts[0]
    assert run.answer().output == "shipped"


def test_a_checkpoint_after_a_fan_out_hears_the_worst_branch(play, team, monkeypatch):
    usual = Team.__call__

    def by_model(self, seen):
        is_first = "sonnet" in seen.body["model"] and "JSON schema" in seen.prompt
        return FAIL if is_first else usual(self, seen)

    monkeypatch.setattr(Team, "__call__", by_model)
    run = play("""
        - fan_out:
            models: [sonnet, opus]
            inner: {review: {template: slice, model: "{model}"}}
        - summary: {checkpoint: on-fail}
    """)
    assert "ended with FAIL" in run.prompts[0]


def test_a_loops_first_pass_is_not_about_an_earlier_review(play, team):
    play("""
        - review: {template: arch}
        - loop: {max: 1, steps: [{dispatch: {}}, {review: {template: slice}}]}
    """)
    assert f"Under review: {DESIGN}" in team.prompts("work")[0]


def test_reviews_of_different_files_are_all_kept(play, sample):
    play("""
        - review: {name: one, template: code, files: "tally/*.py"}
        - review: {name: two, template: code, files: "tests/*.py"}
    """)
    assert len(list((sample.folder / USER / "reviews").glob("101-*.md"))) == 2


def isolated(command):
    return f"- {{id: all, parallel: {{isolate: worktree, branches: {{a: [{{id: a, run: {command!r}}}]}}}}}}"


def test_a_merge_does_not_overwrite_an_ignored_file(play, sample):
    write(sample, ".env", "mine")
    work = ": > .gitignore; echo theirs > .env; git add .env; git commit -qm Theirs"
    run = play(isolated(work))
    assert "would overwrite the ignored .env" in run.json["error"]
    assert (sample.folder / ".env").read_text() == "mine"


def test_a_repository_inside_a_worktree_is_not_thrown_away(play):
    run = play(
        isolated("git init -q lib; cd lib; touch a; git add a; git commit -qm a")
    )
    kept = Path(run.json["error"].partition(" is a repository with work")[0])
    assert (kept / "a").exists()


def test_a_dependency_may_be_named_by_any_key():
    items = [
        {"id": 2, "dependencies": ["db"]},
        {"id": 1, "name": "db"},
        {"dependencies": 1},
    ]
    assert dependencies(items) == [[1], [], [1]]
