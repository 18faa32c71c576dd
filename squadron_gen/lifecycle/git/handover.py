"""Carry a person's edits from their checkout to a run's clone, as an exact patch."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.workspace import Workspace

_MOST_COMMITS = 1000


def builds_on(workspace: Workspace, tree: str) -> bool:
    """Whether HEAD, or a commit that led to it, has these very files."""
    options = ("--first-parent", f"--max-count={_MOST_COMMITS}", "--format=%T")
    return tree in (git.query(workspace, "rev-list", *options, "HEAD") or "").split()


def without(top: Workspace, tree: str, paths: Collection[str]) -> str:
    with git.scratch_index(top) as scratch:
        git.git(scratch, "read-tree", tree)
        removal = ("update-index", "--force-remove", "-z", "--stdin")
        git.uninterrupted(scratch, *removal, stdin=git.listing(paths))
        return git.git(scratch, "write-tree").strip()


def patch_between(top: Workspace, old: str, new: str) -> bytes:
    """Through a file, since the files need not be UTF-8."""
    options = ("-r", "--patch", "--binary", "--full-index", "--no-renames")
    with _file_with(b"") as file:
        git.git(top, "diff-tree", *options, f"--output={file}", old, new)
        return file.read_bytes()


def paths_in(top: Workspace, patch: bytes) -> list[str]:
    """Read in both directions, since git names only where a renamed file ends up."""
    with _file_with(patch) as file:
        rows = git.paths(top, "apply", "--numstat", str(file))
        rows += git.paths(top, "apply", "--numstat", "--reverse", str(file))
    return sorted({row.split("\t", 2)[2] for row in rows})


def apply(top: Workspace, patch: bytes) -> None:
    """To the files alone. It does nothing if they have the patch already."""
    with _file_with(patch) as file, git.locked(top):
        command = ("apply", "--whitespace=nowarn")
        if git.query(top, *command, "--reverse", "--check", str(file)) is None:
            git.uninterrupted(top, *command, str(file))


@contextmanager
def _file_with(data: bytes) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "patch")).write_bytes(data)
        yield file
