"""What a route needs of this machine, found without a network or a started program."""

import importlib.util
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from squadron_gen.agents.models import catalog
from squadron_gen.agents.models.clouds import cloud_needs
from squadron_gen.agents.models.requirement import Requirement
from squadron_gen.agents.models.routing import Route, key_variable
from squadron_gen.agents.registry import is_built_in

_PROGRAMS = {
    "claude-code": ("claude", "@anthropic-ai/claude-code"),
    "codex": ("codex", "@openai/codex"),
    "openclaw": ("openclaw", "openclaw"),
    "opencode": ("opencode", "opencode-ai"),
}


def needs(route: Route, env: Mapping[str, str], cwd: Path) -> list[Requirement]:
    """What `route` needs. A program's own login shows only when it is called."""
    if not is_built_in(route.adapter):
        return []
    if route.adapter in _PROGRAMS:
        program, package = _PROGRAMS[route.adapter]
        remedy = f"run `npm install --global {package}`, then sign in to it"
        present = find_program(route.adapter, env, cwd) is not None
        return [Requirement(f"the program {program}", present, remedy)]
    if route.profile and (profile := catalog.profiles()[route.profile]).cloud:
        return cloud_needs(profile, env, cwd)
    if variable := key_variable(route.adapter, route.profile):
        return [Requirement.variable("the key", [variable], env, cwd)]
    return []


def find_program(adapter: str, env: Mapping[str, str], cwd: Path) -> str | None:
    """The path of an adapter's program."""
    folders = [cwd / folder for folder in os.get_exec_path(env)]
    if adapter == "claude-code" and (
        sdk := importlib.util.find_spec("claude_agent_sdk")
    ):
        folders += [Path(p, "_bundled") for p in sdk.submodule_search_locations or ()]
    return shutil.which(_PROGRAMS[adapter][0], path=os.pathsep.join(map(str, folders)))
