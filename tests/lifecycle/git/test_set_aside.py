"""What an item of an `each` leaves behind when it fails."""

from pathlib import Path

import pytest

from tests.support.builders import leftovers, make_ready
from tests.support.repositories import commit, git, program, read, tracked, write

EACH = """
- each:
    name: all
    source: [bad, good]
    as: job
    on_item_failure: continue
    steps:
      - id: work
        run: if [ ${job} = bad ]; then %s; exit 1; fi; touch good
      - loop: {max: 1, commit_each_iteration: true, steps: [{id: rest, run: "true"}]}
"""
MESS = "echo bad >> README.md; mkdir -p new; touch 'new/é *'; git add new; rm tally/counting.py"


def report(run):
    return run.outcome.steps["all report"].output


def changes(workspace, revision):
    options = ("--format=", "--name-status", "--no-renames")
    return git(workspace, "-c", "core.quotePath=false", "show", *options, revision)


def test_the_next_item_does_not_commit_them(play, sample):
    run = play(EACH % MESS)
    assert changes(sample, "HEAD") == "A\tgood"
    assert not git(sample, "status", "--porcelain")
    branch = report(run)["items"][0]["branch"]
    assert changes(sample, branch) == "M\tREADME.md\nA\tnew/é *\nD\ttally/counting.py"
    assert branch in Path(report(run)["file"]).read_text()
    assert "branch" not in report(run)["items"][1]


def test_what_was_there_before_the_item_stays(play, sample):
    write(sample, "README.md", "mine\n")
    write(sample, "notes", "mine\n")
    write(sample, ".env.local", "KEY=1\n")
    run = play(EACH % "echo bad >> README.md")
    assert read(sample, "README.md") == read(sample, "notes") == "mine\n"
    branch = report(run)["items"][0]["branch"]
    assert git(sample, "show", f"{branch}:README.md") == "mine\nbad"
    assert changes(sample, branch) == "M\tREADME.md" and sample.exists(".env.local")


def test_what_the_item_committed_stays(play, sample):
    play(EACH % "echo one > a; git add a; git commit -qm A; echo two >> a")
    assert read(sample, "a") == "one\n" and changes(sample, "HEAD") == "A\tgood"


def test_a_command_that_commits_counts_too(play, sample):
    own = "      - {id: save, run: git add -A && git commit -qm save}\n"
    play((EACH % MESS).rpartition("      - loop")[0] + own)
    assert changes(sample, "HEAD") == "A\tgood"


def test_a_pipeline_that_never_commits_keeps_them(play, sample):
    play((EACH % "echo why > log").rpartition("      - loop")[0])
    assert read(sample, "log") == "why\n" and not leftovers(sample)


def test_an_item_that_edited_nothing_leaves_no_branch(play, sample):
    assert "branch" not in report(play(EACH % "true"))["items"][0]
    assert not leftovers(sample)


def test_the_branch_of_a_failed_worktree_is_reported(play, sample):
    run = play(
        (EACH % "touch bad").replace(
            "    steps:", "    isolate: worktree\n    steps:", 1
        )
    )
    assert "bad" in tracked(sample, report(run)["items"][0]["branch"]) - tracked(sample)


def test_a_refused_slice_does_not_hold_up_the_next(play, builders, sample):
    make_ready(sample)
    program(sample, ".git/hooks/pre-commit", "! test -e tally/slice_101.py")
    items = (
        play("implement-plan", plan="100")
        .outcome.steps["slices report"]
        .output["items"]
    )
    assert [item["outcome"] for item in items] == ["flagged", "passed", "passed"]
    kept = tracked(sample, items[0]["branch"]) - tracked(sample, "main")
    assert "tally/slice_101.py" in kept


def test_a_slices_own_branch_keeps_its_work(play, builders, sample):
    make_ready(sample)
    run = play("""
        - each:
            name: all
            source: ["101"]
            as: slice
            on_item_failure: continue
            steps: [{branch: {op: enter}}, {id: work, run: touch begun; false}]
    """)
    assert report(run)["items"][0]["branch"] == "101-slice.top-words"
    assert "begun" in tracked(sample, "101-slice.top-words")


@pytest.mark.parametrize("staging", ["true", "git add -A"])
def test_files_that_the_item_stopped_ignoring_stay(play, sample, staging):
    write(sample, ".gitignore", "data/\n")
    write(sample, "data/.gitignore", "old\n")
    write(sample, "data/db", "mine\n")
    run = play(EACH % f"echo other > .gitignore; {staging}")
    assert read(sample, "data/db") == "mine\n" and sample.exists("data/.gitignore")
    assert changes(sample, report(run)["items"][0]["branch"]) == "M\t.gitignore"


def test_files_that_only_the_item_ignored_go_with_it(play, sample):
    run = play(EACH % "mkdir -p web/out; echo out > web/.gitignore; touch web/out/x")
    assert changes(sample, "HEAD") == "A\tgood"
    branch = report(run)["items"][0]["branch"]
    assert changes(sample, branch) == "A\tweb/.gitignore\nA\tweb/out/x"


def test_a_file_and_a_folder_may_have_changed_places(play, sample):
    swap = "rm -r README.md tally; mkdir README.md; touch README.md/x tally"
    run = play(EACH % swap)
    assert changes(sample, "HEAD") == "A\tgood" and not git(sample, "status", "-s")
    branch = report(run)["items"][0]["branch"]
    assert {"README.md/x", "tally"} <= tracked(sample, branch)


def test_git_needs_no_identity_of_its_own(play, sample, home):
    (home / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    save = "git add -A; git -c user.name=CI -c user.email=ci@example.com commit -qm A"
    each = (EACH % "touch bad").rpartition("      - loop")[0]
    run = play(f"{each}      - {{id: save, run: {save}}}")
    assert run.status == "completed" and changes(sample, "HEAD") == "A\tgood"
    assert changes(sample, report(run)["items"][0]["branch"]) == "A\tbad"


def test_what_was_staged_before_the_item_stays_staged(play, sample):
    write(sample, "README.md", "staged\n")
    git(sample, "add", "README.md")
    write(sample, "README.md", "mine\n")
    play(EACH % "echo bad >> README.md; git add -A")
    assert git(sample, "show", ":README.md") == "staged"
    assert read(sample, "README.md") == "mine\n"


@pytest.mark.parametrize(
    ("first", "then", "name", "left"),
    [
        ("echo a >> f", "true", "f", "one\nmine\na\n"),
        ("echo a >> f", "echo bad >> f", "f", "one\nmine\na\n"),
        ("mv f g", "echo bad >> g", "g", "one\nmine\n"),
        ("echo a >> f; git commit -qam All", "echo bad >> f", "f", "one\nmine\na\n"),
    ],
)
def test_earlier_lines_stay_in_a_file_that_the_item_committed(
    play, sample, first, then, name, left
):
    write(sample, "f", "one\n")
    commit(sample, "One")
    write(sample, "f", "one\nmine\n")
    run = play(f"""
        - each:
            name: all
            source: [bad]
            as: job
            on_item_failure: continue
            steps:
              - {{id: work, run: "{first}"}}
              - {{id: save, commit: Work}}
              - {{id: more, run: "{then}; false"}}
    """)
    assert read(sample, name) == left
    assert ("branch" in report(run)["items"][0]) == ("bad" in then)
