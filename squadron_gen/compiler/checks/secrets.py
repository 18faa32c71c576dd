"""Refuse a secret anywhere outside a task, where its value would be stored."""

from collections.abc import Iterable, Mapping

from squadron_gen.compiler.checks.layout import Layout
from squadron_gen.compiler.model import (
    Pipeline,
    Reading,
    Text,
    Value,
    child_of,
    is_leaf,
    walk,
)
from squadron_gen.syntax.diagnostics import Report


def check(layout: Layout, report: Report) -> None:
    pipeline = layout.pipeline
    if pipeline.secrets:
        _refuse(layout.own, pipeline.env, set(pipeline.secrets), report)
        _check_steps(pipeline, set(pipeline.secrets), report)


def _check_steps(pipeline: Pipeline, secrets: set[str], report: Report) -> None:
    for step in walk(pipeline.steps):
        outside = [r for r in step.readings if r.role != "value" or not is_leaf(step)]
        _refuse(outside, step.env, secrets, report)
        if child := child_of(step):
            _check_steps(child, secrets, report)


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
