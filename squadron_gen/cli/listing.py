"""Show pipelines without running them: `run --list`, and the plan of `run --dry-run`."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

import click

from squadron_gen.cli.tables import print_table
from squadron_gen.compiler import model
from squadron_gen.compiler.loading import load_pipeline
from squadron_gen.inspection.spelling import spell
from squadron_gen.library import pipelines
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.values import Json, as_text


def list_pipelines(cwd: Path, *, as_json: bool) -> int:
    rows = []
    for path, source in pipelines(cwd).values():
        if pipeline := load_pipeline(path, Report()):
            rows.append([path.stem, " ".join(pipeline.description.split()), source])
        else:
            advice = "`squadron validate` shows its errors"
            click.echo(f"warning: {path} is left out; {advice}", err=True)
    if as_json:
        keys = ("name", "description", "source")
        listed = [dict(zip(keys, row, strict=True)) for row in rows]
        click.echo(json.dumps(listed, indent=2))
    else:
        print_table(["Name", "Description", "Source"], rows)
    return 0


def plan(pipeline: model.Pipeline, args: Mapping[str, Json]) -> str:
    """Every step and its actions, whichever way a run would go."""
    values = {n: as_text(args.get(n, p.default)) for n, p in pipeline.params.items()}
    lines = [
        ": ".join(filter(None, [pipeline.name, pipeline.description.strip()])),
        *(f"  {name} = {value}" for name, value in values.items()),
        "",
        *_lines(pipeline.steps, ""),
    ]
    return "\n".join(lines) + "\n"


def _lines(steps: model.Steps, indent: str) -> Iterator[str]:
    for step in steps:
        action = step.action
        rounds = action.rounds if isinstance(action, model.Repeat) else step.rounds
        yield f"{indent}{step.id} ({step.kind})"
        if rounds:
            until = f", until: {spell(rounds.until)}" if rounds.until else ""
            until += f", accept_if: {spell(rounds.accept_if)}" * bool(rounds.accept_if)
            commits = isinstance(action, model.Repeat) and action.commits
            yield (
                f"{indent}  max: {spell(rounds.most)}{until}, on_exhaust: {rounds.on_exhaust}"
                + ", commit_each_iteration: true" * commits
            )
        if isinstance(action, model.Chores):
            yield f"{indent}  {' → '.join(_actions(action))}"
        for body in model.bodies(step):
            yield from _lines(body, indent + "  ")


def _actions(chores: model.Chores) -> list[str]:
    names = []
    for chore in chores.chores:
        allowed = chore.options.get("permissions") or chore.options.get("up_to")
        note = (
            f" (permissions: {allowed.value})"
            if isinstance(allowed, model.Const)
            else ""
        )
        names += ["cf-op", f"dispatch{note}"] if chore.kind == "phase" else [chore.kind]
    if chores.checkpoint:
        at = len(names) - (names[-1] in ("commit", "merge"))
        names.insert(at, f"checkpoint ({chores.checkpoint})")
    return names
