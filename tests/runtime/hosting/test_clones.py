"""A clone's state goes through the remote and comes back whole, or the run stops."""

import os
import shutil
import subprocess

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle.git.pushing import TOKEN
from squadron_gen.lifecycle.git.secret_scan import SecretFound
from squadron_gen.runtime.hosting.worker.workspace import (
    CloneSource,
    CloneSync,
    WorkspaceSync,
)
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.task.context import RunChannel, TaskContext
from squadron_gen.runtime.values.environment import StepEnvironment
from tests.support.doubles import GitHost
from tests.support.hosts import git
from tests.support.keys import PRIVATE_KEY

SECRET = "made-up-5ecret"
WHO = {
    f"GIT_{role}_{part}": "tester"
    for role in ("AUTHOR", "COMMITTER")
    for part in ("NAME", "EMAIL")
}
LOOK = """
git status --porcelain --branch; git diff; git diff --cached; git stash list --format=%H
git for-each-ref refs/heads refs/tags; git rev-parse HEAD
find . -path ./.git -prune -o ! -type d -printf '%p %M %l\\n' -type f -exec cksum {} + | sort
"""


def sh(folder, script):
    env = os.environ | WHO
    return subprocess.check_output(["sh", "-ec", script], cwd=folder, env=env)


class Passes:
    """The passes of one run, each as if on a new worker."""

    def __init__(self, folder):
        self.author, self.remote = folder / "author", folder / "remote.git"
        git(folder, "init", "--bare", "--initial-branch=main", self.remote)
        git(folder, "init", "--initial-branch=main", self.author)
        git(self.author, "remote", "add", "origin", self.remote)
        self.commit("echo a > a; echo b > b; echo '*.log' > .gitignore")
        self.journal, self.turn = Journal(), 0
        self.source, self.env = CloneSource(str(self.remote)), dict(os.environ)

    def commit(self, script):
        sh(
            self.author,
            f"{script}; git add -A; git commit -qm Next; git push -q origin main",
        )

    def open(self, *, may_push=True, accept_loss=False):
        self.turn += 1
        about = self.journal, "run", self.turn, self.env, self.source
        sync = CloneSync(*about, may_push=may_push)
        sync.open(accept_loss=accept_loss)
        sync.watch(
            TaskContext(
                "",
                StepEnvironment(str(sync.folder), secrets={"TOKEN": None}),
                RunChannel(),
            )
        )
        sync.begin()
        return sync

    def step(self, sync, name, script, **result):
        sh(sync.folder, script)
        self.journal.put("step", name, type="run", result=result)

    def suspend(self, sync):
        sync.save()
        sync.close()
        assert not sync.folder.exists()

    def objects(self):
        """All that the remote has, whether or not a ref leads to it."""
        return sh(self.remote, "git cat-file --batch-all-objects --batch")

    def refs(self):
        return git(self.remote, "for-each-ref", "--format=%(refname)").split()


@pytest.fixture
def passes(tmp_path, monkeypatch):
    monkeypatch.setenv("SQUADRON_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setenv("TOKEN", SECRET)
    return Passes(tmp_path)


@pytest.mark.parametrize(
    "work",
    [
        "echo 1 >> a; git add a; echo 2 >> a; rm b; printf '\\377' > '-n ew'; ln -s a link",
        "git switch -qc x; echo 1 > x; chmod +x x; git add x; git commit -qm X; git branch -qD main",
        "git switch -qc x; git commit -q --allow-empty -m X; git switch -q main",
        "git commit -q --allow-empty -m X; git tag -am One v1; git tag v2; git switch -qd HEAD~",
        "git tag -am One v1; git branch other",
        "echo 1 > a; git stash -q; echo 2 > a; git stash -q",
        "git rm -q --cached a; git mv b c; mkdir b; echo 1 > b/b",
    ],
)
def test_the_tree_comes_back_as_it_was(passes, work):
    passes.step(sync := passes.open(), "work", work)
    before = sh(sync.folder, LOOK)
    passes.suspend(sync)
    passes.commit("echo later > a")
    for _ in range(2):
        sync = passes.open()
        assert sh(sync.folder, LOOK) == before
        passes.suspend(sync)
    passes.open().finish(lambda run: False)
    # Of all that, only a commit that was never pushed outlasts the run.
    branch = "x" if "switch -qc x" in work else "main"
    kept = [f"refs/squadron-unmerged/run/{branch}"] if "git commit" in work else []
    assert passes.refs() == ["refs/heads/main", *kept]


def test_what_a_reviewer_saw_can_still_be_compared_with(passes):
    sync = passes.open()
    seen = sh(sync.folder, "echo 1 > a; git add a; git write-tree").decode().strip()
    passes.step(sync, "review", "git reset -q --hard", notes={"review": {"tree": seen}})
    passes.suspend(sync)
    assert git(passes.open().folder, "show", f"{seen}:a") == "1"


def test_nothing_is_pushed_for_an_untouched_tree(passes):
    passes.step(sync := passes.open(may_push=False), "look", "echo 1 > ignored.log")
    passes.suspend(sync)
    assert passes.refs() == ["refs/heads/main"]
    assert (passes.open().folder / "a").read_text() == "a\n"


@pytest.mark.parametrize(
    ("work", "may_push", "cause"),
    [
        ("echo 1 > a", False, '"saveWork" is off'),
        ("git worktree add -q --detach .git/aside", True, "another git worktree"),
        ("git clone -q . inner", True, "inner is a repository of its own"),
        (
            "git merge -q --no-ff --no-commit $(git commit-tree -p @ -m X @^{tree})",
            True,
            "merge or rebase is unfinished",
        ),
    ],
)
def test_work_that_cannot_be_saved_stays_where_it_is(passes, work, may_push, cause):
    passes.step(sync := passes.open(may_push=may_push), "work", work)
    before = sh(sync.folder, LOOK)
    with pytest.raises(UserError, match=cause):
        sync.save()
    sync.close()
    assert sh(passes.open().folder, LOOK) == before


def test_only_the_steps_since_the_last_save_are_lost(passes):
    passes.step(sync := passes.open(), "saved", "echo 1 > kept")
    passes.suspend(sync)
    passes.step(sync := passes.open(), "unsaved", "echo 1 > lost")
    shutil.rmtree(sync.folder)
    with pytest.raises(UserError, match='"unsaved" was never saved'):
        passes.open()
    assert (passes.open(accept_loss=True).folder / "kept").exists()
    assert [r["address"] for r in passes.journal.current("step").values()] == ["saved"]


def test_the_work_of_an_agent_that_waits_at_a_call_can_be_lost(passes):
    sync = passes.open()
    passes.journal.put("spend", "fix!1", call={}, result={})
    passes.suspend(sync)
    sync = passes.open()
    passes.journal.put("spend", "fix!2", call={}, result={})
    shutil.rmtree(sync.folder)
    with pytest.raises(UserError, match='"fix" was never saved'):
        passes.open()
    passes.open(accept_loss=True)
    assert not passes.journal.current("spend")


def test_a_clone_left_by_an_older_pass_is_not_taken_for_the_newest(passes, tmp_path):
    sync = passes.open()
    shutil.copytree(sync.folder, tmp_path / "stale")
    passes.step(sync := passes.open(), "work", "echo 1 > new")
    passes.suspend(sync)
    shutil.copytree(tmp_path / "stale", sync.folder)
    assert (passes.open().folder / "new").exists()


def test_the_refs_of_runs_that_are_over_are_swept(passes):
    for run in ("cancelled", "waiting"):
        git(passes.remote, "update-ref", f"refs/squadron/{run}", "main")
    passes.open().finish(lambda run: run == "cancelled")
    assert passes.refs() == ["refs/heads/main", "refs/squadron/waiting"]


@pytest.mark.parametrize("branch", ["absent", "--upload-pack=false", "main~1"])
def test_a_branch_is_only_ever_a_name(passes, branch):
    passes.source = passes.source._replace(branch=branch)
    with pytest.raises(UserError, match="has no branch"):
        passes.open()


def test_a_token_clones_and_pushes_and_is_written_nowhere(passes, tmp_path):
    with GitHost(tmp_path, token := "s3cr3t $(token)") as host:
        passes.source = CloneSource(f"{host.url}/remote.git")
        with pytest.raises(UserError, match="git clone failed"):
            passes.open()
        passes.env[TOKEN] = token
        passes.step(sync := passes.open(), "work", "echo 1 > new")
        assert "s3cr3t" not in (sync.folder / ".git" / "config").read_text()
        passes.suspend(sync)
        assert (passes.open().folder / "new").exists()


def test_a_fixed_directory_on_another_machine_must_hold_the_same(passes, monkeypatch):
    monkeypatch.chdir(passes.author)
    (passes.author / "a").write_text("edited")
    WorkspaceSync(passes.journal, "run", 1, os.environ).save()
    passes.journal.get("folder", 1)["host"] = "elsewhere"
    second = WorkspaceSync(passes.journal, "run", 2, os.environ)
    second.open(accept_loss=False)
    git(passes.author, "restore", "a")
    with pytest.raises(
        UserError, match="on elsewhere, and this machine's copy differs"
    ):
        second.open(accept_loss=False)


@pytest.mark.parametrize(
    "work",
    [
        'echo "$TOKEN" > .npmrc',
        'echo "$TOKEN" > settings',
        'echo "$TOKEN" >> a',
        'echo "$TOKEN" | tee -a a > settings; echo other > .env; git add -A',
        'echo "$TOKEN" >> a; git add a; echo a > a',
        'ln -s "$TOKEN" link',
        f"(echo key:; echo '{PRIVATE_KEY}') > settings",
    ],
)
def test_a_file_with_a_secret_is_left_out_of_the_saved_work(passes, work):
    passes.step(sync := passes.open(), "work", f"{work}; echo kept > kept")
    passes.suspend(sync)
    assert SECRET.encode() not in passes.objects()
    assert b"PRIVATE KEY" not in passes.objects()
    assert sh(passes.open().folder, "git status --porcelain") == b"?? kept\n"


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        (
            'echo "$TOKEN" > a; git commit -qam A; echo a > a; git commit -qam B',
            '"a" in',
        ),
        ('echo "$TOKEN" > a; git stash -q', '"a" in'),
        ('git commit -q --allow-empty -m "$TOKEN"', "the message of"),
        ('git tag -am "$TOKEN" v1', "a tag"),
    ],
)
def test_a_commit_with_a_secret_is_not_saved(passes, work, cause):
    passes.step(sync := passes.open(), "work", work)
    with pytest.raises(SecretFound, match=f"{cause}.* holds the secret TOKEN"):
        sync.save()
    sync.close()
    assert passes.refs() == ["refs/heads/main"] and sync.folder.exists()
    assert SECRET not in str(passes.journal.records)


def test_a_value_that_the_base_has_already_is_saved(passes):
    passes.commit(f"echo {SECRET} > old")
    work = 'echo "$TOKEN" > a; git commit -qam A; echo "$TOKEN" > new'
    passes.step(sync := passes.open(), "work", work)
    passes.suspend(sync)
    assert sh(passes.open().folder, "cat a new").split() == [SECRET.encode()] * 2


def test_a_token_in_the_remote_of_a_branch_is_not_journaled(passes):
    work = 'git config branch.main.remote "https://x:$TOKEN@example.com/a.git"'
    passes.step(sync := passes.open(), "work", work)
    passes.suspend(sync)
    assert "https://example.com/a.git" in str(passes.journal.records)
    assert SECRET not in str(passes.journal.records)
