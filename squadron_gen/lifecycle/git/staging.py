"""Decide which files a commit or a snapshot takes, and stage them."""

import re
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import NamedTuple

from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.workspace import Workspace

_UNTRACKED = ("ls-files", "--others", "--exclude-standard")


_KEY_FILES = (
    ".env",
    ".env.*",
    ".env[-_~]*",
    "*.env",
    ".envrc",
    ".envrc.*",
    ".netrc",
    ".pgpass",
    ".pypirc",
    ".git-credentials",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
)
# As in `.env.example` and `sample.env`, which show the names without the values.
_HARMLESS = {"example", "sample", "template", "dist", "defaults", "schema"}


def holds_keys(path: str) -> bool:
    """Whether it is likely to, going by its name."""
    name = PurePosixPath(path).name.lower()
    is_named = any(fnmatchcase(name, pattern) for pattern in _KEY_FILES)
    words = re.sub(r"\A\.env[-_]", ".env.", name).split(".")
    return is_named and _HARMLESS.isdisjoint(words)


class Untracked(NamedTuple):
    """The paths that git neither tracks nor ignores. Only the first are ever staged."""

    # As `git.quoted_paths` gives them.
    files: list[str]
    credentials: list[str]
    # Git would take each as a link to a commit that no other clone can fetch.
    repositories: list[str]


def untracked(workspace: Workspace) -> Untracked:
    """Those in the workspace's folder and below it."""
    found = Untracked([], [], [])
    for quoted in git.quoted_paths(workspace, *_UNTRACKED):
        if (path := git.unquoted(quoted)).endswith("/"):
            found.repositories.append(path.removesuffix("/"))
        elif holds_keys(path):
            found.credentials.append(path)
        else:
            found.files.append(quoted)
    return found


def uncommitted(workspace: Workspace, *, new_files: bool = True) -> list[str]:
    """The paths that a commit would take."""
    root = git.at_root(workspace)
    options = ("--porcelain", "--untracked-files=no", "--ignore-submodules=dirty")
    changed = [line[3:] for line in git.git(root, "status", *options).splitlines()]
    new = untracked(root).files if new_files else []
    return changed + list(map(git.unquoted, new))


def stage(workspace: Workspace) -> Untracked:
    """Add the changes in the workspace's folder and below it."""
    # It fails where no file is tracked yet, and then has nothing to do.
    if git.git(workspace, "ls-files"):
        git.uninterrupted(workspace, "add", "--update", "--", ".")
    # By name, since a step that runs meanwhile may write a file of keys.
    if (new := untracked(workspace)).files:
        options = ("--add", "--remove", "--replace", "--stdin")
        git.uninterrupted(
            workspace, "update-index", *options, stdin="\n".join(new.files)
        )
    return new


def stage_command() -> str:
    """For a shell. It may leave out more than `stage`, and never less."""
    patterns = (f"--exclude={pattern}" for pattern in _KEY_FILES)
    listing = shlex.join(["git", *_UNTRACKED, *patterns, "-z", ":/"])
    return f"git add --update && {listing} | git update-index --add -z --stdin"


def snapshot(workspace: Workspace, also: Sequence[str] = ()) -> str:
    """A tree of the files as they are now, new ones too. The index is left alone.

    `also` names files to take even though git ignores them.
    """
    with git.locked(workspace), git.scratch_index(workspace) as scratch:
        stage(scratch)
        for path in also:
            # A file outside the repository is refused, and has no place in the tree.
            git.query(scratch, "add", "--force", "--", f":(literal){path}")
        return git.git(scratch, "write-tree").strip()
