"""Choose the folder that a run works in, when it is started from a subfolder."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from squadron_gen.compiler.model import Pipeline, Step, chores_of
from squadron_gen.foresight import OnlyAtRunTime, foresee
from squadron_gen.lifecycle.phases import prepare_phase
from squadron_gen.lifecycle.project import project_folder
from squadron_gen.lifecycle.slices import find_slice, uses_cf
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.prerequisites import Prerequisites
from squadron_gen.values import Json, as_text


def working_folder(pipeline: Pipeline, args: Mapping[str, Json], cwd: Path) -> Path:
    """`cwd`, unless the plan or slice that the steps name is only in a folder above."""
    if "cwd" in pipeline.options:
        return cwd
    return project_folder(cwd, partial(_find_documents, pipeline, args))


def _find_documents(pipeline: Pipeline, args: Mapping[str, Json], cwd: Path) -> None:
    undeclared = {n: value for n, value in args.items() if n not in pipeline.params}
    wanted = Prerequisites(undeclared, documents=True)
    for step, here in foresee(pipeline, args, cwd):
        workspace = Workspace(cwd, here.env)
        if not isinstance(step, Step) or here.is_moved or here.folder != cwd:
            continue
        for chore in () if uses_cf(workspace) else chores_of(step.action):
            with suppress(OnlyAtRunTime):
                phase = chore.kind == "phase" and here.value(chore.arguments[0])
                if phase == 2:
                    return  # It starts the documents that the later steps read.
                if phase == 3:
                    prepare_phase(workspace, 3, as_text(here.value(chore.arguments[1])))
                if chore.kind in ("enter", "merge"):
                    find_slice(workspace, as_text(here.value(chore.arguments[0])))
                wanted.check(chore, workspace, here.value)
