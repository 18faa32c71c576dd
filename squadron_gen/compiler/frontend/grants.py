"""Lower a step's `tools`, the names of what its agent is given."""

from collections.abc import Iterable

from squadron_gen.common.capabilities import (
    ASK_TOOL,
    FILE_AND_SHELL_TOOLS,
    LONGEST_TOOL_NAME,
)
from squadron_gen.common.errors import Fix, Hint
from squadron_gen.compiler.frontend.outline import OutlineEntry
from squadron_gen.compiler.frontend.reader import Reader
from squadron_gen.compiler.model import CommandToolNode, ToolGrant
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.syntax.document import Item


def lower_grants(listed: Item, read: Reader) -> tuple[ToolGrant, ...]:
    grants: dict[str, ToolGrant] = {}
    for item in filter(None, listed.items()):
        whole = item.text.partition(".")[0]
        if item.text in grants:
            read.report.warn(item.span, f'"{item.text}" is listed twice', "remove one")
        elif not (grant := _grant(item, read)):
            continue
        elif grant.only and whole in listed.texts():
            message = f'"{whole}" grants all of its tools already'
            read.report.warn(item.span, message, "keep one of the two")
        else:
            grants[item.text] = grant
            read.readings += grant.tool.readings if grant.tool else ()
    return tuple(grants.values())


def _grant(item: Item, read: Reader) -> ToolGrant | None:
    name, dot, only = item.text.partition(".")
    if item.text == ASK_TOOL:
        return ToolGrant(ASK_TOOL, None)
    if not (tool := read.names.tools.get(name)):
        message = f'no tool or server is called "{name}"'
        hint = read.report.suggest(name, [*read.names.tools, ASK_TOOL])
        if name.lower() in (*FILE_AND_SHELL_TOOLS, "bash", "grep"):
            hint = 'the tools for files and the shell come with "permissions"'
        elif not read.names.tools and not hint.endswith("?"):
            hint = 'declare it under "tools" or "mcp", at the top of this file'
    elif dot and isinstance(tool, CommandToolNode):
        message = f'"{name}" is one tool, not a server'
        hint = Hint(f"write {name}", Fix(f"{name}.{only}", name))
    elif dot and (not only or any(char in only for char in "*{ ")):
        message = f'"{only}" cannot name a tool of "{name}"'
        advice = f"name one tool in full, or write {name} for all of them"
        hint = Hint(advice, Fix(f"{name}.{only}", name))
    elif len(f"{name}__{only}") > LONGEST_TOOL_NAME and dot:
        message = f'"{name}__{only}", which the model sees, is too long a name'
        hint = f"give the server a shorter name; the limit is {LONGEST_TOOL_NAME}"
    else:
        return ToolGrant(item.text, tool, only)
    read.report.error(item.span, message, hint)
    return None


def check_granted(root: Item, steps: Iterable[OutlineEntry], report: Report) -> None:
    lists = (entry.config["tools"].texts() for entry in steps)
    granted = {name.partition(".")[0] for names in lists for name in names}
    for name, item in (root["tools"].entries() | root["mcp"].entries()).items():
        if name not in granted:
            hint = 'list it in the "tools" of a spawn or a dispatch in this file'
            report.warn(item.key_span, f'no step is given "{name}"', hint)
