"""Find a pipeline by name: the project's, then the user's, then a built-in one."""

import os
from pathlib import Path
from typing import NamedTuple

from squadron_gen.common.editions import FIRST_EDITION
from squadron_gen.common.errors import UserError, closest
from squadron_gen.common.files import PIPELINE_SUFFIXES, is_pipeline_name
from squadron_gen.common.folders import config_dir, folders_above
from squadron_gen.lifecycle.documents import layout
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.syntax.document import read_document

_BUILT_IN = Path(__file__).parents[1] / "pipelines"
# The judges of the first edition's built-in pipelines, where they were not sonnet.
_FIRST_JUDGES = {"P1": "opus", "P2": "opus", "judge-cycle": "opus", "example": "haiku"}


class NamedPipeline(NamedTuple):
    path: Path
    source: str


def pipelines(cwd: Path) -> dict[str, NamedPipeline]:
    """Each pipeline that can be run from `cwd`, by its file's name in lower case."""
    found = {
        each.path.stem.casefold(): each
        for files in reversed(_libraries(cwd))
        for each in reversed(files)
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
    for files in _libraries(cwd):
        if titled := [f.path for f in files if _title(f.path) == name.casefold()]:
            if titled[1:]:
                raise UserError(
                    f'several pipelines have the name "{name}"; run one by its file:'
                    f" {', '.join(map(str, titled))}"
                )
            return titled[0]
    names = [each.path.stem for each in known.values()]
    hint = f'did you mean "{meant}"? ' if (meant := closest(name, names)) else ""
    raise UserError(
        f'no file or pipeline is called "{name}"; {hint}the names are: {", ".join(names)}'
    )


def earlier_defaults(path: Path, edition: int) -> dict[str, str]:
    """A built-in file changes with the release, but a run keeps the judges it began with."""
    if edition > FIRST_EDITION or path.parent != _BUILT_IN:
        return {}
    judge = _FIRST_JUDGES.get(path.stem, "sonnet")
    return {"review-model": judge, "judge-model": judge}


def _libraries(cwd: Path) -> list[list[NamedPipeline]]:
    """The files of each folder of pipelines, in the order of looking."""
    folders = [
        ("project", cwd / layout.USER / "pipelines"),
        ("user", config_dir() / "pipelines"),
        ("built-in", _BUILT_IN),
        *(("project", up / layout.USER / "pipelines") for up in folders_above(cwd)),
    ]
    return [
        [
            NamedPipeline(path, source)
            for path in sorted(folder.glob("[!.]*"))
            if is_pipeline_name(path.name) and not path.stem.endswith(".test")
        ]
        for source, folder in folders
    ]


def _title(path: Path) -> str | None:
    """The file's `name`, in lower case."""
    document = read_document(path, Report(), None)
    return document and document.root["name"].text.casefold() or None
