"""Warn about testing for a failure that would have stopped the run."""

from squadron_gen.compiler.checks.layout import Layout
from squadron_gen.compiler.membership import equalities
from squadron_gen.compiler.model import (
    Const,
    Operation,
    Parallel,
    Ref,
    Repeat,
    StepNode,
    walk,
)
from squadron_gen.syntax.diagnostics import Report


def check(layout: Layout, report: Report) -> None:
    # A step under `finally` runs after a failure of any that is not.
    cleanup = {
        reading.ref.span
        for step in walk(layout.pipeline.finally_steps)
        for reading in step.readings
    }
    last = len(list(walk(layout.pipeline.main_steps)))
    for equality in (each for term in layout.terms() for each in equalities(term)):
        match equality:
            case Operation("==", (Ref(field="status") as ref, Const("failed"))):
                if ref.span in cleanup and ref.target < last:
                    continue
                if not _survivable(target := layout.steps[ref.target], layout):
                    text = f'if "{ref.name}" fails, the run stops before this is tested'
                    hint = f'add "onError: continue" to "{target.id}"'
                    report.warn(ref.span, text, hint)


def _survivable(step: StepNode, layout: Layout) -> bool:
    chain = [*(level.container for level in layout.levels[step]), step]
    if layout.pipeline.options.get("on_error", Const("fail")) != Const("fail"):
        return True
    return any(map(_goes_on, chain))


def _goes_on(step: StepNode) -> bool:
    options = step.action.options if isinstance(step.action, Parallel) else {}
    lenient = options.get("fail_fast") == Const(False) or isinstance(
        step.action, Repeat
    )
    lenient |= step.rounds is not None
    return lenient or step.on_error in ("skip", "continue")
