"""A known secret is kept out of the names of committed files too."""

from dataclasses import replace

import pytest

from squadron_gen.lifecycle.git.commits import commit_all
from squadron_gen.lifecycle.git.pushing import refuse_secrets
from squadron_gen.lifecycle.git.secret_scan import Scanner, SecretFound
from squadron_gen.lifecycle.git.staging import tree_to_push
from tests.support.repositories import commit, git, tracked, write

SECRET = "made-up-5ecret"


@pytest.fixture
def guarded(sample):
    return replace(sample, secrets={"TOKEN": SECRET})


@pytest.mark.parametrize("name", [f"out?token={SECRET}", f"cache/{SECRET}/a.txt"])
def test_such_a_file_is_neither_committed_nor_pushed(guarded, name):
    write(guarded, name, "harmless")
    with pytest.raises(SecretFound, match="the secret TOKEN in its name") as refusal:
        commit_all(guarded, "Next")
    # A worker writes these words to Prefect's logs as they are.
    assert name.replace(SECRET, "***") in str(refusal.value)
    assert SECRET not in str(refusal.value)
    assert name not in tracked(guarded)
    assert SECRET not in git(guarded, "ls-tree", "-r", tree_to_push(guarded))


def test_one_that_a_person_has_committed_can_be_edited(guarded):
    write(guarded, SECRET, "one")
    commit(guarded, "By hand")
    write(guarded, SECRET, "two")
    commit_all(guarded, "Next")
    assert git(guarded, "show", f"HEAD:{SECRET}").strip() == "two"


@pytest.mark.parametrize("name", [SECRET, f"tally/{SECRET}", f"{SECRET}/inner"])
def test_in_a_steps_own_commit_the_name_is_blamed(guarded, name):
    base = git(guarded, "rev-parse", "HEAD")
    write(guarded, name, "harmless")
    commit(guarded, "By a step")
    with pytest.raises(SecretFound, match="^a file's name in a commit") as refusal:
        refuse_secrets(guarded, Scanner(guarded, base), "HEAD", [base])
    assert SECRET not in str(refusal.value)
