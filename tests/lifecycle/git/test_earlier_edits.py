"""A run's commits hold its own work, and nothing that was uncommitted before it."""

import json

import pytest

from tests.support.repositories import DESIGN, append, commit, git, read, write

LINES = "one\ntwo\nthree\n"


@pytest.fixture
def edit(repo, offline):
    """Runs each command, with a commit after it, in a repository with the file `f`."""
    write(repo, "f", LINES)
    commit(repo, "Start")

    def run(*commands):
        steps = [
            step
            for n, command in enumerate(commands)
            for step in (
                {"id": f"a{n}", "run": command},
                {"id": f"c{n}", "commit": "Work"},
            )
        ]
        text = json.dumps({"name": "main", "steps": steps})
        return offline(text, cwd=str(repo.folder))

    return run


def files_of(repo, revision="HEAD"):
    return git(repo, "show", "--name-only", "--format=", revision).split()


def test_earlier_edits_stay_as_they_were_staged_or_not(repo, edit):
    for name in "staged", "gone", "only-staged", ".env":
        write(repo, name, "old\n")
    commit(repo, "More")
    for name in "f", "staged", "only-staged", "new", "added", ".env", "key.pem":
        write(repo, name, "mine\n")
    git(repo, "add", "staged", "only-staged", "added", "key.pem")
    write(repo, "only-staged", "old\n")
    (repo.folder / "gone").unlink()
    write(repo, "large", "0" * 11_000_000)
    before = git(repo, "status", "--porcelain")
    run = edit("echo run > made", "true")
    assert files_of(repo) == ["made"] and not run.output["committed"]
    assert git(repo, "status", "--porcelain") == before
    assert not run.warnings


@pytest.mark.parametrize(
    ("mine", "commands", "committed"),
    [
        (LINES + "mine\n", ["echo a >> f", "echo b >> f"], LINES + "a\nb\n"),
        ("mine\ntwo\nthree\n", ["sed -i s/two/2/ f"], "one\n2\nthree\n"),
        ("one\nthree\n", ["echo a >> f", "git checkout f"], LINES + "a\n"),
        ("one\nmine\nthree\n", ["sed -i s/mine/2/ f"], "one\n2\nthree\n"),
        (LINES + "mine\n", ["git commit -qam Mine; echo a >> f"], LINES + "mine\na\n"),
        (LINES + "mine\r\n", ["git add -A; sed -i 1d f"], "two\nthree\n"),
    ],
)
def test_in_a_file_that_both_changed_only_the_runs_lines_are_taken(
    repo, edit, mine, commands, committed
):
    write(repo, "f", mine)
    assert edit(*commands).status == "completed"
    assert git(repo, "show", "HEAD:f") + "\n" == committed


def test_what_was_staged_of_such_a_file_stays_staged(repo, edit):
    write(repo, "f", "staged\n" + LINES)
    git(repo, "add", "f")
    append(repo, "f", "unstaged\n")
    edit("sed -i s/two/2/ f")
    assert git(repo, "show", "HEAD:f") == "one\n2\nthree"
    assert git(repo, "show", ":f") == "staged\none\n2\nthree"
    assert read(repo, "f") == "staged\none\n2\nthree\nunstaged\n"


def test_a_renamed_file_leaves_its_earlier_edit_behind(repo, edit):
    append(repo, "f", "mine\n")
    edit("mv f g")
    assert git(repo, "show", "HEAD:g") + "\n" == LINES and "mine" in read(repo, "g")


@pytest.mark.parametrize("name", ["f", "untracked"])
def test_lines_that_both_changed_stop_the_commit(repo, edit, name):
    write(repo, name, "one\ntwo # mine\nthree\n")
    run = edit(f"sed -i s/two/2/ {name}; touch other")
    assert f"changed lines of {name} that were edited" in run.json["error"]
    assert git(repo, "log", "--format=%s") == "Start"
    git(repo, "add", name)
    git(repo, "commit", "-m", "Both")
    assert run.resume().status == "completed" and files_of(repo) == ["other"]


def test_a_document_that_the_run_revises_is_committed_whole(repo, edit):
    write(repo, DESIGN, "My draft.\nMore of it.\n")
    run = edit(f"sed -i s/draft/design/ {DESIGN}")
    assert git(repo, "show", f"HEAD:{DESIGN}") == "My design.\nMore of it."
    assert "built on the uncommitted edits" in run.notices[0]


def test_a_round_and_a_devlog_leave_them_too(play, sample):
    write(sample, "DEVLOG.md", "# Devlog\n\nOld.\n")
    commit(sample, "Log")
    for name in "DEVLOG.md", "README.md":
        append(sample, name, "mine\n")
    steps = """
    - loop:
        max: 1
        commit_each_iteration: true
        steps: [{id: a, run: touch made}]
    - devlog: {mode: explicit, content: Done, slice: "101"}
    """
    assert play(steps).status == "completed"
    assert (files_of(sample, "HEAD~"), files_of(sample)) == (["made"], ["DEVLOG.md"])
    assert "mine" not in git(sample, "log", "-2", "--patch")
    assert git(sample, "diff", "--name-only").split() == ["DEVLOG.md", "README.md"]


def test_work_in_a_repository_that_a_step_makes_is_all_the_runs(plain, offline):
    text = """
    name: main
    steps:
      - {id: make, run: git init -q -b main; echo run > f}
      - {id: save, commit: Work}
    """
    assert offline(text, cwd=str(plain.folder)).output["committed"]
    assert files_of(plain) == ["f"]
