"""Agents and models: the adapter protocol, and the way to add an adapter.

An adapter is an object with an `ask` method:

    from squadron_gen.agents import Reply, Request, Usage, register_adapter

    class Shout:
        def ask(self, request: Request) -> Reply:
            request.spend(Usage(input_tokens=1, output_tokens=1))
            return Reply(request.prompt.upper())

    register_adapter("shout", Shout())

`register_adapter` applies only to the process that calls it. For the command line and
for workers, install a package with an entry point:

    [project.entry-points."squadron_gen.adapters"]
    shout = "my_package:Shout"
"""

from squadron_gen.agents.protocol import (
    Adapter,
    AgentError,
    AgentEvent,
    Allowance,
    Attachment,
    GrantedTool,
    NeedsPerson,
    OutOfBudget,
    Permissions,
    Reply,
    Request,
    ToolOutput,
    Turn,
    Usage,
    UsageLimit,
)
from squadron_gen.agents.registry import register_adapter

__all__ = [
    "Adapter",
    "AgentError",
    "AgentEvent",
    "Allowance",
    "Attachment",
    "GrantedTool",
    "NeedsPerson",
    "OutOfBudget",
    "Permissions",
    "Reply",
    "Request",
    "ToolOutput",
    "Turn",
    "Usage",
    "UsageLimit",
    "register_adapter",
]
