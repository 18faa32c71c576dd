"""Which spawn options each built-in adapter honours, readable without loading one."""

from collections.abc import Mapping

# Where a package announces adapters of its own.
ENTRY_POINT_GROUP = "squadron_gen.adapters"

_SHARED = frozenset({"model", "thinking", "attachments"})

BUILT_IN: Mapping[str, frozenset[str]] = {
    "anthropic": _SHARED,
    "openai": _SHARED,
    "claude-code": _SHARED | {"agentId"},
    "codex": _SHARED | {"agentId"},
    "openclaw": _SHARED | {"agentId"},
    "opencode": _SHARED | {"agentId"},
}
