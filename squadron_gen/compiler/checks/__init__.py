"""Rules over a whole lowered pipeline, one to a file."""

from collections.abc import Sequence

from squadron_gen.compiler.checks import (
    attempts,
    comparisons,
    endings,
    failures,
    fields,
    item_keys,
    order,
    sandbox,
    secrets,
    unreachable,
)
from squadron_gen.compiler.checks.layout import Layout
from squadron_gen.compiler.model import Pipeline, Reading
from squadron_gen.syntax.diagnostics import Report

_RULES = (
    attempts,
    endings,
    order,
    fields,
    item_keys,
    comparisons,
    failures,
    secrets,
    sandbox,
    unreachable,
)


def check_pipeline(pipeline: Pipeline, own: Sequence[Reading], report: Report) -> None:
    """`own` are the references in the pipeline's settings, outside any step."""
    layout = Layout(pipeline, own)
    for rule in _RULES:
        rule.check(layout, report)
