"""Find a repository's default branch, and where the work in hand left it."""

import re

from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.workspace import Workspace

_USUAL = ("main", "master", "develop", "trunk")
# The branches that runs make.
_OURS = re.compile(r"\d+-slice\.|squadron[/-]")
_ADVICE = "or name what to review with `diff` or `files`"


def default_branch(workspace: Workspace) -> str | None:
    """The one that the remote names, or else has a usual name, or is the only one."""
    for remote in _remotes(workspace):
        prefix = f"refs/remotes/{remote}/"
        named = git.query(workspace, "symbolic-ref", "--quiet", f"{prefix}HEAD")
        if named and git.resolve(workspace, named):
            return named.removeprefix(prefix)
    if usual := next((name for name in _USUAL if tips_of(workspace, name)), None):
        return usual
    refs = ("refs/heads", "refs/remotes")
    listing = git.query(
        workspace, "for-each-ref", "--format=%(refname:lstrip=2)", *refs
    )
    names = [name for name in (listing or "").split() if not _OURS.match(name)]
    # A clone may have been given one branch of many, so the remote's count too.
    return names[0] if len(names) == 1 and git.tip(workspace, names[0]) else None


def tips_of(workspace: Workspace, branch: str) -> list[str]:
    """The branch's commit here and on each remote, since CI often has no local one."""
    places = ["heads", *(f"remotes/{remote}" for remote in _remotes(workspace))]
    tips = (git.resolve(workspace, f"refs/{place}/{branch}") for place in places)
    return [tip for tip in tips if tip]


def fork_point(workspace: Workspace, branch: str | None, commit: str) -> str:
    """The newest commit that `commit` shares with the branch. None is an unknown one."""
    if not branch:
        raise UserError(
            "cannot tell which branch is the default, to compare this one with; fetch"
            " it and run `git remote set-head origin BRANCH`, or set"
            f" git.integration_branch in .context-forge.toml, {_ADVICE}"
        )
    if not (tips := tips_of(workspace, branch)):
        raise UserError(
            f'there is no branch "{branch}" to compare with; fetch it, {_ADVICE}'
        )
    return merge_base(workspace, f'"{branch}" and the work in hand', commit, *tips)


def merge_base(workspace: Workspace, what: str, *commits: str) -> str:
    if found := git.query(workspace, "merge-base", *commits):
        return found
    require_history(workspace, f"where {what} parted")
    raise UserError(f"{what} have no commit in common; name another with `diff`")


def require_history(workspace: Workspace, what: str) -> None:
    if git.query(workspace, "rev-parse", "--is-shallow-repository") == "true":
        raise UserError(
            f"this clone is too shallow to show {what}; run `git fetch --unshallow`,"
            f" {_ADVICE}"
        )


def _remotes(workspace: Workspace) -> list[str]:
    names = (git.query(workspace, "remote") or "").split()
    return sorted(names, key=lambda name: name != "origin")
