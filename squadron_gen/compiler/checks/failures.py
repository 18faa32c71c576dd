"""Warn about testing for a failure that would have stopped the run."""

from squadron_gen.compiler.checks.layout import Layout
from squadron_gen.compiler.membership import equalities
from squadron_gen.compiler.model import (
    Const,
    Loop,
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
                if _is_of_flagged_turn(ref, layout):
                    continue
                if not _survivable(target := layout.steps[ref.target], layout):
                    text = f'if "{ref.name}" fails, the run stops before this is tested'
                    hint = f'add "onError: continue" to "{target.id}"'
                    report.warn(ref.span, text, hint)


def _is_of_flagged_turn(ref: Ref, layout: Layout) -> bool:
    """As in `$test_0.status`, after a loop that goes on past an item which fails."""
    target = layout.steps[ref.target]
    loops = (level.container.action for level in layout.levels[target][-1:])
    return ref.name != target.id and any(
        isinstance(loop, Loop) and (loop.goes_past_failures or loop.best)
        for loop in loops
    )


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
