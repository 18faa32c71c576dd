"""Find the commits that were made in a checkout: by its reflog, and by a run's trailer."""

import functools
import os
import re
from contextlib import suppress
from pathlib import Path

from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git.locations import git_folder
from squadron_gen.lifecycle.workspace import Workspace

# A squash keeps the messages that it joins, and may indent them.
_TRAILER = re.compile(r"^\s*Squadron-Run: ([0-9a-f-]{36})\s*$", re.MULTILINE)
# The entries of a reflog for a new commit, and not for a move to one that was there.
_MADE = re.compile(
    r"(commit|cherry-pick|revert|am)\b"
    r"|(merge|pull)\b.*: Merge made"
    r"|(rebase|pull)\b[^(]*\((pick|reword|edit|squash|fixup|continue|merge)\)"
)
_LOG = ("log", "--no-show-signature")


def reflog_length(root: Path) -> int:
    """That of HEAD. Git is asked only if the reflog's file has changed."""
    stamps = []
    for file in _reflog_files(root):
        with suppress(OSError):
            status = file.stat()
            stamps.append((status.st_size, status.st_ctime_ns))
    return _counted(root, tuple(stamps)) if stamps else 0


def _reflog_files(root: Path) -> list[Path]:
    folder = git_folder(root)
    return [folder / "logs" / "HEAD", folder / "reftable" / "tables.list"]


@functools.lru_cache(maxsize=64)
def _counted(root: Path, stamps: object) -> int:
    question = ("rev-list", "--walk-reflogs", "--count", "HEAD", "--")
    return int(
        git.query(Workspace(root, git.without_locations(os.environ)), *question) or 0
    )


def commits_after(root: Path, length: int) -> dict[str, str]:
    """By commit, the tree of each that was made since the reflog had this length."""
    if (count := reflog_length(root) - length) <= 0:
        return {}
    options = ("--walk-reflogs", f"--max-count={count}", "--format=%H %T %gs")
    listing = git.query(
        Workspace(root, git.without_locations(os.environ)),
        *_LOG,
        *options,
        "HEAD",
        "--",
    )
    rows = (line.split(" ", 2) for line in (listing or "").split("\n"))
    return {row[0]: row[1] for row in rows if row[2:] and _MADE.match(row[2])}


def commits_naming(workspace: Workspace, run: str, since: float) -> dict[str, str]:
    """By commit, the tree of each on any branch that has this run's trailer."""
    options = (f"--since=@{int(since) - 1}", f"--grep=Squadron-Run: {run}")
    places = ("--branches", "--remotes", "HEAD", "--")
    listing = git.query(workspace, *_LOG, "--format=%H %T", *options, *places)
    rows = map(str.split, (listing or "").splitlines())
    return {commit: tree for commit, tree in rows}


def runs_named_by(workspace: Workspace, commit: str) -> list[str]:
    """The ids in its message. Anyone can write such a line, so it proves nothing."""
    message = git.git(workspace, *_LOG, "-1", "--format=%B", commit, "--")
    return list(dict.fromkeys(_TRAILER.findall(message)))
