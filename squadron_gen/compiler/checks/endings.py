"""Warn about a step that stands after a `fail` or a `stop` which always runs."""

from itertools import pairwise

from squadron_gen.compiler.checks.layout import Layout
from squadron_gen.compiler.model import End, bodies
from squadron_gen.syntax.diagnostics import Report


def check(layout: Layout, report: Report) -> None:
    inner = (body for step in layout.steps.values() for body in bodies(step))
    for steps in (layout.pipeline.main_steps, *inner):
        for step, following in pairwise(steps):
            is_certain = step.when is None and step.on_error in (None, "fail")
            if isinstance(step.action, End) and is_certain:
                message = (
                    f'"{following.id}" never runs: "{step.id}" ends the list first'
                )
                report.warn(following.span, message, f'give "{step.id}" a "when"')
