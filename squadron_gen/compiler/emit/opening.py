"""Work out what a pipeline's function does before its first step."""

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.compiler import model
from squadron_gen.compiler.emit import views
from squadron_gen.compiler.emit.expressions import Expressions
from squadron_gen.compiler.emit.literals import literal


def opening(write: Expressions, *, is_flow: bool) -> views.OpeningView:
    """Params that fill fields with fixed values are checked, and a flow looks at git."""
    pipeline = write.pipeline
    choices = dict.fromkeys(
        (
            literal(text.choice),
            write.value(text._replace(choice=""), step.id),
            literal(list(only)) if only else "",
        )
        for step in model.walk(pipeline.steps)
        for text, only in step.choices
    )
    members = model.family(pipeline) if is_flow else ()
    steps = [step for each in members for step in model.walk(each.steps)]
    kinds = {
        subtask.kind for step in steps for subtask in model.subtasks_of(step.action)
    }
    enters = is_flow and _enters_at_once(pipeline)
    commits = enters or ActionKind.COMMIT in kinds
    return views.OpeningView(
        [*choices], commits or ActionKind.REVIEW in kinds, commits, enters
    )


def _enters_at_once(pipeline: model.Pipeline) -> bool:
    """Whether it enters a slice's branch, with no command before that could tidy up."""
    for step in model.walk(pipeline.steps):
        if (
            step.cwd
            or step.when
            or isinstance(
                step.action,
                model.ShellCommand | model.PythonNode | model.Call | model.Branch,
            )
        ):
            return False
        if any(
            subtask.kind is ActionKind.ENTER
            for subtask in model.subtasks_of(step.action)
        ):
            return True
    return False
