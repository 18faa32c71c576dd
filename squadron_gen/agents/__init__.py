"""Agents and models: the adapter protocol, and the way to add an adapter."""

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
