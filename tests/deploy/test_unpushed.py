"""The commits that only a run's clone has, which must outlive it."""

import os
import subprocess

import pytest

from squadron_gen.runtime.hosting.worker.clones import Clone
from tests.support.hosts import git

COMMIT = "git -c user.name=a -c user.email=a@b commit -q --allow-empty -m Work"


@pytest.mark.parametrize(
    ("script", "kept"),
    [
        ("true", []),
        ("touch file; git branch same", []),
        (COMMIT, ["main"]),
        (f"git checkout -q --detach; {COMMIT}", ["squadron/unpushed"]),
        (f"git checkout -qb side; {COMMIT}; git checkout -q main", ["side"]),
        (f"{COMMIT}; git push -q origin HEAD:refs/squadron/run", ["main"]),
        (f"{COMMIT}; git push -q; {COMMIT}", ["main"]),
        (f"{COMMIT}; git push -q", []),
        (f"{COMMIT}; git push -q ../remote HEAD:refs/heads/other", []),
        (f"{COMMIT}; git tag v1; git push -q origin v1", []),
    ],
    ids=range(10),
)
def test_which_branches_are_kept(tmp_path, script, kept):
    git(tmp_path, "init", "-q", "-b", "main", "first")
    git(tmp_path / "first", "commit", "--allow-empty", "-m", "First")
    git(tmp_path, "clone", "-q", "--bare", "first", "remote")
    clone = Clone(tmp_path / "clone", os.environ)
    clone.clone(str(tmp_path / "remote"))
    clone.start_at(base := git(tmp_path / "remote", "rev-parse", "main"), "main")
    subprocess.run(["sh", "-ec", script], cwd=clone.folder, check=True)
    assert clone.unpushed_branches([base, "1" * 40]) == kept
    pushed = clone.push_unmerged(kept, "run", clone.scanner({}, base))
    for ref in pushed.values():
        assert git(tmp_path / "remote", "log", "-1", "--format=%s", ref) == "Work"
    assert list(pushed) == kept
