"""Agents and models: the adapter protocol, and the way to add an adapter."""

from squadron_gen.agents.protocol import (
    Adapter,
    AgentError,
    Allowance,
    Attachment,
    OutOfBudget,
    Permissions,
    Reply,
    Request,
    Turn,
    Usage,
)
from squadron_gen.agents.registry import register_adapter

__all__ = [
    "Adapter",
    "AgentError",
    "Allowance",
    "Attachment",
    "OutOfBudget",
    "Permissions",
    "Reply",
    "Request",
    "Turn",
    "Usage",
    "register_adapter",
]
