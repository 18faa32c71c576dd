"""Check that what is read from a step is something that such a step has."""

from collections.abc import Iterator

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import suggest
from squadron_gen.common.values import as_text
from squadron_gen.compiler.checks.layout import Layout
from squadron_gen.compiler.frontend.reply_schemas import unknown_key
from squadron_gen.compiler.frontend.resolver import ITEM_LISTS
from squadron_gen.compiler.model import (
    Ask,
    GateNode,
    InvalidStep,
    PythonNode,
    Ref,
    ShellCommand,
    StepNode,
    child_of,
    subtasks_of,
)
from squadron_gen.syntax.diagnostics import Report

_ITEM_KEYS = ("item", "reason", "output")
_PULL_REQUEST = ("number", "url", "branch", "base", "commit")
_OUTPUTS = {
    ActionKind.ISSUE: (
        *_PULL_REQUEST,
        *("title", "body", "author", "state", "labels", "comments"),
        *("leftOut", "isPullRequest"),
    ),
    ActionKind.PULL_REQUEST: (*_PULL_REQUEST, "repository", "tree"),
    ActionKind.CHECKS: ("commit", "checks", "failed"),
    ActionKind.MERGE_PULL_REQUEST: ("number", "url", "commit", "mergeCommit"),
    ActionKind.COMMENT: ("id", "number", "url"),
}


def check(layout: Layout, report: Report) -> None:
    for _, (ref, _), target in layout.step_readings():
        action, name = target.action, target.id
        if isinstance(action, InvalidStep):
            continue
        if ref.field in ITEM_LISTS:
            _check_item_list(ref, report)
        elif ref.field != "output" and ref.path:
            message = f'there is no "{ref.path[0]}" inside the {ref.field} of "{name}"'
            report.error(ref.span, message, f"keys are read from ${name}.json", since=2)
        elif ref.field == "approved" and not isinstance(action, GateNode):
            message = f'"{name}" is not a gate, so it is never approved'
            hint = f"for its output's key, write ${name}.json.approved"
            report.error(ref.span, message, hint, since=2)
        elif ref.field == "stdout" and (isinstance(action, Ask) or _is_ci(target)):
            continue
        elif ref.field in ("stdout", "stderr") and not isinstance(
            action, ShellCommand | PythonNode
        ):
            message = f'"{name}" is not a command, so it has no {ref.field}'
            report.error(ref.span, message, f"read ${name}.output", since=2)
        elif _lists_issues(target):
            if ref.path and not (ref.path[0].isdecimal() or ref.path[0] == "length"):
                message = (
                    f'"{name}" gives a list of numbers, which has no "{ref.path[0]}"'
                )
                report.error(ref.span, message, 'read each issue in a "loop" over it')
        elif ref.path and (keys := _keys_of(target)) and ref.path[0] not in keys:
            message = f'the output of "{name}" has no "{ref.path[0]}"'
            report.error(ref.span, message, suggest(ref.path[0], keys))
        elif isinstance(action, Ask) and action.schema is not None:
            if found := unknown_key(action.schema, ref.path):
                message = f'the schema of "{name}" has no "{found[0]}" here'
                report.error(ref.span, message, suggest(*found))
        elif (
            isinstance(action, GateNode) and ref.path[:1] == ("input",) and ref.path[1:]
        ):
            fields = [str(field.get("name", "")) for field in action.fields]
            if ref.path[1] not in fields:
                message = f'the gate "{name}" has no field "{ref.path[1]}"'
                report.error(ref.span, message, suggest(ref.path[1], fields))


def _check_item_list(ref: Ref, report: Report) -> None:
    keys = ref.path[1:2] if ref.path else _keys_in_filters(ref)
    unknown = [key for key in keys if key not in _ITEM_KEYS]
    match ref.path:
        case ("length",):
            pass
        case (first, *_) if not first.isdecimal():
            message = f'${ref.name}.{ref.field} is a list, so it has no "{first}"'
            hint = f'write a position first, as in .0.item, or use | map("{first}")'
            report.error(ref.span, message, hint)
        case _ if unknown:
            message = f'an entry of ${ref.name}.{ref.field} has no "{unknown[0]}"'
            report.error(ref.span, message, suggest(unknown[0], _ITEM_KEYS))


def _keys_in_filters(ref: Ref) -> Iterator[str]:
    """The keys that `map` and `where` read from the items of the list itself."""
    for name, arguments in ref.filters:
        if name in ("map", "where"):
            yield as_text(arguments[0]).partition(".")[0]
        if name not in ("where", "tail", "default"):
            return


def _lists_issues(step: StepNode) -> bool:
    return any(each.method == "issues" for each in subtasks_of(step.action))


def _is_ci(step: StepNode) -> bool:
    return any(each.kind is ActionKind.CHECKS for each in subtasks_of(step.action))


def _keys_of(step: StepNode) -> tuple[str, ...]:
    """Those of its output, where they are always the same."""
    if child := child_of(step):
        return child.output_names
    kinds = (each.kind for each in subtasks_of(step.action))
    return next((_OUTPUTS[kind] for kind in kinds if kind in _OUTPUTS), ())
