"""Put the run's work on a branch, and push that without overwriting anyone's commit."""

from collections.abc import Callable
from typing import NamedTuple

from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.workspace import Workspace

_TRAILERS = "--format=%H %(trailers:key=Squadron-Run,valueonly,separator=%x20)"


class Remote(NamedTuple):
    """The forge's repository. Only commands that run no hook get `signed_in`."""

    url: str
    signed_in: Workspace

    def tips(self, *refs: str) -> dict[str, str]:
        """The commit of each of these refs that is there."""
        rows = git.git(self.signed_in, "ls-remote", "--", self.url, *refs).splitlines()
        found = {ref: commit for commit, ref in map(str.split, rows)}
        return {ref: found[ref] for ref in refs if ref in found}

    def fetch(self, *branches: str) -> list[str | None]:
        """The commit of each branch, or None. No ref of the user's is changed."""
        refs = [f"refs/heads/{name}" for name in branches]
        tips = self.tips(*refs)
        if lacking := [
            r for r, tip in tips.items() if not git.resolve(self.signed_in, tip)
        ]:
            options = ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc"]
            options.append("--no-recurse-submodules")
            git.git(self.signed_in, "fetch", *options, "--", self.url, *lacking)
        return [tips.get(ref) for ref in refs]

    def push(self, commit: str, branch: str, expected: str | None) -> None:
        """Git refuses unless the branch is still at `expected`."""
        # The pre-push hook would see to this, but it may run what an agent wrote.
        if git.query(self.signed_in, "lfs", "ls-files", commit):
            git.git(self.signed_in, "lfs", "push", self.url, commit)
        ref = f"refs/heads/{branch}"
        options = (
            "--quiet",
            "--no-verify",
            "--no-follow-tags",
            "--no-recurse-submodules",
        )
        lease = f"--force-with-lease={ref}:{expected or ''}"
        git.git(
            self.signed_in, "push", *options, lease, "--", self.url, f"{commit}:{ref}"
        )


def check_branch_name(workspace: Workspace, name: str) -> None:
    is_ref = git.query(workspace, "check-ref-format", f"refs/heads/{name}") is not None
    if not is_ref or name.startswith("-") or name == "HEAD":
        raise UserError(f'git does not allow "{name}" as the name of a branch')


def switch_to(
    workspace: Workspace, branch: str, is_safe: Callable[[str], bool]
) -> None:
    """Start the branch here, with the files as they are.

    `is_safe` says whether the commit of a branch of that name is kept elsewhere too.
    """
    if git.branch(workspace) == branch:
        return
    old = git.tip(workspace, branch)
    if old and not (git.contains(workspace, "HEAD", old) or is_safe(old)):
        raise UserError(
            f'the local branch "{branch}" has commits that were never pushed; rename or'
            " delete it, and resume"
        )
    git.uninterrupted(workspace, "switch", "--quiet", "--no-track", "-C", branch)


def runs_of(workspace: Workspace, tip: str, *without: str) -> dict[str, list[str]]:
    """For each commit that only `tip` leads to, the runs that its trailers name."""
    options = ("--no-show-signature", _TRAILERS)
    rows = git.git(
        workspace, "log", *options, tip, "--not", *without, "--"
    ).splitlines()
    return {commit: runs for commit, *runs in map(str.split, rows)}


def tree_of(workspace: Workspace, commit: str) -> str:
    return git.git(workspace, "rev-parse", f"{commit}^{{tree}}").strip()
