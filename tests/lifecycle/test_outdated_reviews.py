"""A subject's latest review is outdated only by a change to that subject."""

import pytest

from tests.support.builders import make_ready
from tests.support.repositories import DESIGN, append, commit, git, write

PUSH = '- {id: push, run: "true || git push"}\n'
WORK = "- {id: work, run: echo N = 1 > tally/new.py}\n"
CODE = WORK + "- review: {name: look, template: code}\n"
FILES = WORK + "- review: {name: look, template: code, files: 'tally/*.py'}\n"
DOCUMENT = "- review: {name: look, template: slice}\n"


def edit(name):
    return f"- {{id: edit, run: echo More >> {name}}}\n"


@pytest.mark.parametrize(
    "review, name",
    [
        (CODE, "tally/new.py"),
        (CODE, "unseen.py"),
        (FILES, "tally/other.py"),
        (DOCUMENT, DESIGN),
    ],
    ids=["code", "a new file", "files", "document"],
)
def test_a_change_to_the_subject_is_asked_about_once(play, team, review, name):
    run = play(review + edit(name) + PUSH + PUSH.replace("id: push", "id: again"))
    assert f'the review "look" is outdated: {name} has changed' in run.prompts[0]
    assert run.problems == run.resume().problems == [("outdated", "look")]
    assert (run.answer().status, run.problems) == ("completed", [])
    assert (run.resume().problems, len(team.asked("review"))) == ([], 1)


@pytest.mark.parametrize(
    "review, name",
    [(CODE, DESIGN), (CODE, "DEVLOG.md"), (FILES, "README.md"), (DOCUMENT, "tally/new.py")],
    ids=["design", "devlog", "other files", "code"],
)  # fmt: skip
def test_a_change_to_anything_else_asks_nothing(play, review, name):
    run = play(review + edit(name) + PUSH)
    assert (run.status, run.problems) == ("completed", [])


def test_a_later_review_of_the_subject_takes_its_place(play):
    again = "- review: {name: again, template: code}\n"
    assert play(CODE + edit("tally/new.py") + again + PUSH).status == "completed"


def test_a_gate_lists_it_after_an_edit_made_while_it_waited(play, sample):
    run = play(CODE + "- {id: approve, gate: Push?}\n" + PUSH)
    assert run.prompts == ["Push?"]
    run.decide()
    append(sample, "tally/new.py", "M = 2\n")
    assert '"look" is outdated: tally/new.py has changed' in run.resume().prompts[0]
    assert (run.answer().status, run.problems) == ("completed", [])


def test_the_question_is_withdrawn_once_the_edit_is_undone(play, sample):
    run = play(CODE + edit("tally/new.py") + PUSH + "- {id: last, gate: Done?}\n")
    write(sample, "tally/new.py", "N = 1\n")
    assert run.resume().prompts == ["Done?"]
    assert (run.answer().status, run.problems) == ("completed", [])


@pytest.mark.parametrize("keys", ["", "isolate: worktree, maxConcurrent: 2,"])
def test_items_do_not_outdate_one_anothers_reviews(play, sample, keys):
    git(sample, "rm", "-r", "project-documents")
    commit(sample, "Keep no documents")
    steps = '[{id: work, run: "echo N > tally/${item}.py"}, {review: {name: look, template: code, slice: ""}}]'
    loop = f"- {{id: all, loop: {{over: [a, b], {keys} steps: {steps}}}}}\n"
    run = play(loop + PUSH + edit("tally/b.py") + PUSH.replace("id: push", "id: again"))
    assert run.statuses.get("push") == "completed", run.prompts
    assert "is outdated: tally/b.py has changed" in run.prompts[0]


@pytest.mark.parametrize(
    "pipeline, questions", [("slice", 1), ("P456", 0), ("implement-plan", 0)]
)
def test_a_good_run_asks_only_what_its_pipeline_does(
    play, builders, sample, pipeline, questions
):
    if pipeline == "implement-plan":
        make_ready(sample)
    run = play(pipeline, **{"plan": "100"} if "plan" in pipeline else {"slice": "101"})
    for _ in range(questions):
        assert "Open problem" not in run.prompts[0]
        run.answer()
    assert (run.status, run.problems) == ("completed", []), run.json
    assert builders.built


def test_a_run_that_changes_what_a_review_passed_ends_with_a_problem(play, sample):
    run = play(CODE + edit("tally/new.py"))
    assert (run.status, run.problems) == ("completed", [("outdated", "look")])
    assert run.resume().problems == [("outdated", "look")]


@pytest.mark.parametrize(
    "then",
    [
        edit("report.txt"),
        PUSH + edit("tally/new.py"),
        "- {id: keep, run: git switch -c a; git add -A; git commit -m A; git switch -c b HEAD~}\n",
    ],
    ids=["a report", "after shipping", "another branch"],
)
def test_a_run_that_leaves_the_passed_files_alone_ends_well(play, sample, then):
    run = play(CODE + then)
    assert (run.status, run.problems) == ("completed", [])
    append(sample, "README.md", "Later\n")
    write(sample, "tally/new.py", "N = 2\n")
    assert run.resume().problems == []
