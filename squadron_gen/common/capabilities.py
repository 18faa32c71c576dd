"""Which of a step's keys each built-in adapter honours, readable without loading one."""

from collections.abc import Collection, Mapping
from typing import Literal

# Where a package announces adapters of its own.
ENTRY_POINT_GROUP = "squadron_gen.adapters"

# What an agent may do, from least to most.
Permissions = Literal["none", "read-only", "edit", "sandboxed", "full"]
# The tools that `permissions` gives an agent, and the one that asks a person.
FILE_AND_SHELL_TOOLS = ("read", "list", "search", "edit", "write", "shell")
ASK_TOOL = "ask"
# A model's API takes 64 characters, and an agent program adds a prefix.
LONGEST_TOOL_NAME = 49

# What is never dropped: an adapter honours it or refuses the step. With its wording.
BINDING = {
    "system": '"system"',
    "maxTurns": '"maxTurns"',
    "tools": '"tools"',
    "sandboxed": '"permissions: sandboxed"',
}

_SHARED = frozenset({"model", "thinking", "attachments"})
_PROGRAM = _SHARED | {"agentId"}

BUILT_IN: Mapping[str, frozenset[str]] = {
    "anthropic": _SHARED.union(BINDING),
    "openai": _SHARED.union(BINDING),
    "claude-code": _PROGRAM.union(BINDING),
    "codex": _PROGRAM.union(BINDING),
    "openclaw": _PROGRAM,
    "opencode": _PROGRAM | {"system", "maxTurns", "tools"},
}


def able_to(key: str) -> list[str]:
    """The built-in adapters that honour it."""
    return [name for name, honoured in BUILT_IN.items() if key in honoured]


def refusal(adapter: str, key: str) -> tuple[str, str]:
    """What to say of a key of BINDING that the adapter does not honour, and the remedy."""
    return (
        f'the "{adapter}" adapter cannot honour {BINDING[key]}',
        f"remove it, or use one of: {', '.join(able_to(key))}",
    )


def refusals(adapter: str, wanted: Collection[str], has: Collection[str]) -> list[str]:
    """One sentence for each key of `wanted` that is not among those the adapter `has`."""
    return ["; ".join(refusal(adapter, key)) for key in wanted if key not in has]
