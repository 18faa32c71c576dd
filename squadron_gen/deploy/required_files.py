"""List the project's files that a worker will read, besides the generated module."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from squadron_gen.analysis.late_calls import (
    chosen_files,
    fitting_files,
    with_late_calls,
)
from squadron_gen.analysis.requirements.repository import (
    review_template_of,
    summary_template_of,
)
from squadron_gen.analysis.static_values import LATER, StaticValues, walk_statically
from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.common.files import is_pipeline_name
from squadron_gen.common.settings import PROJECT_FILE, load_settings
from squadron_gen.common.values import as_text
from squadron_gen.compiler import model
from squadron_gen.compiler.loading import load_pipeline
from squadron_gen.deploy.entries import start_arguments, works_elsewhere
from squadron_gen.hooks.manifest import plugin_names, project_manifest
from squadron_gen.lifecycle.documents import layout
from squadron_gen.lifecycle.reviews.rules import rules_folder
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.project.programs import Program
from squadron_gen.syntax.diagnostics import Report

_WORD = re.compile(r"""[^\s'"`;&|<>()=]+""")


class RequiredFile(NamedTuple):
    path: Path
    # False if a step may write it first, or if only a run can tell that it is read.
    is_sure: bool = True


def required_files(program: Program) -> list[RequiredFile]:
    """Those that exist here."""
    works_here = not works_elsewhere(program)
    found = list(_of_events(Path.cwd())) if works_here else []
    for step, here in known_steps(program):
        found += map(RequiredFile, chosen_files(step, here))
        found += (RequiredFile(path, False) for path in fitting_files(step, here))
        found += _of_step(step, here) if works_here else ()
    return [each for each in dict.fromkeys(found) if os.path.isfile(each.path)]


def files_read(program: Program) -> list[str]:
    """Those that decide what a step does, by their paths from the project's folder."""
    kept = (
        path
        for path, is_sure in required_files(program)
        if is_sure or (is_pipeline_name(path.name) and load_pipeline(path, Report()))
    )
    return sorted({os.path.relpath(path) for path in kept})


def known_steps(
    program: Program, user_settings: bool = True
) -> Iterator[tuple[model.StepNode, StaticValues]]:
    """With the arguments of each way to start, and into the files that those choose."""
    for args in start_arguments(program):
        visits = walk_statically(program.pipeline, args, Path.cwd(), user_settings)
        yield from with_late_calls(visits)


def _of_step(step: model.StepNode, here: StaticValues) -> Iterator[RequiredFile]:
    action, folder = step.action, here.folder_of(step)
    for command in model.commands_of(step):
        for part in command.parts:
            for word in _WORD.findall(part) if isinstance(part, str) else ():
                yield RequiredFile(folder / word, is_sure=False)
    for tool in (grant.tool for grant in model.grants_of(step)):
        if isinstance(tool, model.McpServerNode):
            words = [here.known(tool.options.get(key)) for key in ("command", "args")]
            for word in _WORD.findall(" ".join(map(as_text, words))):
                yield RequiredFile(folder / word, is_sure=False)
    if isinstance(action, model.PythonNode):
        for root in here.start, here.start / "src":
            yield from _modules(action.call, root)
    asks = [action.options] if isinstance(action, model.Ask) else []
    subtasks = model.subtasks_of(action)
    if (asks or subtasks or step.kind == "wait") and _has_settings(here.folder):
        yield RequiredFile(here.folder / PROJECT_FILE)
    for options in (*asks, *(subtask.options for subtask in subtasks)):
        for key in "fragment", "input", "against":
            name = as_text(here.known(options.get(key)))
            yield RequiredFile(folder / os.path.expanduser(name), key == "fragment")
    for subtask in subtasks:
        yield from _of_review(subtask, here, folder)
        if summary := summary_template_of(subtask, here):
            for path in _templates(folder, "compaction"):
                if summary is LATER or path.stem == summary:
                    yield RequiredFile(path, is_sure=summary is not LATER)


def _has_settings(folder: Path) -> bool:
    """Whether the project's file has any that a run reads."""
    return any(
        name != "pipelines" and setting.source == folder / PROJECT_FILE
        for name, setting in load_settings(folder).items()
    )


def _of_review(
    subtask: model.Subtask, here: StaticValues, folder: Path
) -> Iterator[RequiredFile]:
    if template := review_template_of(subtask, here, folder):
        path, homes = Path(template.path), (folder, *folder.parents)
        if any(path.is_relative_to(home / layout.USER) for home in homes):
            yield RequiredFile(path)
        yield from _modules(template.prompt_builder or "", folder)
    elif subtask.kind is ActionKind.REVIEW:
        yield from (
            RequiredFile(path, False) for path in _templates(folder, "templates")
        )
    if subtask.kind is ActionKind.REVIEW:
        yield from _of_rules(Workspace(folder, here.env))


def _of_rules(workspace: Workspace) -> Iterator[RequiredFile]:
    # A `rules_dir` that is not here may be one that only workers have.
    with suppress(UserError):
        if folder := rules_folder(workspace):
            is_named = bool(workspace.setting("rules_dir"))
            yield from (RequiredFile(p, is_named) for p in sorted(folder.glob("*.md")))


def _templates(folder: Path, kind: str) -> list[Path]:
    return sorted((folder / layout.USER / kind).glob("[!.]*.y*ml"))


def _of_events(folder: Path) -> Iterator[RequiredFile]:
    if manifest := project_manifest(folder):
        yield RequiredFile(manifest)
        for name in plugin_names(manifest):
            yield from _modules(name, folder)


def _modules(name: str, folder: Path) -> Iterator[RequiredFile]:
    """The files that importing a dotted name from `folder` could run."""
    for part in re.findall(r"\w+", name.partition(":")[0]):
        yield RequiredFile(folder / f"{part}.py")
        folder /= part
        yield RequiredFile(folder / "__init__.py")
