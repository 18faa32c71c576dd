"""Stashes that are made while worktrees are open, which all share git's one list."""

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle.git import worktrees
from tests.support.repositories import commit, git, read, write


@pytest.fixture
def add(repo):
    write(repo, "f", "start\n")
    commit(repo, "Start")

    def add(name, at=repo):
        base, _ = worktrees.find_base(at, merges=True)
        tree = worktrees.add(at, base, "run", f"{name}/", worktrees.WantedBranch())
        return tree, repo.at(tree.path)

    return add


def stash(workspace, text):
    write(workspace, "f", text)
    git(workspace, "stash", "push", "-m", text.strip())


def test_a_persons_newer_stash_is_put_back_and_never_merged(repo, add):
    tree, inside = add("a")
    stash(repo, "private\n")
    listed = git(repo, "stash", "list", "--format=%H %gs")
    git(inside, "stash")
    git(inside, "stash", "pop")
    for _ in range(2):
        with pytest.raises(UserError, match='the stash "On main: private"'):
            worktrees.merge(repo, tree, "a")
        assert git(repo, "stash", "list", "--format=%H %gs") == listed
    git(inside, "checkout", "f")
    assert not worktrees.merge(repo, tree, "a") and read(repo, "f") == "start\n"


def test_two_items_that_pop_each_others_both_fail(repo, add):
    (a, in_a), (b, in_b) = add("a"), add("b")
    stash(in_a, "a\n")
    stash(in_b, "b\n")
    for inside in in_a, in_b:
        git(inside, "stash", "pop")
    for tree, other in (a, "b"), (b, "a"):
        with pytest.raises(UserError, match=f'the stash "On .*: {other}"'):
            worktrees.merge(repo, tree, "item")
    assert len(git(repo, "stash", "list").splitlines()) == 2


def test_the_same_edit_stashed_and_popped_by_each_stops_nothing(repo, add):
    (a, in_a), (b, in_b) = add("a"), add("b")
    for each in in_a, in_b, repo:
        stash(each, "same\n")
        git(each, "stash", "pop")
    for tree in a, b:
        assert worktrees.leave_on_branch(repo, tree, "item", {})
    assert not git(repo, "stash", "list")


def test_an_inner_worktrees_own_stash_stops_nothing(repo, add):
    outer, in_outer = add("outer")
    inner, in_inner = add("inner", in_outer)
    stash(in_inner, "work\n")
    git(in_inner, "switch", "--detach")
    git(in_inner, "stash", "pop")
    git(in_inner, "stash")
    git(in_inner, "switch", inner.branch)
    git(in_inner, "stash", "pop")
    worktrees.merge(in_outer, inner, "inner")
    worktrees.merge(repo, outer, "outer")
    assert read(repo, "f") == "work\n" and not git(repo, "stash", "list")
