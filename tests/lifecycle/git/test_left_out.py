"""What no commit takes: files with keys, and repositories inside the tree."""

import os
from pathlib import Path

import pytest

from squadron_gen.lifecycle.git import staging
from squadron_gen.lifecycle.git.commits import commit_all
from tests.support.keys import PRIVATE_KEY
from tests.support.repositories import (
    add_submodule,
    commit,
    git,
    new_repository,
    tracked,
    write,
)

KEYS = [".env.local", ".env.production", "a b/.env", "deploy/prod.env", "id_rsa"]
HARMLESS = [".env.example", ".env.local.sample", "id_rsa.pub", "environment.py"]
ROUND = """
- loop:
    max: 1
    commit_each_iteration: true
    steps:
      - {id: work, run: '%s'}
"""
APART = (
    "- {id: all, parallel: {isolate: worktree, branches: {a: [{id: a, run: '%s'}]}}}"
)


def test_a_round_leaves_out_keys_and_says_so(play, sample):
    before = tracked(sample)
    for name in KEYS:
        write(sample, name, "KEY=swordfish\n")
    run = play(ROUND % f"true > .gitignore; touch work {' '.join(HARMLESS)}")
    assert tracked(sample) - before == {"work", *HARMLESS}
    (warning,) = [text for text in run.notices if "left out" in text]
    assert all(name in warning for name in KEYS)
    assert not staging.uncommitted(sample)


def test_no_review_is_shown_them(play, team, sample):
    write(sample, ".env.local", "KEY=swordfish\n")
    assert play("implement", slice="101").status == "completed"
    assert "swordfish" not in team.prompts("review")[0]


@pytest.mark.parametrize("command", ["touch work", "touch work; git add -A"])
def test_certificates_and_logins_are_left_out_staged_or_not(play, sample, command):
    before = tracked(sample)
    for name in "server.pem", "credentials.json", ".npmrc":
        write(sample, name, "made up\n")
    write(sample, "deploy_key", PRIVATE_KEY)
    assert play(ROUND % command).status == "completed"
    assert tracked(sample) - before == {"work"}


def test_the_setting_adds_to_the_list(repo):
    write(repo, ".squadron.toml", 'key_files = "licence.dat"\n')
    write(repo, "deep/licence.dat", "made up\n")
    commit_all(repo, "All")
    assert tracked(repo) == {".squadron.toml"}


@pytest.mark.parametrize("move", ["mv", "git mv"])
def test_a_committed_one_may_move(play, sample, move):
    write(sample, "old/server.pem", PRIVATE_KEY)
    commit(sample, "Add a fixture")
    play(ROUND % f"{move} old new")
    assert "new/server.pem" in tracked(sample)


def test_one_that_a_person_has_committed_is_committed_from_then_on(play, sample):
    write(sample, ".env.test", "A=1\n")
    commit(sample, "Add the settings for tests")
    assert not play(ROUND % "echo A=2 > .env.test").notices
    assert git(sample, "show", "HEAD:.env.test") == "A=2"


@pytest.mark.parametrize("command", ["git clone -q . lib/x", "git init -q lib/x"])
def test_a_repository_inside_the_tree_is_left_out(play, sample, command):
    before = tracked(sample)
    run = play(ROUND % f"{command}; touch lib/work")
    assert tracked(sample) - before == {"lib/work"}
    assert any("lib/x" in text and "git submodule add" in text for text in run.notices)


def test_edits_inside_a_submodule_are_reported(play, sample):
    add_submodule(sample, new_repository(sample, "lib"), "lib")
    run = play(ROUND % "echo more >> lib/file; touch work")
    assert run.status == "completed" and "work" in tracked(sample)
    assert any("inside the submodule lib" in text for text in run.notices)


def test_keys_made_in_a_worktree_outlast_it(play, sample):
    run = play(APART % "echo KEY=1 > .env.local; touch work")
    assert sample.exists("work") and ".env.local" not in tracked(sample)
    (moved,) = [
        text.partition(" moved to ")[2].partition(", since")[0]
        for text in run.notices
        if "moved" in text
    ]
    assert Path(moved, ".env.local").read_text() == "KEY=1\n"


def test_every_name_of_a_file_is_committed(repo):
    names = [b"caf\xe9", "é".encode(), b'"q"', b"a\nb", b":(top)x", b"*", b"-n", b"x "]
    for name in names:
        (repo.folder / os.fsdecode(name)).touch()
    assert commit_all(repo, "All").committed
    assert len(tracked(repo)) == len(names) and not git(repo, "status", "--porcelain")


def test_other_spellings_of_a_file_of_keys_are_left_out(repo):
    for name in ".env-local", ".env_prod", ".env~", ".envrc.local", ".env-example":
        write(repo, name, "KEY=swordfish\n")
    commit_all(repo, "All")
    assert tracked(repo) == {".env-example"}


def test_a_repository_that_a_step_staged_is_left_out(play, sample):
    source = new_repository(sample, "lib").folder
    proper = f"git -c protocol.file.allow=always submodule add {source} proper"
    run = play(ROUND % f"git clone -q {source} copy; {proper}; git add -A")
    (warning,) = [text for text in run.notices if "left out" in text]
    assert "copy" in warning and "proper" not in warning
    assert tracked(sample) & {"copy", "proper"} == {"proper"}
