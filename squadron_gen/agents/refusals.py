"""Refuse a request that its adapter or its model cannot honour in full."""

import re
from collections import Counter
from collections.abc import Collection

from squadron_gen.agents.models.routing import Route
from squadron_gen.agents.protocol import AgentError, Request
from squadron_gen.agents.registry import honoured_by
from squadron_gen.common.capabilities import BINDING, FILE_AND_SHELL_TOOLS, refusals

_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def route_refusals(route: Route, wanted: Collection[str]) -> list[str]:
    """Why the route cannot take a step that has these keys of BINDING, if it cannot."""
    if not wanted:
        return []
    return refusals(route.adapter, wanted, honoured_by(route.adapter)) or [
        f'the model "{route.alias or route.model}" has `tool_use = false`, so it '
        f"cannot honour {BINDING[key]}; remove it, or use another model"
        for key in ("tools", "sandboxed")
        if key in wanted and not route.tool_use
    ]


def check_request(route: Route, request: Request) -> None:
    """Raises AgentError."""
    is_set = {
        "system": bool(request.system),
        "maxTurns": request.max_turns is not None,
        "tools": bool(request.tools),
        "sandboxed": request.permissions == "sandboxed",
    }
    if reasons := route_refusals(route, [key for key in BINDING if is_set[key]]):
        raise AgentError(". ".join(reasons))
    names = Counter([*FILE_AND_SHELL_TOOLS, *(tool.name for tool in request.tools)])
    for name, count in names.items():
        if count > 1:
            raise AgentError(f'two tools are called "{name}"')
        if not _TOOL_NAME.fullmatch(name):
            raise AgentError(
                f"a model cannot call a tool named {name!r}: a name has up to 64 "
                "letters, digits, hyphens and underscores"
            )
