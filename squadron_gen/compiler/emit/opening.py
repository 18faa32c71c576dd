"""Work out what a pipeline's function does before its first step."""

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.compiler import model
from squadron_gen.compiler.emit import views
from squadron_gen.compiler.emit.expressions import Expressions
from squadron_gen.compiler.emit.literals import literal


def choices(write: Expressions) -> views.ChoicesView:
    """Params that fill fields with fixed values are checked."""
    checks = dict.fromkeys(
        (
            literal(text.choice),
            write.value(text._replace(choice=""), step.id),
            literal(list(only)) if only else "",
        )
        for step in model.walk(write.pipeline.steps)
        for text, only in step.choices
    )
    return views.ChoicesView([*checks])


def git_use(root: model.Pipeline) -> str | None:
    """The most that a run does with its repository, which it looks at as it opens."""
    steps = model.family_steps(root)
    kinds = {
        subtask.kind for step in steps for subtask in model.subtasks_of(step.action)
    }
    if _enters_at_once(root):
        return "enter-branch"
    if ActionKind.COMMIT in kinds:
        return "commit"
    return "review" if ActionKind.REVIEW in kinds else None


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
