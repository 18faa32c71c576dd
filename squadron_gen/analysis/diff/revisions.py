"""Lay out a commit's YAML and settings in a scratch folder, leaving git's state alone."""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from squadron_gen.common.errors import UserError
from squadron_gen.common.files import PIPELINE_SUFFIXES
from squadron_gen.common.values import Json
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.syntax import yaml12

_SUFFIXES = (*PIPELINE_SUFFIXES, ".toml")
_NAMING_KEYS = ("signers", "file")
_SYMLINK = "120000"


def repository_root(folder: Path) -> Path:
    found = git.query(Workspace(folder, os.environ), "rev-parse", "--show-toplevel")
    if not found:
        raise UserError(
            f"{folder} is not in a git repository, so it has no earlier version"
        )
    return Path(found)


def commit_of(workspace: Workspace, ref: str) -> str:
    """`main...` is where this branch left `main`, as in git."""
    name, dots, other = ref.partition("...")
    commit = git.resolve(workspace, name)
    if commit and dots:
        tip = git.resolve(workspace, other or "HEAD")
        commit = tip and git.query(workspace, "merge-base", commit, tip)
    if not commit and ref == "HEAD":
        return git.empty_tree(workspace)
    if not commit:
        raise UserError(
            f'git has no commit "{ref}"; in a shallow clone, fetch it first'
        )
    return commit


@contextmanager
def checked_out(root: Path, ref: str, also: Collection[str]) -> Iterator[Path]:
    """`also` names other files to take, and folders to take whole, from `root`."""
    with tempfile.TemporaryDirectory(prefix="squadron-diff-") as scratch:
        index, tree = Path(scratch, "index"), Path(scratch, "tree").resolve()
        aside = Workspace(root, {**os.environ, "GIT_INDEX_FILE": str(index)})
        git.git(aside, "read-tree", commit_of(aside, ref))
        wanted, rest = [], set()
        for entry in git.git(aside, "ls-files", "--stage", "-z").split("\0")[:-1]:
            about, _, path = entry.partition("\t")
            is_named = path in also or os.path.dirname(path) in also
            if is_named or _is_data(path) or about.startswith(_SYMLINK):
                wanted.append(path)
            else:
                rest.add(path)
        tree.mkdir()
        options = (f"--prefix={tree}/", "-z", "--stdin")
        git.git(aside, "checkout-index", *options, stdin="\0".join(wanted))
        if named := rest.intersection(_files_named(tree, wanted)):
            git.git(aside, "checkout-index", *options, stdin="\0".join(named))
        yield tree


def _is_data(path: str) -> bool:
    return path.lower().endswith(_SUFFIXES)


def _files_named(tree: Path, paths: Collection[str]) -> Iterator[str]:
    """A signers file and a prompt's are compiled in too, and may have any name."""
    for path in filter(_is_data, paths):
        with suppress(OSError, ValueError):
            text = (tree / path).read_text("utf-8-sig")
            if any(key in text for key in _NAMING_KEYS):
                for name in _names_in(yaml12.load(text)):
                    named = os.path.normpath((tree / path).parent / name)
                    yield os.path.relpath(os.path.realpath(named), tree)


def _names_in(data: Json) -> Iterator[str]:
    if isinstance(data, dict):
        yield from (
            n for k, n in data.items() if k in _NAMING_KEYS and isinstance(n, str)
        )
        data = list(data.values())
    for each in data if isinstance(data, list) else ():
        yield from _names_in(each)
