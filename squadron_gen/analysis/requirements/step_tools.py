"""Work out what a step's tools, servers and sandbox need of its adapter and this machine."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from squadron_gen.agents.models.requirements import Requirement
from squadron_gen.analysis.static_values import LATER, OnlyAtRunTime, StaticValues
from squadron_gen.common.action_kinds import Trait
from squadron_gen.compiler import model

_FIRST_WORD = re.compile(r"\s*([\w./+-]+)[ \n]")
# What a command may start with that is no program.
_OF_THE_SHELL = re.compile(
    r"\.|case|cd|command|eval|exec|exit|export|for|if|read|set|source|trap|type|ulimit"
    r"|umask|unset|until|while|declare|local|readonly|function|time|shopt|pushd|let"
)


class StepTools(NamedTuple):
    step: str
    need: Requirement


class ServerUse(NamedTuple):
    """A step's grant of a server, and where that step stands."""

    grant: model.ToolGrant
    here: StaticValues
    folder: Path


def has_sandbox(step: model.StepNode, here: StaticValues) -> bool:
    tools = (grant.tool for grant in model.grants_of(step))
    if model.is_sandboxed_command(step) or any(
        isinstance(tool, model.CommandToolNode) and tool.is_sandboxed for tool in tools
    ):
        return True
    workers = [s for s in model.subtasks_of(step.action) if s.kind.has(Trait.WORKS)]
    askers = [step.action] if isinstance(step.action, model.Ask) else workers
    return any(here.inherited.granted(each.options) == "sandboxed" for each in askers)


def binding_keys(
    step: model.StepNode, options: Mapping[str, model.Value], here: StaticValues
) -> list[str]:
    """The keys that the adapter of an agent with these options has to honour."""
    is_set = {
        "system": "system" in options,
        "maxTurns": "max_turns" in options,
        "tools": bool(model.grants_of(step)),
        "sandboxed": here.inherited.granted(options) == "sandboxed",
    }
    return [key for key, found in is_set.items() if found]


def sandbox_requirement(env: Mapping[str, str], folder: Path | None) -> Requirement:
    from squadron_gen.agents.tools.sandbox import sandbox_fault

    fault = sandbox_fault(env, folder)
    return Requirement("a sandbox", not fault, fault or "", program="bwrap")


def programs_of(
    step: model.StepNode, here: StaticValues, *, is_first: bool
) -> Iterator[Requirement]:
    """Those of its servers and tools. `is_first`: no earlier step can have made one."""
    for tool in filter(None, (grant.tool for grant in model.grants_of(step))):
        with suppress(OnlyAtRunTime):
            name, path = _program(tool, here), _search_path(tool, here)
            if not name or LATER in name + path:
                continue
            is_file = os.sep in name
            own = here.path(tool.options["cwd"]) if "cwd" in tool.options else None
            folder = own or here.folder_of(step)
            found = shutil.which(folder / name if is_file else name, path=path)
            is_server = isinstance(tool, model.McpServerNode)
            yield Requirement(
                f"the program {name} of the {'server' if is_server else 'tool'} {tool.name}",
                found is not None,
                (
                    "check its path, and that it is executable"
                    if is_file
                    else "install it, or add its folder to PATH"
                ),
                # A tool's first word is only a guess, and a failed call fails no step.
                is_certain=is_server and (is_first or not is_file),
                program=name,
            )


def _program(tool: model.ToolNode, here: StaticValues) -> str:
    if not isinstance(tool, model.CommandToolNode):
        return here.text(tool.options.get("command"))
    start = "".join(p if isinstance(p, str) else "$" for p in tool.command.parts)
    word = found[1] if (found := _FIRST_WORD.match(f"{start} ")) else ""
    return "" if _OF_THE_SHELL.fullmatch(word) else word


def _search_path(tool: model.ToolNode, here: StaticValues) -> str:
    env = tool.options.get("env")
    own = here.under(env.entries) if isinstance(env, model.MapOf) else here
    return own.env.get("PATH", os.defpath)
