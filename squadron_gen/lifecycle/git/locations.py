"""Tell, without starting git, when what it has said about a checkout still holds."""

import os
from contextlib import suppress
from pathlib import Path

from squadron_gen.common.folders import root_of

Layout = tuple[object, ...]


def git_folder(root: Path) -> Path:
    """Git's own folder for the checkout with this top."""
    folder = root / ".git"
    with suppress(OSError):
        # In a worktree or a submodule it is a file that names the folder.
        named = os.fsdecode(folder.read_bytes()).removeprefix("gitdir: ")
        folder = root / named.rstrip("\r\n")
    return folder


def layout_of(folder: Path) -> Layout | None:
    """It differs once a step has made, moved, replaced or configured the checkout.

    None is for a folder that is in no checkout, or in a damaged one.
    """
    if not (root := root_of(folder)):
        return None
    own, settings = git_folder(root), None
    with suppress(OSError):
        # A worktree has none of its own.
        status = (own / "config").stat()
        settings = status.st_ino, status.st_ctime_ns
    with suppress(OSError):
        if (own / "HEAD").exists():
            return root, own, own.stat().st_ino, settings
    return None


def head_mark(root: Path) -> bytes | None:
    """It differs once the checkout is on another branch. None is for when only git knows."""
    with suppress(OSError):
        mark = (git_folder(root) / "HEAD").read_bytes()
        # With `reftable`, the file always names a branch that cannot exist.
        if mark.startswith(b"ref: refs/heads/") and b"/.invalid" not in mark:
            return mark
    return None
