"""Refuse to read a step whose result cannot be there yet."""

from squadron_gen.compiler.checks.layout import Layout
from squadron_gen.compiler.model import Loop, Parallel, Repeat
from squadron_gen.syntax.diagnostics import Report


def check(layout: Layout, report: Report) -> None:
    for ref, _ in layout.own:
        if ref.source == "step":
            message = f'"{ref.name}" has not run when the pipeline\'s settings are read'
            report.error(ref.span, message, "set this on a later step instead", since=2)
    repeated = [
        range(step.restart.target, layout.last[step] + 1)
        for step in layout.steps.values()
        if step.restart
    ]
    # In a loop's rounds, a later step's result is the one from the round before.
    repeated += [
        range(step.number + (not step.rounds), layout.last[step] + 1)
        for step in layout.steps.values()
        if step.rounds or isinstance(step.action, Repeat)
    ]
    for reader, (ref, role), target in layout.step_readings():
        ours, theirs = layout.levels[reader], layout.levels[target]
        apart = next((a for a, b in zip(ours, theirs, strict=False) if a != b), None)
        sibling = apart and any(apart.container is level.container for level in theirs)
        done = layout.last[reader] + 1 if role == "restart" else reader.number
        if apart and sibling and isinstance(apart.container.action, Parallel):
            message = f'"{ref.name}" runs in another branch of "{apart.container.id}"'
            hint = "branches do not see each other; read it after the parallel step"
        elif ref.name != target.id:
            continue  # One turn of a loop, named by its number.
        elif (
            theirs
            and isinstance(loop := theirs[-1].container.action, Loop)
            # After the best of several attempts, its steps are the winner's.
            and not loop.best
            and theirs[-1] not in ours
        ):
            message = f'"{ref.name}" has no result outside its loop'
            hint = f"read ${theirs[-1].container.id}.json, or one turn as ${ref.name}_0"
        elif (layout.last[target] >= done or sibling) and not any(
            reader.number in span and target.number in span for span in repeated
        ):
            message = f'"{ref.name}" has not run at this point, so the value is absent'
            hint = "read it in a later step"
        else:
            continue
        # Where steps are repeated, an earlier pass may have left a result after all.
        is_retried = any(level.container.retry for level in ours)
        if is_retried or any(reader.number in span for span in repeated):
            report.warn(ref.span, message, hint)
        else:
            report.error(ref.span, message, hint, since=2)
