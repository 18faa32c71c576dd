"""List the project's files that a worker will read, besides the generated module."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from squadron_gen.compiler import model
from squadron_gen.compiler.loading import load_pipeline
from squadron_gen.config import PROJECT_FILE, get_setting, load_settings
from squadron_gen.deploy.entries import starts, works_elsewhere
from squadron_gen.errors import UserError
from squadron_gen.files import is_pipeline_name
from squadron_gen.foresight import LATER, Surroundings
from squadron_gen.hooks.manifest import plugin_names, project_manifest
from squadron_gen.inspection.late_calls import (
    chosen_files,
    fitting_files,
    steps_with_late_calls,
)
from squadron_gen.lifecycle import layout
from squadron_gen.lifecycle.rules import rules_folder
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.preflight import template_of
from squadron_gen.programs import Program
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.values import as_text

_WORD = re.compile(r"""[^\s'"`;&|<>()=]+""")


class Belonging(NamedTuple):
    path: Path
    # False if a step may write it first, or if only a run can tell that it is read.
    is_sure: bool = True


def belongings(program: Program) -> list[Belonging]:
    """Those that exist here."""
    works_here = not works_elsewhere(program)
    found = list(_of_events(Path.cwd())) if works_here else []
    for step, here in steps_ahead(program):
        found += map(Belonging, chosen_files(step, here))
        found += (Belonging(path, False) for path in fitting_files(step, here))
        found += _of_step(step, here) if works_here else ()
    return [each for each in dict.fromkeys(found) if os.path.isfile(each.path)]


def files_read(program: Program) -> list[str]:
    """Those that decide what a step does, by their paths from the project's folder."""
    kept = (
        path
        for path, is_sure in belongings(program)
        if is_sure or (is_pipeline_name(path.name) and load_pipeline(path, Report()))
    )
    return sorted({os.path.relpath(path) for path in kept})


def steps_ahead(program: Program) -> Iterator[tuple[model.Step, Surroundings]]:
    """With the arguments of each way to start, and into the files that those choose."""
    for args in starts(program):
        yield from steps_with_late_calls(program.pipeline, args, Path.cwd())


def summary_template(chore: model.Chore, here: Surroundings) -> str | None:
    """The name of the template that the chore summarises by, if it does."""
    if chore.kind == "summary":
        name = here.known(chore.options.get("template", model.Const("default")))
        return name if name is LATER else as_text(name)
    if chore.kind == "compact" and not get_setting("compact.instructions", here.folder):
        return as_text(get_setting("compact.template", here.folder)) or "default"
    return None


def _of_step(step: model.Step, here: Surroundings) -> Iterator[Belonging]:
    action, folder = step.action, here.folder_of(step)
    if isinstance(action, model.Shell):
        for part in action.parts:
            for word in _WORD.findall(part) if isinstance(part, str) else ():
                yield Belonging(folder / word, is_sure=False)
    asks = [action.options] if isinstance(action, model.Ask) else []
    chores = model.chores_of(action)
    if (asks or chores) and _has_settings(here.folder):
        yield Belonging(here.folder / PROJECT_FILE)
    for options in (*asks, *(chore.options for chore in chores)):
        for key in "fragment", "input", "against":
            name = as_text(here.known(options.get(key)))
            yield Belonging(folder / os.path.expanduser(name), key == "fragment")
    for chore in chores:
        yield from _of_review(chore, here, folder)
        if summary := summary_template(chore, here):
            for path in _templates(folder, "compaction"):
                if summary is LATER or path.stem == summary:
                    yield Belonging(path, is_sure=summary is not LATER)


def _has_settings(folder: Path) -> bool:
    """Whether the project's file has any that a run reads."""
    return any(
        name != "pipelines" and setting.source == folder / PROJECT_FILE
        for name, setting in load_settings(folder).items()
    )


def _of_review(
    chore: model.Chore, here: Surroundings, folder: Path
) -> Iterator[Belonging]:
    if template := template_of(chore, here, folder):
        path, homes = Path(template.path), (folder, *folder.parents)
        if any(path.is_relative_to(home / layout.USER) for home in homes):
            yield Belonging(path)
        yield from _modules(template.prompt_builder or "", folder)
    elif chore.kind == "review":
        yield from (Belonging(path, False) for path in _templates(folder, "templates"))
    if chore.kind == "review":
        yield from _of_rules(Workspace(folder, here.env))


def _of_rules(workspace: Workspace) -> Iterator[Belonging]:
    # A `rules_dir` that is not here may be one that only workers have.
    with suppress(UserError):
        if folder := rules_folder(workspace):
            is_named = bool(workspace.setting("rules_dir"))
            yield from (Belonging(p, is_named) for p in sorted(folder.glob("*.md")))


def _templates(folder: Path, kind: str) -> list[Path]:
    return sorted((folder / layout.USER / kind).glob("[!.]*.y*ml"))


def _of_events(folder: Path) -> Iterator[Belonging]:
    if manifest := project_manifest(folder):
        yield Belonging(manifest)
        for name in plugin_names(manifest):
            yield from _modules(name, folder)


def _modules(name: str, folder: Path) -> Iterator[Belonging]:
    """The files that importing a dotted name from `folder` could run."""
    for part in re.findall(r"\w+", name.partition(":")[0]):
        yield Belonging(folder / f"{part}.py")
        folder /= part
        yield Belonging(folder / "__init__.py")
