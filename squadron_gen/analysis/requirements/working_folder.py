"""Choose the folder that a run works in, when it is started from a subfolder."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from squadron_gen.analysis.requirements.repository import RepositoryRequirements
from squadron_gen.analysis.static_values import OnlyAtRunTime, walk_statically
from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.values import Json, as_text
from squadron_gen.compiler.model import Pipeline, StepNode, subtasks_of
from squadron_gen.lifecycle.documents.project import project_folder
from squadron_gen.lifecycle.documents.slices import find_slice, uses_cf
from squadron_gen.lifecycle.phases import prepare_phase
from squadron_gen.lifecycle.workspace import Workspace


def working_folder(pipeline: Pipeline, args: Mapping[str, Json], cwd: Path) -> Path:
    """`cwd`, unless the plan or slice that the steps name is only in a folder above."""
    if "cwd" in pipeline.options:
        return cwd
    return project_folder(cwd, partial(_find_documents, pipeline, args))


def _find_documents(pipeline: Pipeline, args: Mapping[str, Json], cwd: Path) -> None:
    undeclared = {n: value for n, value in args.items() if n not in pipeline.params}
    wanted = RepositoryRequirements(undeclared, documents=True)
    for step, here in walk_statically(pipeline, args, cwd):
        workspace = Workspace(cwd, here.env)
        if not isinstance(step, StepNode) or here.is_moved or here.folder != cwd:
            continue
        for subtask in () if uses_cf(workspace) else subtasks_of(step.action):
            with suppress(OnlyAtRunTime):
                phase = subtask.kind is ActionKind.PHASE and here.value(
                    subtask.arguments[0]
                )
                if phase == 2:
                    return  # It starts the documents that the later steps read.
                if phase == 3:
                    prepare_phase(
                        workspace, 3, as_text(here.value(subtask.arguments[1]))
                    )
                if subtask.kind.has(Trait.SWITCHES):
                    find_slice(workspace, as_text(here.value(subtask.arguments[0])))
                wanted.check(subtask, workspace, here.value)
