"""Give a worktree what git leaves out of one, and keep its programs inside it."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from squadron_gen.common.files import write_file
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git import stashes, submodules
from squadron_gen.lifecycle.workspace import Workspace

# In git's folder for the worktree, which a sandbox may read too.
_PYTHON = "squadron-python"
_SITE_MODULE = Path(__file__).with_name("worktree_imports.py")


def prepare(worktree: Workspace, root: Workspace) -> None:
    """`root` is the checkout that it was made from."""
    submodules.copy_into(worktree, root)
    _copy_hooks(worktree, root)
    stashes.note(worktree)
    (python := git.git_path(worktree, _PYTHON)).mkdir(exist_ok=True)
    shutil.copyfile(_SITE_MODULE, python / "sitecustomize.py")
    (python / "checkout").write_bytes(bytes(root.folder))


def _copy_hooks(worktree: Workspace, root: Workspace) -> None:
    """A relative `core.hooksPath` starts from the worktree, which has only tracked files."""
    original, own = git.git_path(root, "hooks"), git.git_path(worktree, "hooks")
    if original == own or root.folder not in original.parents or not original.is_dir():
        return
    names = git.paths(root.at(original), "ls-files", "--others")
    copied = [n for n in names if not n.endswith("/") and not os.path.lexists(own / n)]
    for name in copied:
        (own / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(original / name, own / name, follow_symlinks=False)
    # They are no part of the item's work, so no commit may take them.
    if copied and not (own / ".gitignore").exists():
        visible = set(copied) - git.ignored(worktree.at(own), copied)
        if visible:
            rules = (f"/{name}\n" for name in sorted({*visible, ".gitignore"}))
            write_file(own / ".gitignore", "".join(rules))


def environment_in(worktree: Path, env: Mapping[str, str]) -> dict[str, str]:
    """With it, git and Python find the worktree, and not the checkout that it came from."""
    own = git.without_locations(env)
    try:
        link = os.fsdecode((worktree / ".git").read_bytes())
    except OSError:
        # A replay goes through worktrees that are long gone.
        return own
    python = worktree / link.removeprefix("gitdir: ").rstrip("\n") / _PYTHON
    folders = filter(None, [str(python), own.get("PYTHONPATH")])
    return own | {"PYTHONPATH": os.pathsep.join(folders)}
