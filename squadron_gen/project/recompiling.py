"""Replace an earlier release's module, so that a run which it began can finish."""

import shlex
from pathlib import Path

from squadron_gen.common.errors import UserError
from squadron_gen.common.files import write_file
from squadron_gen.compiler.emit.literals import comment
from squadron_gen.project.discovery import files_under, generated_modules
from squadron_gen.project.programs import Invalid, Program


def recompile(module: Path, pipeline: str, edition: int) -> None:
    """A module has only its source's file name, so the pipeline's name tells namesakes apart."""
    name = generated_modules(module.parent)[module]
    namesakes = [
        path for path in files_under(Path()) if comment(shlex.quote(path.name)) == name
    ]
    programs = []
    for path in namesakes:
        try:
            programs.append(Program(path, edition=edition))
        except Invalid:
            # One of several may be no pipeline at all.
            if len(namesakes) == 1:
                raise
    modules = {each.module.text for each in programs if each.pipeline.name == pipeline}
    if len(modules) != 1:
        how_many = "several files" if modules else "no file"
        raise UserError(
            f'{how_many} called {name} here can be the pipeline "{pipeline}"'
        )
    write_file(module, modules.pop())
