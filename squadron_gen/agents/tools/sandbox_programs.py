"""Find the installed programs that a sandbox shows, wherever they are."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import squadron_gen
from squadron_gen.agents.tools.sandbox_limits import passes, real_path

# Not `share` or `etc`, nor the folder itself, where `~/.cargo` keeps its keys.
_BESIDE_BIN = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")


def program_paths(env: Mapping[str, str], root: Path, homes: set[Path]) -> set[Path]:
    """What the programs on PATH, this Python, and the folder's own Pythons need.

    An agent can make links in `root`, so those are followed only to a Python.
    """
    folders = [Path(each) for each in os.get_exec_path(env) if os.path.isabs(each)]
    folders += [Path(sys.executable).parent]
    folders += [each.with_name("bin") for each in root.glob("*/pyvenv.cfg")]
    # pytest loads this package's plugin, which may be installed in editable form.
    found = {Path(squadron_gen.__file__).parent}
    for folder in dict.fromkeys(filter(os.path.isdir, folders)):
        if not passes(folder, root):
            found.update(_installation(folder, homes))
            for link in _links_in(folder):
                if not passes(link, root) and os.path.isfile(link):
                    found.update(_program(link, homes))
        elif not real_path(folder).is_relative_to(root) and _is_venv(folder):
            found.update(_installation(real_path(folder), homes))
            found.add(folder)
        if _is_python(python := folder / "python"):
            found.update(_program(python, homes))
    return found


def environments(env: Mapping[str, str]) -> list[Path]:
    """The virtual environments whose code runs outside the sandbox too."""
    folders = [Path(each) for each in os.get_exec_path(env) if os.path.isabs(each)]
    return [Path(sys.prefix), *(each.parent for each in folders if _is_venv(each))]


def _program(link: Path, homes: set[Path]) -> Iterator[Path]:
    yield link
    if (folder := real_path(link).parent).name == "bin":
        yield from _installation(folder, homes)
        # pipx and uv give each program a virtual environment.
        if _is_python(python := folder / "python"):
            yield python
            yield from _installation(real_path(python).parent, homes)


def _installation(folder: Path, homes: set[Path]) -> Iterator[Path]:
    yield folder
    if real_path(folder.parent) in homes:
        return
    if folder.name == "shims":
        # Those of pyenv and its like run the manager, which picks a version.
        yield folder.parent
    elif folder.name == "bin":
        yield from (folder.parent / name for name in _BESIDE_BIN)


def _links_in(folder: Path) -> list[Path]:
    # The system's own links stay within the system.
    if not real_path(folder).is_relative_to("/usr") or "local" in folder.parts:
        with suppress(OSError), os.scandir(folder) as entries:
            return [Path(each) for each in entries if each.is_symlink()]
    return []


def _is_venv(folder: Path) -> bool:
    real = real_path(folder)
    return real.name == "bin" and os.path.isfile(real.parent / "pyvenv.cfg")


def _is_python(path: Path) -> bool:
    real = real_path(path)
    is_named = real.parent.name == "bin" and real.name.startswith(("python", "pypy"))
    return is_named and any(real.parent.parent.glob("lib*/*/os.py"))
