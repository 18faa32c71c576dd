"""Warn about testing for a failure that would have stopped the run."""

from collections.abc import Iterator

from squadron_gen.compiler.checks.layout import Layout
from squadron_gen.compiler.model import (
    Condition,
    Const,
    Operation,
    Parallel,
    Ref,
    Repeat,
    StepNode,
)
from squadron_gen.syntax.diagnostics import Report


def check(layout: Layout, report: Report) -> None:
    for test in layout.conditions():
        for ref in _asked_if_failed(test):
            target = layout.steps[ref.target]
            if not _survivable(target, layout):
                message = f'if "{ref.name}" fails, the run stops before this is tested'
                report.warn(
                    ref.span, message, f'add "onError: continue" to "{target.id}"'
                )


def _asked_if_failed(test: Condition) -> Iterator[Ref]:
    match test:
        case Operation("==", (Ref(field="status") as ref, Const("failed"))):
            yield ref
        case Operation(_, operands):
            for operand in operands:
                yield from _asked_if_failed(operand)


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
    return lenient or step.on_error in ("skip", "continue")
