"""One tool as its agent sees it: a declared command, a server's tool, or `ask`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from squadron_gen.agents.protocol import ToolOutput
from squadron_gen.common.arguments import conform
from squadron_gen.common.errors import UserError, suggest
from squadron_gen.common.values import ABSENT, Json, JsonMap
from squadron_gen.runtime.task.shell import Command, integer
from squadron_gen.runtime.task.tools.declarations import (
    Argument,
    AskTool,
    CommandTool,
    Tool,
)
from squadron_gen.runtime.values.result import COMPLETED, Result
from squadron_gen.runtime.values.sandboxing import Sandboxing

_ASK = (
    "Put a question to a person, and wait for the answer. It may take days, so ask only"
    " what you cannot find out yourself, and say all that is needed to answer."
)
_QUESTION: Mapping[str, Argument] = {
    "question": {"type": "string", "required": True, "description": "What to ask."}
}


@dataclass(frozen=True)
class Offer:
    """`check` gives the arguments to run it with, or raises UserError."""

    source: Tool
    name: str
    description: str
    parameters: JsonMap
    check: Callable[[JsonMap], JsonMap] = dict


def own_offer(tool: CommandTool | AskTool) -> Offer:
    args, description = (
        (tool.args, tool.description)
        if isinstance(tool, CommandTool)
        else (_QUESTION, _ASK)
    )
    return Offer(tool, tool.name, description, _schema(args), partial(_checked, args))


def _is_required(argument: Argument) -> bool:
    return argument.get("required", False) and "default" not in argument


def _schema(args: Mapping[str, Argument]) -> JsonMap:
    # Some providers refuse a property with no type.
    properties: dict[str, Any] = {
        name: {"type": "string"} | {k: v for k, v in each.items() if k != "required"}
        for name, each in args.items()
    }
    return {
        "type": "object",
        "properties": properties,
        "required": [name for name, each in args.items() if _is_required(each)],
        "additionalProperties": False,
    }


def _checked(args: Mapping[str, Argument], given: JsonMap) -> JsonMap:
    faults = [
        f'there is no argument "{name}"; {suggest(name, args)}'
        for name in given
        if name not in args
    ]
    values: dict[str, Json] = {}
    for name, argument in args.items():
        if (value := given.get(name)) is not None:
            try:
                values[name] = conform(value, argument.get("type"))
            except ValueError as error:
                faults.append(f'"{name}" {error}')
        elif _is_required(argument):
            faults.append(f'"{name}" is required')
        elif "default" in argument:
            values[name] = argument["default"]
    if faults:
        raise UserError("; ".join(faults))
    return values


def command_of(
    tool: CommandTool,
    arguments: JsonMap,
    cwd: str | None,
    env: Mapping[str, str],
    timeout: float,
    writes: Sequence[str] | None = None,
) -> Command:
    """`cwd`, `env` and `writes` are the step's, and the tool's own override them."""
    values: dict[str, Any] = dict(tool.values)
    for name in tool.args:
        value = arguments.get(name, ABSENT)
        values[f"sq_{name.replace('-', '_')}"] = (
            integer(value) if name in tool.integers else value
        )
    env = {**env, **tool.env}
    command = Command(
        tool.run, values, ABSENT, tool.cwd or cwd, env, timeout, tool.shell
    )
    if tool.permissions != "sandboxed":
        return command
    sandbox = Sandboxing(
        network=tool.network,
        writes=writes,
        step_cwd=cwd,
        own_variables=list(tool.env),
        is_tool=True,
    )
    return replace(command, sandbox=sandbox)


def output_of(result: Result) -> ToolOutput:
    """All that a command printed, after the way in which it failed."""
    printed = [text for text in (result.stdout, result.stderr) if text]
    if result.status == COMPLETED:
        return ToolOutput("\n".join(printed) or "The command printed nothing.")
    # The rest of the error repeats the end of what was printed.
    failure = str(result.error).partition(": ")[0]
    return ToolOutput("\n".join([failure, *printed]), is_error=True)
