"""Warn about a gate whose rejection changes nothing."""

from squadron_gen.compiler.checks.layout import Layout
from squadron_gen.compiler.model import Const, GateNode
from squadron_gen.syntax.diagnostics import Report


def check(layout: Layout, report: Report) -> None:
    heeded = {
        target
        for _, (ref, role), target in layout.step_readings()
        if role != "value" or "approved" in (ref.field, *ref.path)
    }
    for step in layout.steps.values():
        if not isinstance(step.action, GateNode) or step in heeded:
            continue
        options = step.action.options
        if options.get("auto_approve") == Const(True) or "on_reject" in options:
            continue
        report.warn(
            step.span,
            f'rejecting "{step.id}" guards nothing: the run goes on the same way',
            f'add "when: ${step.id}.approved" to the steps it protects,'
            ' or "onReject: fail" to the gate',
        )
