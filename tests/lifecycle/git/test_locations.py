"""What git has said about a checkout is used again only while it holds."""

import shutil

from squadron_gen.lifecycle import git as ours
from squadron_gen.lifecycle.git import snapshots
from squadron_gen.runtime.session.checkout import read_branches
from tests.support.repositories import git, new_repository


def test_a_checkout_that_is_made_bare_or_removed_is_none(plain):
    made = new_repository(plain, "made")
    assert ours.is_repository(made)
    git(made, "config", "core.bare", "true")
    assert not ours.is_repository(made)
    git(made, "config", "core.bare", "false")
    assert ours.is_repository(made)
    shutil.rmtree(made.folder / ".git")
    assert not ours.is_repository(made)


def test_a_worktree_that_git_has_forgotten_is_none(plain):
    made = new_repository(plain, "made")
    git(made, "worktree", "add", str(plain.folder))
    assert ours.is_repository(plain)
    shutil.rmtree(made.folder / ".git" / "worktrees")
    assert not ours.is_repository(plain)


def test_a_folder_that_becomes_a_checkout_has_its_own_top(repo):
    (inner := repo.at(repo.folder / "inner")).folder.mkdir()
    assert ours.root(inner) == repo.folder
    git(inner, "init")
    assert ours.root(inner) == inner.folder


def test_variables_and_the_users_settings_move_gits_files(repo, home):
    assert ours.git_path(repo, "index") == repo.folder / ".git" / "index"
    apart = repo.with_env(GIT_INDEX_FILE=str(home / "index"))
    assert ours.git_path(apart, "index") == home / "index"
    assert ours.git_path(repo, "hooks") == repo.folder / ".git" / "hooks"
    git(repo, "config", "--global", "core.hooksPath", str(home))
    assert ours.git_path(repo, "hooks") == home


def test_snapshots_see_hooks_that_have_moved(repo, home):
    for folder in home / "first", home / "second":
        git(repo, "config", "--global", "core.hooksPath", str(folder))
        with snapshots.taking_snapshots(repo, are_kept=True) as series:
            assert series.git_path("hooks") == folder


def test_each_switch_of_branch_is_seen(plain):
    made, seen = new_repository(plain, "made"), []
    for words in ["main"], ["-c", "work"], ["--detach"], ["main"]:
        git(made, "switch", *words)
        seen += read_branches(str(made.folder), ["."]).values()
    assert seen == ["main", "work", "", "main"]


def test_without_git_there_is_no_repository(repo):
    assert ours.baseline(repo.with_env(PATH=str(repo.folder))) is None
    assert ours.baseline(repo) == git(repo, "hash-object", "-t", "tree", "/dev/null")
