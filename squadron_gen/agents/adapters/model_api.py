"""What the tool loop needs of a provider's API."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from squadron_gen.agents.adapters.conventions import conventions_text
from squadron_gen.agents.adapters.proxies import proxy_options
from squadron_gen.agents.models.catalog import ModelSpec
from squadron_gen.agents.models.pricing import Tokens
from squadron_gen.agents.protocol import Request
from squadron_gen.agents.tools.built_in import ToolResult, offered_tools
from squadron_gen.agents.tools.granted import describe
from squadron_gen.common.capabilities import ASK_TOOL
from squadron_gen.common.values import JsonMap

# It names no folder or time, so that it can be cached across steps.
_INSTRUCTIONS = (
    "You are carrying out one step of an automated pipeline. {}, and your last "
    "message is the step's result. Paths are relative "
    "to the working directory. If the task needs a tool that you lack, say so; "
    "never claim a change that you did not make."
)
_ALONE = "Nobody can answer questions"
_MAY_ASK = f"A person answers only the questions that you put with `{ASK_TOOL}`"
# The APIs refuse an empty message.
NOTHING = "[Nothing]"
# What servers call the end of a whole message. Those that imitate an API have their own.
FINISHED = frozenset(
    [
        *("stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete"),
        *("tool_calls", "tool_call", "tool_use", "function_call"),
    ]
)
# Keyword arguments for an SDK, whose own types rule out what other servers need.
SdkOptions: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class ToolCall:
    """A model's request to use a tool. `arguments` is JSON text."""

    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class ModelMessage:
    """One whole message from the model, and the parts of it that matter here."""

    message: JsonMap
    text: str
    calls: Sequence[ToolCall]
    # What the model said of its progress, apart from its answer.
    remarks: Sequence[str] = ()


@dataclass
class CallUsage:
    """What a call has used so far, kept apart so that a failure cannot lose it."""

    tokens: Tokens | None = None
    reported_cost: float | None = None
    begun: bool = False


class ModelApi(ABC):
    """How one API spells a conversation."""

    def __init__(self, request: Request, spec: ModelSpec) -> None:
        self.request, self.spec = request, spec
        self.granted = {t.name: t for t in request.tools} if request.tool_use else {}
        self.tools = [*offered_tools(request), *map(describe, self.granted.values())]
        own = _INSTRUCTIONS.format(_MAY_ASK if ASK_TOOL in self.granted else _ALONE)
        conventions = conventions_text(request, spec)
        parts = own, conventions, request.system
        self.instructions = "\n\n".join(filter(None, parts))
        # The schema that the server is asked to enforce.
        self.schema: JsonMap | None = None
        # In tokens. A server may tell us better.
        self.window = spec.context_window

    @abstractmethod
    def question(self, note: str = "") -> JsonMap:
        """The message that holds the prompt and its attachments, and then `note`."""

    @abstractmethod
    async def call(
        self, messages: list[JsonMap], used: CallUsage, plain: bool
    ) -> ModelMessage:
        """Call the model once, or raise AgentError. `plain` is without tools or schema."""

    @abstractmethod
    def results(self, outcomes: Sequence[tuple[ToolCall, ToolResult]]) -> list[JsonMap]:
        """The messages that answer tool calls."""

    @abstractmethod
    def change_results(self, message: JsonMap, change: Callable[[str], str]) -> JsonMap:
        """The message, with `change` applied to each tool result in it."""

    @abstractmethod
    def without_signed_thinking(self, message: JsonMap) -> JsonMap:
        """The message as it can be sent after it, or anything before it, has changed."""

    @abstractmethod
    async def close(self) -> None:
        """Release the client's connections."""


def ambient_headers(variable: str) -> list[str]:
    """The headers that an SDK takes from this process's `variable`, for any host."""
    lines = os.environ.get(variable, "").splitlines()
    return [line.partition(":")[0].strip() for line in lines if ":" in line]


def client_options(
    request: Request, http_client: Callable[..., object], url: str | None
) -> SdkOptions:
    """For either SDK's client. The retries are our own, within the step's deadline."""
    # A redirect would carry the key to another host.
    http = http_client(
        follow_redirects=False, **proxy_options(request.adapter_env, url)
    )
    return {"timeout": request.timeout + 1, "max_retries": 0, "http_client": http}
