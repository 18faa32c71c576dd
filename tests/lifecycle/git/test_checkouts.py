"""Worktrees, merges and squashes beside odd branches, detached HEADs and submodules."""

import pytest

from tests.support.builders import leftovers, make_ready
from tests.support.repositories import (
    DESIGN,
    add_submodule,
    append,
    commit,
    git,
    new_repository,
    read,
    subjects,
    tracked,
)

APART = """
- id: both
  parallel:
    isolate: worktree
    branches:
      a: [{id: a, run: '%s'}]
      b: [{id: b, run: touch b}]
"""
BUMP = "cd lib; echo second >> file; git commit -qam Second"


@pytest.fixture
def lib(sample):
    """A submodule with one inside it, whose remotes are gone."""
    source, inner = new_repository(sample, "lib"), new_repository(sample, "inner")
    add_submodule(source, inner, "in ner")
    added = add_submodule(sample, source, "lib")
    for each in source, inner:
        each.folder.rename(f"{each.folder}-gone")
    return added


def test_worktrees_beside_a_branch_called_squadron(play, sample):
    git(sample, "switch", "-c", "squadron")
    assert play(APART % "touch a").status == "completed"
    assert {"a", "b"} <= tracked(sample, "squadron")
    assert git(sample, "branch", "--format=%(refname:short)").split() == [
        "main",
        "squadron",
    ]


def test_worktrees_on_a_detached_head(play, sample):
    git(sample, "switch", "--detach")
    run = play(APART % "touch a")
    assert {"a", "b"} <= tracked(sample) - tracked(sample, "main")
    assert not leftovers(sample)
    assert any("HEAD is detached" in text for text in run.notices)


def test_a_detached_head_that_has_moved_away_is_not_merged_into(play, sample):
    git(sample, "commit", "--allow-empty", "-m", "Second")
    git(sample, "switch", "--detach")
    run = play(APART % f"touch a; git -C {sample.folder} switch -q --detach HEAD^")
    assert "switch back" in run.json["error"] and not sample.exists("a")


def test_a_worktree_has_the_submodules(play, sample, lib):
    steps = APART % 'git submodule update --init && cat lib/file "lib/in ner/file" > a'
    assert play(steps).status == "completed"
    assert read(sample, "a") == "first\nfirst\n"
    assert not leftovers(sample) and not git(sample, "status", "--porcelain")
    assert git(lib, "rev-parse", "--show-toplevel") == str(lib.folder)


def test_a_commit_in_a_worktrees_submodule_arrives(play, sample, lib):
    run = play(APART % BUMP)
    assert run.status == "completed" and subjects(lib)[-1] == "Second"
    assert git(sample, "rev-parse", "HEAD:lib") == git(lib, "rev-parse", "HEAD")
    assert any("have not been pushed" in text for text in run.notices)


def test_uncommitted_edits_in_a_worktrees_submodule_are_kept(play, lib):
    run = play(APART % "echo second >> lib/file")
    assert "work that exists nowhere else" in run.json["error"]


def test_a_submodule_follows_a_slices_branch(play, sample, lib):
    make_ready(sample)
    first = git(lib, "rev-parse", "HEAD")
    play(f"""
        - branch: {{op: enter}}
        - {{id: bump, run: "{BUMP}"}}
        - branch: {{op: enter, slice: "102"}}
        - implement: {{phase: 6, slice: "102"}}
    """)
    assert git(sample, "rev-parse", "102-slice.stop-words:lib") == first
    assert git(sample, "rev-parse", "101-slice.top-words:lib") != first


def test_a_squash_beside_a_tag_called_squash_backup(play, sample):
    git(sample, "tag", "squash-backup")
    for text in "ab":
        append(sample, DESIGN, text)
        commit(sample, text)
    done = play("- squash: {kind: slice}").output
    assert subjects(sample, done["backup"]) == ["Start", "a", "b"]
