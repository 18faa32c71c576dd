"""Lower the steps that work on git's history: `commit`, `branch` and `squash`."""

from squadron_gen.compiler.frontend import step_settings
from squadron_gen.compiler.frontend.choices import as_value, chosen
from squadron_gen.compiler.frontend.context import Context
from squadron_gen.compiler.frontend.step_settings import written
from squadron_gen.compiler.model import (
    Condition,
    Const,
    Operation,
    Ref,
    Subtask,
    Subtasks,
    Text,
    Value,
)


def lower_commit(context: Context) -> Subtasks:
    return Subtasks((Subtask("commit", (written(context, context.config),), {}),))


def lower_branch(context: Context) -> Subtasks:
    config = context.config
    subject = (step_settings.slice_of(context, "slice"),)
    options = {key: written(context, config[key]) for key in ("plan",) if config[key]}
    if (when := _when(context)) is not None and not isinstance(when, Const):
        options["when"] = when
    if config["op"].text != "merge":
        return Subtasks((Subtask("enter_branch", subject, options),))
    if config["plan"]:
        message = 'a merge takes no "plan"'
        context.report.error(config["plan"].key_span, message, "give it to op: enter")
    check = Subtask("check_tasks", subject, options)
    return Subtasks((check, Subtask("merge_branch", subject, {})), "unticked")


def _when(context: Context) -> Value | None:
    item = context.config["when"]
    if not item:
        return None
    return written(context, item) if item.is_text else Const(item.text.lower())


def with_own_condition(context: Context, when: Condition | None) -> Condition | None:
    """A step's condition, together with the `when` inside a git `branch`."""
    entry = context.entry
    own = _when(context) if entry.kind == "branch" and entry.is_squadron else None
    if own is None:
        return when
    test: Condition
    if isinstance(own, Const):
        if own.value not in ("true", "false"):
            hint = (
                "write true, false or a {param}; a condition goes beside the step's key"
            )
            message = f'"when" cannot be "{own.value}" here'
            context.report.error(context.config["when"].span, message, hint)
        test = Const(own.value == "true")
    else:
        # Anything but these two words reaches the step, which refuses it.
        assert isinstance(own, Ref | Text)
        test = Operation("!=", (own, Const("false")))
    return Operation("&&", (when, test)) if when else test


def lower_squash(context: Context) -> Subtasks:
    config = context.config
    only = () if config["index"] else ("slice", "tasks")
    kind = chosen(context, config["kind"], "", only)
    if kind in ("arch", "plan") and not config["index"]:
        message = f'a squash of kind "{kind}" needs "index"'
        context.report.error(config["kind"].span, message, 'add index: "{plan}"')
        return Subtasks((Subtask("squash", (), {}),))
    index = step_settings.slice_of(context, "index")
    return Subtasks((Subtask("squash", (as_value(kind), index), {}),))
