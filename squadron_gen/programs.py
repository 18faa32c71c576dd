"""Compile a sub-pipeline at run time. Generated modules import this; the runtime cannot."""

from collections.abc import Callable
from pathlib import Path

from squadron_gen.common.editions import EDITION
from squadron_gen.common.errors import UserError
from squadron_gen.compiler.untrusted import has_sources
from squadron_gen.project import programs
from squadron_gen.runtime.steps.pipeline import Child, LazyPipeline


def pipeline_file(file: str, *, folder: str = "") -> LazyPipeline:
    """A sub-pipeline whose file is known only at run time, and is compiled then."""

    def load(root: str, edition: int = EDITION) -> Child:
        path = Path(root, folder, file)
        program = programs.Program(path, Path(root), edition=edition)
        if "signers" in program.pipeline.hosting:
            raise UserError(
                f"{file} has signers, so write its path as plain text, with no reference"
            )
        if has_sources(program.pipeline):
            # The proof of its caller could not follow what comes out of it.
            raise UserError(
                f"{file} takes untrusted text, so write its path as plain text, with no reference"
            )
        function: Callable[..., None] = program.entry
        return Child(function, program.module.functions[program.pipeline].params)

    return LazyPipeline(load)
