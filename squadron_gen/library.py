"""Find a pipeline by name: the project's, then the user's, then a built-in one."""

import os
from pathlib import Path
from typing import NamedTuple

from squadron_gen.errors import UserError, closest
from squadron_gen.files import PIPELINE_SUFFIXES, is_pipeline_name
from squadron_gen.folders import config_dir
from squadron_gen.lifecycle import layout


class Listed(NamedTuple):
    path: Path
    source: str


def pipelines(cwd: Path) -> dict[str, Listed]:
    """Each pipeline that can be run from `cwd`, by its file's name in lower case."""
    folders = {
        "built-in": Path(__file__).with_name("pipelines"),
        "user": config_dir() / "pipelines",
        "project": cwd / layout.USER / "pipelines",
    }
    found = {
        path.stem.casefold(): Listed(path, source)
        for source, folder in folders.items()
        for path in sorted(folder.glob("[!.]*"), reverse=True)
        if is_pipeline_name(path.name) and not path.stem.endswith(".test")
    }
    return dict(sorted(found.items()))


def find_pipeline(name: str, cwd: Path) -> Path:
    """The file that a command line means. What looks like a path is taken as one."""
    if (
        os.path.isfile(name)
        or os.sep in name
        or name.lower().endswith(PIPELINE_SUFFIXES)
    ):
        return Path(name)
    known = pipelines(cwd)
    if found := known.get(name.casefold()):
        return found.path
    names = [each.path.stem for each in known.values()]
    hint = f'did you mean "{meant}"? ' if (meant := closest(name, names)) else ""
    raise UserError(
        f'no file or pipeline is called "{name}"; {hint}the names are: {", ".join(names)}'
    )
