"""Which refs, clones and worktrees `squadron gc` removes, with real git and no server."""

import json
import os
import subprocess
import time
import uuid
from types import SimpleNamespace

import pytest
from prefect.exceptions import ObjectNotFound

from squadron_gen.common.errors import UserError
from squadron_gen.common.folders import state_dir
from squadron_gen.lifecycle.git import worktrees
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runs.gc import folders
from squadron_gen.runs.gc.leftovers import RunCheck
from squadron_gen.runs.gc.refs import RemoteRefs
from squadron_gen.runs.gc.stored_results import stored_results
from squadron_gen.runs.summaries import RunFolders
from squadron_gen.runtime.hosting.worker.clones import Clone
from squadron_gen.runtime.journal.stores import Stored
from tests.support.hosts import git

RUN, FLOW, OTHER_FLOW = (str(uuid.uuid4()) for _ in range(3))
COMMIT = "git add -A; git commit -qm Work"


def sh(folder, script):
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True, capture_output=True)


def check(*going, has=(), age=0):
    """`has` are the runs that the server has. It has one flow."""

    def reader(known):
        def read(id):
            if str(id) not in known:
                raise ObjectNotFound(http_exc=None)
            return id

        return read

    client = SimpleNamespace(read_flow_run=reader(has), read_flow=reader([FLOW]))
    return RunCheck(client, going, (), time.time() + 5 - age)


@pytest.fixture
def author(tmp_path, monkeypatch):
    monkeypatch.setenv("SQUADRON_STATE_DIR", str(tmp_path / "state"))
    for role in "AUTHOR", "COMMITTER":
        monkeypatch.setenv(f"GIT_{role}_NAME", "a")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "a@example.com")
    git(tmp_path, "init", "--bare", "--initial-branch=main", "remote.git")
    git(tmp_path, "clone", "remote.git", "author")
    sh(tmp_path / "author", f"echo a > a; {COMMIT}; git push origin HEAD:main")
    return Workspace(tmp_path / "author", os.environ)


def clone_of(author, work="true", flow=FLOW):
    clone = Clone(state_dir() / "work" / RUN, os.environ, flow)
    clone.clone(str(author.folder.with_name("remote.git")))
    clone.start_at(clone.branch_head("main")[1], "main")
    sh(clone.folder, work)
    return clone


def save(clone, earlier=None):
    scanner = clone.scanner({}, clone.branch_head("main")[1])
    return clone.push(clone.state([], scanner)[0], RUN, earlier, scanner)


def refs(author, runs, with_work=False):
    return list(RemoteRefs(author, "origin").leftovers(runs, with_work=with_work))


def on_remote(author):
    return git(author.folder, "ls-remote", "origin", "refs/squadron*")


@pytest.mark.parametrize(
    "work",
    [
        "echo b > a",
        f"git switch -c side; echo b > a; {COMMIT}; git switch main",
        "echo b > a; git stash",
        "echo b > a; git add a; echo a > a",
    ],
)
def test_work_that_is_nowhere_else_stays(author, work):
    save(clone_of(author, work))
    (ref,), (clone,) = refs(author, check(RUN)), folders.clones(check(RUN))
    assert "on no branch" in ref.why_kept and clone.why_kept
    (ref,) = refs(author, check(RUN), with_work=True)
    ref.remove()
    assert not ref.why_kept and not on_remote(author)


def test_a_ref_goes_once_its_files_are_on_a_branch_and_an_unmerged_one_never(author):
    clone = clone_of(author, "echo draft > a")
    earlier = save(clone)
    sh(clone.folder, f"echo b > a; {COMMIT}")
    save(clone, earlier)
    unmerged = f"refs/squadron-unmerged/{RUN}/lost"
    sh(
        author.folder,
        "echo b > a; git commit -qam Squashed; git push origin HEAD:main",
    )
    sh(author.folder, f"git push origin HEAD:{unmerged}")
    local = git(author.folder, "for-each-ref")
    saved, kept = refs(author, check(RUN))
    assert not saved.why_kept and kept.name == unmerged and kept.why_kept
    saved.remove()
    assert on_remote(author).split()[1:] == [unmerged]
    assert git(author.folder, "for-each-ref") == local


@pytest.mark.parametrize(
    "flow", [FLOW, OTHER_FLOW, ""], ids=["ours", "another", "unmarked"]
)
def test_of_a_run_that_prefect_has_deleted_only_this_servers_go(author, flow):
    save(clone_of(author, flow=flow))
    for runs in check(has=[RUN]), check(age=3600):
        assert [*refs(author, runs, with_work=True), *folders.clones(runs)] == []
    found = [*refs(author, check(), with_work=True), *folders.clones(check())]
    assert [not each.why_kept for each in found] == [flow == FLOW] * 2


def test_what_has_changed_since_it_was_shown_stays(author):
    earlier = save(clone := clone_of(author))
    found = [*refs(author, check(RUN)), *folders.clones(check(RUN))]
    sh(clone.folder, "echo new > b")
    save(clone, earlier)
    for each in found:
        with pytest.raises(UserError):
            each.remove()
    assert on_remote(author) and (clone.folder / "b").exists()


def add_worktree(checkout):
    base, _ = worktrees.find_base(checkout, merges=False)
    return worktrees.add(checkout, base, RUN, "all/0/", worktrees.WantedBranch()).path


def test_a_clone_goes_with_its_worktrees_unless_one_has_work(author):
    clone = clone_of(author, f"echo b > a; {COMMIT}; git push origin main")
    inner = add_worktree(Workspace(clone.folder, os.environ))
    (inner / "new").touch()
    assert "uncommitted" in next(folders.clones(check(RUN))).why_kept
    (inner / "new").unlink()
    next(folders.clones(check(RUN))).remove()
    folders.empty_trash()
    assert not list(state_dir().glob("*/*"))


@pytest.mark.parametrize(
    ("work", "why"),
    [
        ("true", None),
        ("touch b", "uncommitted"),
        (f"touch b; {COMMIT}", "never merged"),
    ],
)
def test_a_local_runs_worktree(author, work, why):
    sh(folder := add_worktree(author), work)
    (found,) = folders.left_worktrees([(RUN, RunFolders([str(folder)], None))])
    (forks,) = folders.left_worktrees([(RUN, RunFolders([], str(folder)))])
    assert forks.why_kept
    if why:
        assert why in found.why_kept
    else:
        found.remove()
        assert not folder.exists() and not worktrees.listed(author)


def test_only_a_records_own_reference_names_a_stored_file():
    reference = {"block": "b", "path": f"squadron-{'0' * 32}.json"}
    whole = json.dumps({"stored": reference})
    inputs = {
        "sq-end-1": json.dumps({"parts": ["sq-part-x-", 2]}),
        "sq-part-x-0": whole[:20],
        "sq-part-x-1": whole[20:],
        "sq-step-1": json.dumps({"result": {"output": {"stored": reference}}}),
        "sq-step-2": json.dumps({"stored": {"block": "b", "path": "../notes.txt"}}),
    }
    found = stored_results({key: Stored(text, 0) for key, text in inputs.items()})
    assert list(found) == [tuple(reference.values())]
