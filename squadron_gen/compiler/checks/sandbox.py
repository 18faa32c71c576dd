"""Refuse `permissions: sandboxed` for an adapter that is known not to honour it."""

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.capabilities import BUILT_IN, able_to, refusal
from squadron_gen.compiler.checks.layout import Layout
from squadron_gen.compiler.model import (
    Ask,
    Const,
    Pipeline,
    Steps,
    bodies,
    child_of,
    is_sandboxed,
    permissions_in,
)
from squadron_gen.syntax.diagnostics import Report


def check(layout: Layout, report: Report) -> None:
    pipeline = layout.pipeline
    _check_steps(pipeline.steps, pipeline, permissions_in(pipeline.options), report)


def _check_steps(
    steps: Steps, pipeline: Pipeline, around: str | None, report: Report
) -> None:
    for step in steps:
        action, inside = step.action, step.permissions or around
        if isinstance(action, Ask) and action.kind is ActionKind.SPAWN:
            agent = action.options.get("agent") or pipeline.options.get("agent")
            name = str(agent.value) if isinstance(agent, Const) else ""
            is_unable = name in BUILT_IN.keys() - able_to("sandboxed")
            if is_unable and is_sandboxed(action.options, inside):
                report.error(step.span, *refusal(name, "sandboxed"))
        for body in bodies(step):
            _check_steps(body, pipeline, inside, report)
        if child := child_of(step):
            granted = step.permissions or permissions_in(child.options) or around
            _check_steps(child.steps, child, granted, report)
