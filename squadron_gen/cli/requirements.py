"""Check or show the agents, models and keys that a pipeline needs of this machine."""

import json
from collections.abc import Mapping
from pathlib import Path

import click

from squadron_gen.analysis.requirements.machine import (
    ModelUse,
    Requirements,
    find_requirements,
)
from squadron_gen.analysis.requirements.versions import with_versions
from squadron_gen.analysis.static_values import unset_arguments
from squadron_gen.cli.output.tables import print_table
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json, JsonMap
from squadron_gen.compiler.model import Pipeline


def check_names(
    pipeline: Pipeline,
    args: JsonMap,
    cwd: Path,
    model: str | None,
    *,
    documents: bool = True,
) -> None:
    """Refuse an unknown alias, template or slice. Keys and programs are not needed."""

    args = unset_arguments(pipeline) | args
    found = find_requirements(pipeline, args, cwd, model, documents=documents)
    faults = (
        f'"{use.step}": {need.remedy}'
        for use in found.uses
        for need in use.needs
        if not use.route and use.is_named
    )
    if lines := list(dict.fromkeys(faults)):
        raise UserError(
            "\n  ".join(["this pipeline names things that cannot be found:", *lines])
        )


def check_requirements(
    pipeline: Pipeline, args: JsonMap, cwd: Path, model: str | None
) -> list[str]:
    """Refuse to start without an agent, key or secret. Returns the blocks to confirm."""

    found = with_versions(find_requirements(pipeline, args, cwd, model), pipeline, cwd)
    if missing := found.missing():
        raise UserError("\n  ".join(["this pipeline cannot run here yet:", *missing]))
    for line in found.payers():
        click.echo(line, err=True)
    return found.blocks


def explain_models(
    pipeline: Pipeline,
    args: Mapping[str, Json],
    cwd: Path,
    model: str | None,
    *,
    as_json: bool,
) -> int:

    found = find_requirements(pipeline, args, cwd, model)
    if as_json:
        click.echo(json.dumps([_describe(use) for use in found.uses], indent=2))
    elif found.uses:
        print_uses(found, "Step")
    else:
        click.echo("No step uses a model.")
    if problems := [
        need.remedy for use in found.uses if not use.route for need in use.needs
    ]:
        raise UserError("\n".join(dict.fromkeys(problems)))
    return 0


def _describe(use: ModelUse) -> dict[str, str | None]:
    keys = ("alias", "model", "profile", "adapter", "payer")
    return {"step": use.step, **{key: getattr(use.route, key, None) for key in keys}}


def print_uses(found: Requirements, first: str) -> None:
    rows = [[text or "-" for text in _describe(use).values()] for use in found.uses]
    if rows:
        print_table(
            [first, "Alias", "Model", "Profile", "Adapter", "Paid for by"], rows
        )
    for use in found.uses:
        if not use.route and not use.needs:
            click.echo(f'The agent or model of "{use.step}" is known only at run time.')
