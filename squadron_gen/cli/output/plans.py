"""Lay out a pipeline's steps and their actions, for `run --dry-run`."""

from collections.abc import Iterator, Mapping

from squadron_gen.analysis.unparsing import unparse
from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.values import Json, as_text
from squadron_gen.compiler import model
from squadron_gen.compiler.model import rounds_of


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
        action, rounds = step.action, rounds_of(step)
        yield f"{indent}{step.id} ({step.kind})"
        if rounds:
            until = f", until: {unparse(rounds.until)}" if rounds.until else ""
            until += f", accept_if: {unparse(rounds.accept_if)}" * bool(
                rounds.accept_if
            )
            commits = isinstance(action, model.Repeat) and action.commits
            yield (
                f"{indent}  max: {unparse(rounds.most)}{until}, on_exhaust: {unparse(rounds.on_exhaust)}"
                + f", commit_each_iteration: {unparse(commits)}" * bool(commits)
            )
        if isinstance(action, model.Subtasks):
            yield f"{indent}  {' → '.join(_actions(action))}"
        for body in model.bodies(step):
            yield from _lines(body, indent + "  ")


def _actions(subtasks: model.Subtasks) -> list[str]:
    names: list[str] = []
    for subtask in subtasks.subtasks:
        allowed = subtask.options.get("permissions") or subtask.options.get("up_to")
        note = (
            f" (permissions: {allowed.value})"
            if isinstance(allowed, model.Const)
            else ""
        )
        names += (
            ["cf-op", f"dispatch{note}"]
            if subtask.kind is ActionKind.PHASE
            else [subtask.kind]
        )
    if subtasks.checkpoint:
        at = len(names) - (names[-1] in ("commit", "merge"))
        names.insert(at, f"checkpoint ({unparse(subtasks.checkpoint)})")
    return names
