"""A flow ready to be called, from a pipeline file or from the module a run began in."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from prefect import Flow

from squadron_gen.common.editions import require_this_edition
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json
from squadron_gen.compiler.model import Pipeline
from squadron_gen.project.programs import Program, execute_module
from squadron_gen.runs.sources import version_of
from squadron_gen.runtime.approvals.versions import Version
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.session.replay import Invocation


class Runnable(NamedTuple):
    flow: Flow[..., Any]
    parameters: Mapping[str, Json]
    version: Version
    # None for a module that has no pipeline file.
    pipeline: Pipeline | None = None

    @property
    def invocation(self) -> Invocation:
        return Invocation(self.flow.fn, self.parameters, self.version)


def from_program(program: Program, args: Mapping[str, Json], cwd: str) -> Runnable:
    flow = program.entry
    # `bind` has checked them, and Prefect would turn whole numbers into floats.
    flow.should_validate_parameters = False
    version = version_of(program, args, cwd)
    return Runnable(flow, program.bind(args), version, program.pipeline)


def from_launch(launch: Launch, program: Program | None = None) -> Runnable:
    """The run's pipeline as it is now, or `program` if its file has moved."""
    if program and program.pipeline.name != launch.pipeline:
        raise UserError(
            f'this run belongs to the pipeline "{launch.pipeline}", not "{program.pipeline.name}"'
        )
    if program and program.edition != launch.edition:
        program = Program(program.pipeline.path, edition=launch.edition)
    if program and not launch.source:
        names = program.module.functions[program.pipeline].params
        return from_program(
            program,
            {n: launch.args[p] for n, p in names.items() if p in launch.args},
            launch.cwd,
        )
    if program:
        return from_program(program, launch.args, launch.cwd)
    file = Path(launch.source or launch.module or "")
    if not file.is_file():
        raise UserError(f"{file} is gone; name its new place: squadron resume FILE RUN")
    if launch.source:
        program = Program(file, edition=launch.edition)
        return from_program(program, launch.args, launch.cwd)
    text = file.read_text(encoding="utf-8")
    require_this_edition(text, str(file))
    flow = execute_module(text, str(file))[launch.function or ""]
    return Runnable(flow, launch.args, Version(text))
