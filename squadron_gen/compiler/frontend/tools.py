"""Lower a file's `tools` and `mcp`, which declare what its steps may grant."""

import re
from collections.abc import Collection

from squadron_gen.common.capabilities import (
    ASK_TOOL,
    FILE_AND_SHELL_TOOLS,
    LONGEST_TOOL_NAME,
)
from squadron_gen.common.errors import Fix, Hint, closest, suggest
from squadron_gen.common.values import Json
from squadron_gen.compiler.frontend.commands import read_command
from squadron_gen.compiler.frontend.durations import read_seconds
from squadron_gen.compiler.frontend.network import entries_of
from squadron_gen.compiler.frontend.outline import NEAR_MISS, REPEATING
from squadron_gen.compiler.frontend.parameters import lower_argument
from squadron_gen.compiler.frontend.reader import Reader, sets_variable
from squadron_gen.compiler.frontend.resolver import FileScope, Resolver, loop_names
from squadron_gen.compiler.frontend.sandboxing import check_command_network
from squadron_gen.compiler.model import (
    CommandToolNode,
    CommandValue,
    Const,
    ListOf,
    MapOf,
    McpServerNode,
    Param,
    Reading,
    Ref,
    ShellCommand,
    ToolNode,
    Value,
)
from squadron_gen.syntax.diagnostics import Report, Span
from squadron_gen.syntax.document import Item

_NAME = re.compile(rf"[A-Za-z][\w-]{{0,{LONGEST_TOOL_NAME - 1}}}", re.ASCII)
_NAME_RULE = (
    f"use up to {LONGEST_TOOL_NAME} letters, digits, - and _, and start with a letter"
)
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_KEYS_OF = {"command": ("args", "env"), "url": ("headers",)}


def lower_tools(root: Item, names: FileScope) -> dict[str, ToolNode]:
    found: dict[str, ToolNode] = {}
    for key, lower in ("tools", _command_tool), ("mcp", _server):
        for name, item in root[key].entries().items():
            _check_name(name, item, found, names.report)
            found[name] = lower(name, item, names)
    return found


def _check_name(name: str, item: Item, taken: Collection[str], report: Report) -> None:
    if not _NAME.fullmatch(name):
        report.error(
            item.key_span, f'"{name}" cannot name a tool or a server', _NAME_RULE
        )
    elif name in (*FILE_AND_SHELL_TOOLS, ASK_TOOL):
        message = f'"{name}" is the name of a built-in tool'
        report.error(item.key_span, message, "choose another name")
    elif name in taken:
        message = f'"{name}" is declared under both "tools" and "mcp"'
        report.error(item.key_span, message, "rename one of them")
    elif twin := next((each for each in taken if each.startswith(f"{name}__")), None):
        message = f'"{twin}" could also name a tool of "{name}"'
        report.error(item.key_span, message, "rename one of them")


class _DeclarationResolver(Resolver):
    """A declaration stands outside every loop. `own` are the arguments of `command`."""

    def __init__(self, names: FileScope, own: Collection[str], command: str) -> None:
        super().__init__(names, None)
        self.own, self.command = own, command
        loops = (entry for entry in names.outline.all if entry.kind in REPEATING)
        self.of_loops = {"item", "index"}.union(*map(loop_names, loops))

    def knows(self, path: tuple[str, ...]) -> bool:
        root = path[0]
        if root in self.own or root in self.names.outline.names or super().knows(path):
            return True
        # The variables that the shell is given are mostly in capitals.
        is_slip = root.islower() and closest(root, self.own, NEAR_MISS)
        is_meant = bool(is_slip) or root in self.of_loops
        return is_meant and not sets_variable(self.command, root)

    def is_surely_ours(self, path: tuple[str, ...]) -> bool:
        return path[0] in self.own or super().is_surely_ours(path)

    def resolve(self, path: tuple[str, ...], span: Span) -> Ref | None:
        root, rest = path[0], path[1:]
        if root in self.own and not rest:
            return Ref("tool", root, (), span)
        if root in ("args", "env") or self.names.outline.find(root, None):
            return super().resolve(path, span)
        if root in self.own:
            message = "a tool's argument can only be passed whole"
            hint = f"write ${{{root}}}, or make {rest[0]} an argument of its own"
            hint = Hint(hint, Fix(".".join(path), root))
        elif root in self.of_loops:
            message = f'a declaration is outside every loop, so it has no "{root}"'
            hint = "have the agent pass it as an argument"
        elif rest:
            return super().resolve(path, span)
        elif self.own:
            message = f'this tool has no argument "{root}"'
            hint = suggest(root, self.own)
        else:
            message = f'"{root}" has no value here'
            hint = 'write ${args.name} or ${env.NAME}; only "run" reads what an agent passes'
        self.report.error(span, message, hint)
        return None


def _reader(names: FileScope, own: Collection[str] = (), command: str = "") -> Reader:
    read = Reader(names, None)
    read.resolver = _DeclarationResolver(names, own, command)
    return read


def _command_tool(name: str, item: Item, names: FileScope) -> CommandToolNode:
    report = names.report
    args = {n: _argument(n, each, report) for n, each in item["args"].entries().items()}
    shell = item["shell"] or item.document.root["shell"]
    in_run, read = _reader(names, args, item["run"].text), _reader(names)
    command = read_command(item["run"], in_run, shell.text)
    _check_arguments(item, args, command, report)
    check_command_network(item, report)
    options: dict[str, Value] = {"cwd": read.text(item["cwd"])} if item["cwd"] else {}
    return CommandToolNode(
        name=name,
        options=options | _shared_options(item, read),
        confirm=_confirm(item["confirm"], report),
        readings=_outer([*in_run.readings, *read.readings]),
        description=item["description"].text.strip(),
        args=args,
        command=command,
        is_sandboxed=item["permissions"].text == "sandboxed",
        network=entries_of(item["network"]),
    )


def _shared_options(item: Item, read: Reader) -> dict[str, Value]:
    env = read.environment(item["env"])
    options: dict[str, Value] = {"env": MapOf(env)} if env else {}
    if seconds := read_seconds(item["timeout"], read.report):
        options["timeout"] = Const(seconds)
    return options


def _confirm(item: Item, report: Report) -> dict[str, Json] | None:
    if not (item.is_map or item.data()):
        return None
    rules = {
        "required_approvers": list(item["requiredApprovers"].texts()) or None,
        "allow_self_approval": item["allowSelfApproval"].data(),
        "timeout": read_seconds(item["timeout"], report),
    }
    return {name: rule for name, rule in rules.items() if rule is not None}


def _outer(readings: list[Reading]) -> tuple[Reading, ...]:
    return tuple(each for each in readings if each.ref.source != "tool")


def _argument(name: str, item: Item, report: Report) -> Param:
    if not _NAME.fullmatch(name):
        report.error(item.key_span, f'"{name}" cannot name an argument', _NAME_RULE)
    return lower_argument(name, item, report, usual_type="string")


def _check_arguments(
    item: Item, args: dict[str, Param], command: ShellCommand, report: Report
) -> None:
    """What an agent passes must never become shell code."""
    holes = (
        p
        for p in command.parts
        if isinstance(p, CommandValue) and p.ref.source == "tool"
    )
    for hole in (hole for hole in holes if hole.raw):
        hint = 'remove it, or give the step "permissions: sandboxed" or "full"'
        report.error(hole.ref.span, '"| raw" would give the agent a whole shell', hint)
    first: dict[str, str] = {}
    for name in args:
        if (twin := first.setdefault(name.replace("-", "_"), name)) != name:
            message = f'"{twin}" and "{name}" would be the same variable'
            report.error(item["args"][name].key_span, message, "rename one of them")
    for name in args if item["run"] else ():
        if not re.search(rf"\$\{{?\s*{re.escape(name)}\b", item["run"].text):
            message = f'the command does not use "{name}"'
            hint = f'write ${{{name}}} in "run", or remove the argument'
            report.warn(item["args"][name].key_span, message, hint)


def _server(name: str, item: Item, names: FileScope) -> McpServerNode:
    read = _reader(names)
    _check_server(name, item, names.report)
    options: dict[str, Value] = {k: read.text(item[k]) for k in _KEYS_OF if item[k]}
    if args := item["args"].items():
        options["args"] = ListOf(tuple(map(read.text, args)))
    if headers := item["headers"].entries():
        options["headers"] = MapOf({k: read.text(v) for k, v in headers.items()})
    options |= _shared_options(item, read)
    confirm = _confirm(item["confirm"], names.report)
    readings, untrusted = tuple(read.readings), item["untrusted"].scalar(False)
    return McpServerNode(name, options, confirm, readings, untrusted=untrusted)


def _check_server(name: str, item: Item, report: Report) -> None:
    command, url, refused = item["command"], item["url"], item.document.refused
    if command and url:
        message = f'"{name}" has both "command" and "url"'
        report.error(url.key_span, message, "keep one of them")
    elif not (command or url):
        if not refused & {item.location, command.location, url.location}:
            hint = "add the program to start, or the address of one that is running"
            report.error(item.key_span, f'"{name}" needs "command" or "url"', hint)
    else:
        other = "url" if command else "command"
        for key in filter(item.__getitem__, _KEYS_OF[other]):
            message = f'"{key}" is for a server with "{other}"'
            report.error(item[key].key_span, message, "remove it")
    if url and not url.text.startswith(("http://", "https://", "${")):
        hint = "start it with https:// or http://"
        report.error(url.span, "this is not an HTTP address", hint)
    if " " in re.sub(r"\$\{.*?\}", "", command.text):
        message = "all of this is taken as the program's name"
        report.warn(command.span, message, 'put its arguments under "args"')
    for header, value in item["headers"].entries().items():
        if not _HEADER.fullmatch(header):
            hint = "use letters, digits and -"
            report.error(value.key_span, f'"{header}" cannot name a header', hint)
