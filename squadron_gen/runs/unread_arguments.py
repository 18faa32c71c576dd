"""Refuse an argument that nothing would read, since it is most likely a slip."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from squadron_gen.analysis.requirements.repository import (
    review_template_of,
    summary_template_of,
)
from squadron_gen.analysis.static_values import StaticValues, walk_statically
from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError, closest, suggest
from squadron_gen.common.settings import get_setting
from squadron_gen.common.values import Json, as_text
from squadron_gen.compiler import model
from squadron_gen.hooks.manifest import load_bindings
from squadron_gen.lifecycle.templates import compaction_template

# What a review reads whatever its template.
_REVIEW_INPUTS = (
    "slice",
    "input",
    "against",
    "diff",
    "files",
    "diff_exclude_patterns",
    "rules_content",
)
# Stands for the names that code reads, or a template that is not known yet.
_ANY = "*"
_PLACEHOLDER = re.compile(r"\{([\w.-]+)")


def check_arguments(
    pipeline: model.Pipeline, args: Mapping[str, Json], cwd: Path
) -> None:
    """Templates and post-action checks are given the undeclared arguments too."""
    if not (undeclared := [name for name in args if name not in pipeline.params]):
        return
    read = set(_names_read(pipeline, args, cwd))
    known = [*pipeline.params, *sorted(read - {_ANY, *pipeline.params})]
    unread = [name for name in undeclared if name not in read]
    if _ANY in read:
        unread = [name for name in unread if closest(name, known, cutoff=0.8)]
    if unread:
        raise UserError(
            "\n".join(
                f'nothing reads the argument "{name}"; {_advice(name, known)}'
                for name in unread
            )
        )


def _advice(name: str, known: list[str]) -> str:
    return suggest(name, known) if known else "this pipeline takes none"


def _names_read(
    pipeline: model.Pipeline, args: Mapping[str, Json], cwd: Path
) -> Iterator[str]:
    if any(each.source and each.event == "post-action" for each in load_bindings(cwd)):
        yield _ANY
    for step, here in walk_statically(pipeline, args, cwd):
        if isinstance(step, model.StepNode) and here.pipeline is pipeline:
            for subtask in model.subtasks_of(step.action):
                yield from _template_inputs(subtask, here, here.folder_of(step))


def _template_inputs(
    subtask: model.Subtask, here: StaticValues, folder: Path
) -> Iterator[str]:
    if subtask.kind is ActionKind.REVIEW:
        yield from _REVIEW_INPUTS
        template = review_template_of(subtask, here, folder)
        if not template or template.prompt_builder:
            yield _ANY
        if template:
            yield from (*template.required, *template.optional)
            yield from _PLACEHOLDER.findall(template.prompt_template or "")
    elif name := summary_template_of(subtask, here):
        try:
            yield from _PLACEHOLDER.findall(compaction_template(folder, name))
        except UserError:
            yield _ANY
    elif subtask.kind is ActionKind.COMPACT:
        instructions = as_text(get_setting("compact.instructions", folder))
        yield from _PLACEHOLDER.findall(instructions)
