"""Read `writes`, the patterns of the paths that agents and sandboxes may change."""

import re

from squadron_gen.compiler.frontend.context import Context
from squadron_gen.compiler.model import (
    Const,
    ListOf,
    PythonNode,
    ShellCommand,
    StepNode,
    Value,
    child_of,
    is_sandboxed_command,
    may_call_model,
    walk,
)
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.syntax.document import Item

# These ask a model, which only reads.
_READERS = ("review", "summary", "compact", "gate")


def stated_writes(context: Context) -> Item:
    """The key may stand among the step's own fields, or beside them."""
    return context.config["writes"] or context.entry.item["writes"]


def patterns_of(item: Item) -> tuple[str, ...] | None:
    """None where there is no `writes`. An empty list allows nothing."""
    if not item:
        return None
    # Git's patterns match nothing after `./`, which people write all the same.
    return tuple(re.sub(r"\A(!?)\./", r"\1/", each.text) for each in _listed(item))


def writes_option(item: Item) -> dict[str, Value]:
    if (patterns := patterns_of(item)) is None:
        return {}
    return {"writes": ListOf(tuple(map(Const, patterns)))}


def check_step_writes(context: Context, step: StepNode) -> None:
    item, report = stated_writes(context), context.report
    if not item:
        return
    check_patterns(item, report)
    beside = context.entry.item["writes"]
    if beside and context.config["writes"]:
        report.error(beside.key_span, 'this step has "writes" twice', "remove one")
    elif _has_sandboxed_command(step):
        return
    elif isinstance(step.action, ShellCommand | PythonNode):
        message = '"writes" bounds a command only in the sandbox'
        report.error(item.key_span, message, 'add "permissions: sandboxed"')
    elif step.kind in _READERS or not may_call_model(step):
        message = '"writes" bounds agents, and this step has none that writes'
        hint = "put it on an agent's step, or on a container that holds one"
        report.error(item.key_span, message, hint)


def _has_sandboxed_command(step: StepNode) -> bool:
    for inner in walk((step,)):
        called = child.steps if (child := child_of(inner)) else ()
        if is_sandboxed_command(inner) or any(map(_has_sandboxed_command, called)):
            return True
    return False


def check_patterns(item: Item, report: Report) -> None:
    listed = _listed(item)
    for each in listed:
        if fault := _fault(each.text):
            report.error(each.span, *fault)
    if listed and listed[0].text.startswith("!"):
        message = f'"{listed[0].text}" takes away from nothing'
        report.error(listed[0].span, message, 'put "**" before it')


def _listed(item: Item) -> list[Item]:
    return [item] if item.is_text else [each for each in item.items() if each]


def _fault(pattern: str) -> tuple[str, str] | None:
    """What keeps a pattern from meaning what it seems to, and the remedy."""
    # Imported here, since most pipelines have no `writes`.
    from squadron_gen.common.write_bounds import compiled

    path = pattern.removeprefix("!")
    if re.search(r"(?<!\\)\{[^{}]*,[^{}]*\}", path):
        return "git's patterns have no {a,b}", "write one pattern for each choice"
    if re.search(r"(?<!\\)\{.*\}", path):
        hint = (
            'for a folder, put the placeholder in "cwd"; for one file, have a read-only'
            ' agent reply with its text, and save that with a "run" step'
        )
        return 'a pattern in "writes" cannot hold a placeholder', hint
    if ".." in path.split("/") or path.startswith("~/"):
        hint = 'patterns start from the working folder; set "cwd" to a higher one'
        return f'"{pattern}" leads out of the working folder', hint
    if path in (".", "./", "/"):
        return f'"{pattern}" matches no file', 'write "**" for every file'
    if re.search(r",\s|\n", path.strip()) or path != path.strip():
        hint = 'write a list with one pattern in each item, such as ["src/**", "*.md"]'
        return f"{pattern!r} is not one pattern", hint
    if re.search(r"\\[\w]|\\\*\*", path):
        return f'"{pattern}" has a backslash between its parts', "use / on every system"
    try:
        (only,) = compiled((pattern,)).patterns
    except (ValueError, re.error):
        only = None
    if only is None or only.include is None:
        hint = 'write it as a line of .gitignore, such as "src/**"'
        return f'"{pattern}" is not a valid pattern', hint
    return None
