"""Have Python import a worktree's code where an editable install names another checkout.

A copy, as `sitecustomize`, is on the PYTHONPATH of the worktree's steps. It runs in the
project's own Python, so it uses only the standard library, and no recent syntax.
"""

from __future__ import annotations

import glob
import importlib.machinery
import importlib.util
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _linked_from(file: str) -> str:
    """The path that one of git's files holds."""
    with open(file, "rb") as stream:
        path = os.fsdecode(stream.read()).rstrip("\n")
    return os.path.realpath(os.path.join(os.path.dirname(file), path))


def _is_within(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


class _Checkouts:
    """Those of the repository, as git's folder for this worktree tells them."""

    def __init__(self, here: str) -> None:
        own = os.path.dirname(here)
        common = _linked_from(os.path.join(own, "commondir"))
        self.worktree = os.path.dirname(_linked_from(os.path.join(own, "gitdir")))
        links = [common] if os.path.basename(common) == ".git" else []
        for file in glob.glob(os.path.join(glob.escape(common), "worktrees/*/gitdir")):
            try:
                links.append(_linked_from(file))
            except OSError:
                continue  # Another item has just finished.
        folders = [_linked_from(os.path.join(here, "checkout"))]
        folders += [os.path.dirname(link) for link in links]
        # One may be inside another, and then the inner one counts.
        self._folders = sorted(folders, key=len, reverse=True)
        self._moved: dict[str, str] = {}

    def moved(self, path: str) -> str:
        if path not in self._moved:
            # Setuptools puts a mere label on the path, for its namespace packages.
            self._moved[path] = self._move(path) if os.path.isabs(path) else path
        return self._moved[path]

    def _move(self, path: str) -> str:
        real = os.path.realpath(path)
        checkout = next((f for f in self._folders if _is_within(real, f)), None)
        if not checkout or checkout == self.worktree:
            return path
        relative = os.path.relpath(real, checkout)
        # What is installed in a checkout, as in its .venv, is not the project's code.
        prefixes = map(os.path.realpath, (sys.prefix, sys.base_prefix))
        if {"site-packages", ".git"}.intersection(relative.split(os.sep)) or any(
            _is_within(real, prefix) and not _is_within(checkout, prefix)
            for prefix in prefixes
        ):
            return path
        return os.path.normpath(os.path.join(self.worktree, relative))


class _MovedFinder:
    """Stands for an import hook that an editable install has set up."""

    def __init__(self, finder: Any, checkouts: _Checkouts) -> None:
        self._finder, self._checkouts = finder, checkouts

    def __getattr__(self, name: str) -> Any:
        return getattr(self._finder, name)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec = self._finder.find_spec(name, path, target)
        if not spec or not spec.has_location:
            return spec
        file = self._checkouts.moved(spec.origin)
        if file == spec.origin:
            return spec
        if not os.path.exists(file):
            message = f"{name} is installed from {spec.origin}, and there is no {file}"
            raise ModuleNotFoundError(message, name=name)
        return importlib.util.spec_from_file_location(name, file)


class _NamespaceFinder:
    """For a package with no `__init__.py`, whose folders still are another checkout's."""

    def __init__(self, checkouts: _Checkouts) -> None:
        self._checkouts = checkouts

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        folders = [each for each in path or () if isinstance(each, str)]
        moved = [self._checkouts.moved(each) for each in folders]
        if moved == folders:
            return None
        find = importlib.machinery.PathFinder.find_spec
        spec = find(name, moved, target)
        if not spec and find(name, folders, target):
            message = f"{name} is only in another checkout, and not in {moved[0]}"
            raise ModuleNotFoundError(message, name=name)
        return spec


def _is_import_hook(finder: Any) -> bool:
    # These two have to find themselves in the list, and no editable install uses them.
    others = ("_frozen_importlib", "_distutils_hack", "_virtualenv")
    return hasattr(finder, "find_spec") and not finder.__module__.startswith(others)


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    checkouts = _Checkouts(here)
    # An outer worktree, or an outer run, may have put its own copy there.
    name = os.path.basename(here)
    kept = (path for path in sys.path if os.path.basename(path) != name)
    sys.path[:] = map(checkouts.moved, kept)
    sys.meta_path[:] = [
        _MovedFinder(each, checkouts) if _is_import_hook(each) else each
        for each in sys.meta_path
    ]
    sys.meta_path.insert(0, _NamespaceFinder(checkouts))
    # This module hides any other of its name.
    hidden = importlib.machinery.PathFinder.find_spec(__name__)
    if hidden and hidden.loader:
        sys.modules[__name__] = module = importlib.util.module_from_spec(hidden)
        hidden.loader.exec_module(module)


if __name__ == "sitecustomize":
    _start()
