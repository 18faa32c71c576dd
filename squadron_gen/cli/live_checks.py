"""Try each agent, model and MCP server that a pipeline uses, for `doctor --live`."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from squadron_gen.agents import AgentError, Request
from squadron_gen.agents.calls import ask_agent
from squadron_gen.agents.environment import basics, provider_variables
from squadron_gen.agents.models.dotenv_guard import check_dotenv
from squadron_gen.analysis.requirements.machine import ModelUse, Requirements
from squadron_gen.analysis.requirements.step_tools import ServerUse
from squadron_gen.analysis.static_values import LATER, OnlyAtRunTime
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import compact_json

_SECONDS = 180


def check_live(found: Requirements) -> list[bool]:
    """Print a line for each, and return whether each worked."""
    ready = {
        use.route: use
        for use in found.uses
        if use.route and not any(need.blocks for need in use.needs)
        # A cloud has no default model to call.
        and (use.route.model or not use.route.profile)
    }
    servers = {(u.here.pipeline.path, u.grant.name): u for u in found.servers}
    return [*map(_answers, ready.values()), *map(_serves, servers.values())]


def _answers(use: ModelUse) -> bool:
    assert use.route
    what = f"a call through {use.route.adapter} to {use.route.model or 'its default model'}"
    env = {
        name: os.environ.get(name, "") if value is LATER else value
        for name, value in use.env.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        request = Request(
            prompt="Reply with the one word: ready",
            cwd=Path(folder),
            env=basics(env),
            provider_env=provider_variables(use.route, env),
            timeout=_SECONDS,
            permissions="read-only",
        )
        try:
            check_dotenv([Path.cwd()])
            ask_agent(use.route, request)
        except (AgentError, UserError) as error:
            click.echo(f"✗ {what}: {error}")
            return False
    click.echo(f"✓ {what}")
    return True


def _serves(use: ServerUse) -> bool:
    # Imported here, since the SDK takes a second.
    from squadron_gen.runtime.task.tools.declarations import McpServer
    from squadron_gen.runtime.task.tools.mcp import list_tools

    assert use.grant.tool
    name, options = use.grant.tool.name, _known_options(use)
    if options is None:
        click.echo(f"? the server {name} was not tried: only a run knows its settings")
        return True
    server = McpServer(name, only=use.grant.only or None, **options)
    try:
        tools = list_tools(server, use.here.env, use.folder)
    except UserError as error:
        click.echo(f"✗ {error}")
        return False
    click.echo(f"✓ the server {name}, with {', '.join(tools) or 'no tool'}")
    return True


def _known_options(use: ServerUse) -> dict[str, Any] | None:
    assert use.grant.tool
    with suppress(OnlyAtRunTime):
        options = {k: use.here.value(v) for k, v in use.grant.tool.options.items()}
        if LATER not in compact_json(options):
            return options
    return None
