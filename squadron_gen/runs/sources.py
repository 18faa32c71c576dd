"""Gather the texts that a local run's version consists of."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from squadron_gen.analysis.step_paths import every_step
from squadron_gen.common.values import Json, as_text
from squadron_gen.compiler.loading import load_pipeline
from squadron_gen.compiler.model import Pipeline, family, late_target
from squadron_gen.project.programs import Program
from squadron_gen.runtime.approvals.versions import Version
from squadron_gen.syntax.diagnostics import Report


def version_of(program: Program, args: Mapping[str, Json], cwd: str) -> Version:
    pipeline = program.pipeline
    return Version(
        program.module.code,
        sources=_texts(reversed(family(pipeline)), pipeline.path.parent),
        read_files=partial(_late_texts, pipeline, args, Path(cwd), program.edition),
    )


def _texts(pipelines: Iterable[Pipeline], folder: Path) -> dict[str, str]:
    """As they were compiled, whatever has happened to the files since."""
    texts = {}
    for each in pipelines:
        texts[os.path.relpath(each.path, folder)] = each.text
        for path, text in each.prompt_files.items():
            texts[os.path.relpath(path, folder)] = text
        if each.signers_file:
            texts[os.path.relpath(each.signers_file, folder)] = as_text(
                each.hosting["signers"]
            )
    return texts


def _late_texts(
    pipeline: Pipeline, args: Mapping[str, Json], cwd: Path, edition: int
) -> dict[str, str]:
    if not any(late_target(step) for _, step in every_step(pipeline)):
        return {}
    from squadron_gen.analysis import late_calls
    from squadron_gen.analysis.static_values import walk_statically

    paths: list[Path] = []
    for step, here in late_calls.with_late_calls(walk_statically(pipeline, args, cwd)):
        paths += late_calls.chosen_files(step, here) or late_calls.fitting_files(
            step, here
        )
    loaded = (load_pipeline(path, Report(edition)) for path in dict.fromkeys(paths))
    members = [member for each in loaded if each for member in family(each)]
    return _texts(members, pipeline.path.parent)
