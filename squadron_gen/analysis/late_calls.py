"""Find the sub-pipelines that are chosen, and compiled, only at run time."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from squadron_gen.analysis.static_values import LATER, StaticValues, Visit, walk_called
from squadron_gen.common.files import is_pipeline_name
from squadron_gen.common.values import as_text
from squadron_gen.compiler import model
from squadron_gen.compiler.loading import load_pipeline
from squadron_gen.syntax.diagnostics import Report


def with_late_calls(
    visits: Iterable[Visit], callers: tuple[Path, ...] = ()
) -> Iterator[tuple[model.StepNode, StaticValues]]:
    """The steps of a walk, and those of the files that the arguments choose."""
    for step, here in visits:
        if isinstance(step, model.StepNode):
            yield step, here
            path = _chosen_file(step, here)
            if (
                path
                and path not in callers
                and (child := load_pipeline(path, Report()))
            ):
                inner = walk_called(step, child, here)
                yield from with_late_calls(inner, (*callers, path))


def _chosen_file(step: model.StepNode, here: StaticValues) -> Path | None:
    name = here.known(target) if (target := model.late_target(step)) else LATER
    beside = here.pipeline.path.parent
    return None if name is LATER else Path(os.path.normpath(beside / as_text(name)))


def chosen_files(step: model.StepNode, here: StaticValues) -> list[Path]:
    """What a run will compile for this step, if the arguments settle that."""
    if not (path := _chosen_file(step, here)):
        return []
    child = load_pipeline(path, Report())
    return model.files_of(child) if child else [path]


def fitting_files(step: model.StepNode, here: StaticValues) -> list[Path]:
    """Other arguments, or a step's result, may choose any file whose name fits."""
    if not isinstance(target := model.late_target(step), model.Text):
        return []
    fitting = "".join(
        glob.escape(part) if isinstance(part, str) else "*" for part in target.parts
    )
    beside = here.pipeline.path.parent
    names = sorted(glob.glob(fitting, root_dir=beside))
    return [beside / name for name in names if is_pipeline_name(name)]
