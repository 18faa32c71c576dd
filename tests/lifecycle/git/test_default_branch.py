"""What a code review compares with, in repositories and clones of every shape."""

import pytest

from squadron_gen.common.errors import UserError
from tests.support.builders import make_ready
from tests.support.repositories import clone, commit, git, prepare, subjects, write


def with_feature(workspace, default):
    """Leaves `default` checked out, one commit past where `feature` left it."""
    git(workspace, "branch", "-m", default)
    write(workspace, "earlier.py", "")
    commit(workspace, "Earlier")
    git(workspace, "switch", "-c", "feature")
    write(workspace, "feature.py", "")
    commit(workspace, "Feature")
    git(workspace, "switch", default)
    write(workspace, "later.py", "")
    commit(workspace, "Later")


def reviewed(workspace, **inputs):
    return prepare(workspace, "code", inputs, reads_files=True).blank.documents


@pytest.mark.parametrize("default", ["main", "master", "develop", "trunk"])
def test_a_branch_is_compared_with_the_default_one(sample, default):
    with_feature(sample, default)
    git(sample, "switch", "feature")
    assert reviewed(sample) == ("feature.py",)


def test_the_remote_says_which_is_the_default(sample):
    git(sample, "branch", "stale")
    with_feature(sample, "next")
    git(sample, "branch", "-m", "stale", "main")
    copy = clone(sample)
    git(copy, "switch", "main")
    git(copy, "switch", "feature")
    assert reviewed(copy) == ("feature.py",)


@pytest.mark.parametrize("inputs", [{}, {"diff": "main...HEAD"}])
def test_a_detached_clone_needs_no_local_branch(sample, inputs):
    with_feature(sample, "main")
    copy = clone(sample)
    git(copy, "switch", "--detach", "origin/feature")
    git(copy, "branch", "-D", "main")
    git(copy, "remote", "set-head", "origin", "--delete")
    assert reviewed(copy, **inputs) == ("feature.py",)


def test_a_local_branch_that_lags_adds_no_work_of_others(sample):
    with_feature(sample, "main")
    copy = clone(sample)
    git(copy, "switch", "feature")
    git(copy, "branch", "--force", "main", "main~2")
    assert reviewed(copy) == ("feature.py",)


@pytest.mark.parametrize(
    ("options", "inputs", "cause"),
    [
        (["--single-branch"], {}, "cannot tell which branch is the default"),
        (["--depth=1", "--no-single-branch"], {}, "git fetch --unshallow"),
        (["--depth=1", "--no-single-branch"], {"diff": "main..."}, "too shallow"),
    ],
)
def test_a_clone_that_cannot_show_the_change_says_so(sample, options, inputs, cause):
    with_feature(sample, "main")
    with pytest.raises(UserError, match=cause):
        reviewed(clone(sample, "--branch=feature", *options), **inputs)


def test_an_integration_branch_that_is_not_there_is_named(sample):
    write(sample, ".context-forge.toml", 'git.integration_branch = "next"')
    commit(sample, "Configure")
    with pytest.raises(UserError, match='no branch "next" to compare with'):
        reviewed(sample)


def test_the_only_branch_is_reviewed_as_it_stands(sample):
    git(sample, "branch", "-m", "stable")
    (warning,) = prepare(sample, "code", {}, reads_files=True).blank.warnings
    assert "reviewed as it stands" in warning


def test_slices_merge_into_the_default_branch(play, builders, sample):
    make_ready(sample)
    git(sample, "branch", "-m", "develop")
    assert play("implement-plan", plan="100").status == "completed"
    assert len(subjects(sample, "--merges", "develop")) == 3
