"""Find where a worker will get the code from, and check that all of it is there."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from squadron_gen.common.errors import UserError, suggest
from squadron_gen.deploy.stale_entries import committed_files
from squadron_gen.lifecycle.git import git, head, ignored, query
from squadron_gen.lifecycle.workspace import Workspace


class DirectorySource(NamedTuple):
    """A copy of the project's folder that is on the worker already."""

    path: str


class GitSource(NamedTuple):
    url: str
    commit: str
    # The project's folder within the repository: empty, or ending in a slash.
    prefix: str
    # A hash of what is committed, for `stale_entries`.
    files: str = ""


CodeSource = DirectorySource | GitSource


def _here() -> Workspace:
    return Workspace(Path.cwd(), {**os.environ, "GIT_TERMINAL_PROMPT": "0"})


def find_source(directory: str | None, remote: str | None) -> CodeSource:
    """With neither given: a clone of `origin` if there is one, and else this folder."""
    if directory:
        return DirectorySource(os.path.abspath(directory))
    here = _here()
    remotes = (query(here, "remote") or "").split()
    if not remote and not remotes:
        return DirectorySource(str(here.folder))
    if (remote := remote or "origin") not in remotes:
        raise UserError(
            f'no git remote is called "{remote}"; with --remote, {suggest(remote, remotes)}'
        )
    if not (commit := head(here)):
        raise UserError("nothing is committed yet; commit and push, or use --directory")
    holders = ("for-each-ref", "--contains", commit, f"refs/remotes/{remote}")
    if not query(here, *holders):
        raise UserError(
            f"the commit {commit[:12]} is not on {remote}, where a worker would look"
            " for it; push it first"
        )
    url = git(here, "remote", "get-url", "--", remote).strip()
    if ":" not in url:
        url = os.path.normpath(
            Path(git(here, "rev-parse", "--show-toplevel").strip(), url)
        )
    # A token in the address would end up in prefect.yaml and in Prefect.
    url = re.sub(r"^(https?://)[^/]*@", r"\1", url)
    prefix = query(here, "rev-parse", "--show-prefix") or ""
    return GitSource(url, commit, prefix, committed_files())


def relative(path: Path) -> str:
    """The path as a worker finds it, from the project's folder."""
    found = os.path.relpath(path.resolve(), Path.cwd().resolve())
    if found.split(os.sep)[0] == os.pardir:
        raise UserError(f"{path} is outside this folder; deploy from one that holds it")
    return found


def is_in_inner_repository(path: Path) -> bool:
    """Whether it is in a submodule, or in a clone below this folder."""
    here = Path.cwd().resolve()
    inside = (each for each in path.resolve().parents if here in each.parents)
    return any((each / ".git").exists() for each in inside)


def uncommitted(paths: Iterable[Path]) -> dict[str, bool]:
    """Those that a clone would not have as they are, and whether git ignores each.

    A file outside the repository is the worker's own affair.
    """
    here, found = _here(), {}
    top = Path(git(here, "rev-parse", "--show-toplevel").rstrip("\n"))
    for path in (Path(os.path.abspath(each)) for each in paths):
        links = [each for each in (path, *path.parents) if each.is_symlink()]
        for each in (*links, path.resolve()):
            name = os.path.relpath(each)
            if each.is_relative_to(top) and not _is_committed(here, name):
                found[name] = bool(ignored(here, [f"./{name}"]))
    return found


def _is_committed(here: Workspace, name: str) -> bool:
    committed = query(here, "rev-parse", "--verify", "--quiet", f"HEAD:./{name}")
    if os.path.islink(name):
        link = git(here, "hash-object", "--stdin", stdin=os.readlink(name))
        return committed == link.strip()
    return committed == git(here, "hash-object", "--", name).strip()
