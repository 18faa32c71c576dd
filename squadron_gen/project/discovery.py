"""Find a project's pipelines, test files and generated modules."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from squadron_gen.common.errors import UserError, closest
from squadron_gen.common.files import is_pipeline_name, is_test_name
from squadron_gen.common.settings import PROJECT_FILE, load_settings
from squadron_gen.compiler.emit.literals import comment
from squadron_gen.compiler.emit.module import HEADER
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.syntax.document import read_document

_UNLIKE, _DOUBTFUL, _SURE = range(3)
_NOT_OURS = (".git", "node_modules", "site-packages")
# What a virtual environment holds, or another repository.
_MARKS = ("pyvenv.cfg", ".git")


def files_under(folder: Path) -> Iterator[Path]:
    """Every file that is the project's own: none that is ignored, or is a package's."""
    ignored = _ignored(folder)
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            name
            for name in folders
            if name not in _NOT_OURS
            and Path(parent, name) not in ignored
            and not any(os.path.exists(Path(parent, name, mark)) for mark in _MARKS)
        )
        paths = (Path(parent, name) for name in sorted(names))
        yield from (path for path in paths if path not in ignored)


def _ignored(folder: Path) -> set[Path]:
    options = ("--others", "--ignored", "--exclude-standard", "--directory", "-z")
    try:
        listed = git.git(Workspace(folder.absolute(), os.environ), "ls-files", *options)
    except (UserError, OSError):
        return set()
    return {folder / name for name in listed.split("\0")}


def find_tests(folder: Path) -> list[Path]:
    return [
        path
        for path in files_under(folder)
        if is_test_name(path.name)
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]


def generated_modules(folder: Path) -> dict[Path, str]:
    """Each module that `squadron compile` wrote, and its source as a shell word."""
    found = {}
    for path in sorted(folder.glob("*.py")):
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            first = file.readline()
        if first.startswith(HEADER):
            found[path] = first.removeprefix(HEADER).rpartition("`")[0]
    return found


def find_pipelines(root: Path, generated: Path) -> list[Path]:
    """Those in the configured folders, or else those that generated modules name."""
    if setting := load_settings(root).get("pipelines"):
        listed = filter(None, map(str.strip, str(setting.value).split(",")))
        folders = [root / name for name in listed] or [root]
        for folder in folders:
            if not folder.is_dir():
                raise UserError(f"{setting.source}: there is no folder {folder}")
        paths = [path for folder in folders for path in files_under(folder)]
        return sorted({path for path in paths if _likeness(path)})
    names = set(generated_modules(root / generated).values())
    named = (p for p in files_under(root) if comment(shlex.quote(p.name)) in names)
    likeness = {path: _likeness(path) for path in named}
    # A doubtful file counts only if no namesake is plainly the module's pipeline.
    sure = {path.name for path, level in likeness.items() if level == _SURE}
    return sorted(
        path
        for path, level in likeness.items()
        if level == _SURE or (level and path.name not in sure)
    )


def _likeness(path: Path) -> int:
    """A file that is unreadable or misspelt is doubtful, so that its fault is reported."""
    if not is_pipeline_name(path.name):
        return _UNLIKE
    if not (document := read_document(path, Report(), None)):
        return _DOUBTFUL
    keys = document.root.entries()
    if "steps" in keys:
        return _SURE
    return _DOUBTFUL if "name" in keys and closest("steps", keys, 0.75) else _UNLIKE


def no_pipelines() -> UserError:
    return UserError(
        "no pipeline was named, and none was found; name the files, or add"
        f' pipelines = "FOLDER" to {PROJECT_FILE}'
    )
