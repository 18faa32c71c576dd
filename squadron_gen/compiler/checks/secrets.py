"""Refuse a secret anywhere outside a task, where its value would be stored."""

from collections.abc import Iterable, Mapping

from squadron_gen.compiler.checks.layout import Layout
from squadron_gen.compiler.model import (
    Pipeline,
    Reading,
    Ref,
    Text,
    Value,
    child_of,
    family,
    is_leaf,
)
from squadron_gen.compiler.sites import Site, sites_of
from squadron_gen.syntax.diagnostics import Report


def check(layout: Layout, report: Report) -> None:
    pipeline = layout.pipeline
    if secrets := {name for each in family(pipeline) for name in each.secrets}:
        secrets = _with_copies(secrets, pipeline.env)
        _refuse(layout.own, pipeline.env, secrets, report)
        _refuse_filters(layout.own, secrets, report)
        _check_steps(pipeline, secrets, report)


def _with_copies(secrets: set[str], env: Mapping[str, Value]) -> set[str]:
    """A variable that is made from a secret is one too."""
    return secrets | {
        name
        for name, value in env.items()
        for part in (value.parts if isinstance(value, Text) else ())
        if isinstance(part, Ref) and part.source == "env" and part.name in secrets
    }


def _check_steps(pipeline: Pipeline, at_top: set[str], report: Report) -> None:
    secrets_in: dict[Site | None, set[str]] = {None: at_top}
    for site in sites_of(pipeline):
        step, secrets = site.step, secrets_in[site.parent]
        outside = [r for r in step.readings if r.role != "value" or not is_leaf(step)]
        _refuse(outside, step.env, secrets, report)
        _refuse_filters(step.readings, secrets, report)
        inside = _with_copies(secrets, step.env)
        if child := child_of(step):
            inside = _with_copies(inside, child.env)
        secrets_in[site] = inside


def _refuse(
    readings: Iterable[Reading],
    env: Mapping[str, Value],
    secrets: set[str],
    report: Report,
) -> None:
    # An `env` value is filled in by each task that gets it, so it may hold a secret.
    deferred = [
        p for value in env.values() if isinstance(value, Text) for p in value.parts
    ]
    for ref, _ in readings:
        if ref.source == "env" and ref.name in secrets and ref not in deferred:
            message = f'the secret "{ref.name}" would be stored if it were read here'
            report.error(ref.span, message, 'use it in a command, a prompt or "env"')


def _refuse_filters(
    readings: Iterable[Reading], secrets: set[str], report: Report
) -> None:
    for ref, _ in readings:
        changing = [name for name, _ in ref.filters if name != "default"]
        if ref.source == "env" and ref.name in secrets and changing:
            message = (
                f'after "{changing[0]}", the secret "{ref.name}" would not be masked'
            )
            report.error(ref.span, message, "pass it on whole")
