"""The `anthropic` adapter: Claude through the Messages API, with our own tools.

It needs `ANTHROPIC_API_KEY`, or the login of its profile's cloud. The model has those
of our tools that the step's `permissions` allow.

Earlier turns come as the messages themselves, tool calls included. Claude's earlier
thinking is left out once the tools or the messages before it have changed, since the
API would refuse it.

Requests keep a stable prefix, and are marked for Claude's prompt cache. In a scripted
task of 30 tool calls, 92 to 93% of the input tokens are cache reads by Anthropic's
rules.

Usage is counted after each model call, and a spent budget pauses the step before the
next one.

The time at which a usage limit resets comes from a 429's `retry-after`, from the
error's fields or its message, or from Anthropic's message for a monthly limit. A wait
of up to a minute is an ordinary retry.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import anthropic
import httpx2
from anthropic.types import Message

from squadron_gen.agents import failures
from squadron_gen.agents.adapters.anthropic_clients import make_client
from squadron_gen.agents.adapters.attachments import split_attachments, text_block
from squadron_gen.agents.adapters.conversation import as_prose
from squadron_gen.agents.adapters.model_api import (
    FINISHED,
    NOTHING,
    CallUsage,
    ModelApi,
    ModelMessage,
    SdkOptions,
    ToolCall,
    ambient_headers,
)
from squadron_gen.agents.adapters.schema_limits import (
    ANTHROPIC,
    GRAMMAR,
    enforced_schema,
)
from squadron_gen.agents.adapters.tool_loop import run_tool_loop
from squadron_gen.agents.models import catalog
from squadron_gen.agents.models.pricing import Tokens
from squadron_gen.agents.models.specs import spec_of
from squadron_gen.agents.protocol import AgentError, Reply, Request
from squadron_gen.agents.tools.built_in import ToolResult
from squadron_gen.common.values import JsonMap, maps_at, text_at

# For a model whose own limit is unknown.
_MAX_TOKENS = 32_000
_CACHED: JsonMap = {"cache_control": {"type": "ephemeral"}}
_LEAST_BUDGET = 1024
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576}
_THINKING = ("thinking", "redacted_thinking")
_REPLY = "reply"
_TOOL_INPUT = replace(GRAMMAR, object_root=True)


def ask(request: Request) -> Reply:
    with _login_errors():
        return run_tool_loop(_Messages(request))


@contextmanager
def _login_errors() -> Iterator[None]:
    """The clouds' libraries are extras, so their errors cannot be imported."""
    try:
        yield
    except Exception as error:
        is_theirs = type(error).__module__.startswith(("botocore", "google.auth"))
        is_sdks = isinstance(error, RuntimeError) and "not resolve" in str(error)
        if is_theirs or is_sdks:
            raise AgentError(f"cannot sign in to the cloud: {error}") from None
        raise


class _Messages(ModelApi):
    def __init__(self, request: Request) -> None:
        super().__init__(request, spec_of(request))
        profile = catalog.profiles()[request.profile or "sdk"]
        # This process's headers for its Anthropic account are for no other host.
        is_other = profile.base_url or profile.cloud
        private = ambient_headers("ANTHROPIC_CUSTOM_HEADERS") if is_other else []
        self._omitted = dict.fromkeys(private, anthropic.omit)
        usual = "never" if profile.base_url and not profile.cloud else "always"
        when = self.spec.structured_output or usual
        # Local servers pass over `output_config`, but hold a tool's input to its schema.
        self._replies_by_tool = when == "without-tools"
        limits = _TOOL_INPUT if self._replies_by_tool else ANTHROPIC
        self.schema = enforced_schema(request, limits, when)
        # Thinking counts against this, so anything below the limit could cut a reply.
        self._max_tokens = (
            request.max_output_tokens or self.spec.output_limit or _MAX_TOKENS
        )
        self._thinking = self._thinking_options()
        with failures.setting_errors():
            self._client = make_client(profile, request)

    def question(self, note: str = "") -> JsonMap:
        text, media = split_attachments(self.request)
        blocks = [each.claude_block() for each in media]
        return {"role": "user", "content": [*blocks, text_block(text + note)]}

    async def call(
        self, messages: list[JsonMap], used: CallUsage, plain: bool
    ) -> ModelMessage:
        message: Message | None = None
        sent = [_in_blocks(each, has_tools=bool(self.tools)) for each in messages]
        options = self._options(sent if plain else _marked_for_cache(sent), plain)
        try:
            async with self._client.messages.stream(**options) as stream:
                async for _ in stream:
                    message = stream.current_message_snapshot
                    used.tokens = _tokens(message)
        except anthropic.APIStatusError as error:
            body = error.body or error.message
            if error.status_code == 200:
                raise failures.stream_failure(body) from None
            wait = error.response.headers.get("retry-after")
            raise failures.http_failure(error.status_code, body, wait) from None
        except (anthropic.APIConnectionError, httpx2.HTTPError) as error:
            if message is None:
                raise failures.unreachable(self._client.base_url, error) from None
            raise failures.cut_off(error) from None
        except ValueError as error:
            raise AgentError(f"the model's reply is malformed: {error}") from None
        if message is None:
            raise failures.cut_off()
        said = _model_message(message)
        if self.schema and self._replies_by_tool and said.calls:
            text = said.calls[0].arguments
            return ModelMessage({"role": "assistant", "content": text}, text, ())
        return said

    def results(self, outcomes: Sequence[tuple[ToolCall, ToolResult]]) -> list[JsonMap]:
        blocks: list[JsonMap] = [
            {
                "type": "tool_result",
                "tool_use_id": call.id,
                "content": outcome.text,
                "is_error": outcome.failed,
            }
            for call, outcome in outcomes
        ]
        return [{"role": "user", "content": blocks}]

    def change_results(self, message: JsonMap, change: Callable[[str], str]) -> JsonMap:
        blocks = _blocks(message)
        for place, block in enumerate(blocks):
            if block["type"] == "tool_result":
                blocks[place] = block | {"content": change(text_at(block, "content"))}
        return message | {"content": blocks}

    def without_signed_thinking(self, message: JsonMap) -> JsonMap:
        kept = [block for block in _blocks(message) if block["type"] not in _THINKING]
        return message | {"content": kept or [text_block(NOTHING)]}

    async def close(self) -> None:
        await self._client.close()

    def _options(self, messages: list[JsonMap], plain: bool) -> SdkOptions:
        options: SdkOptions = {
            "messages": messages,
            "model": self.request.model,
            "extra_headers": self._omitted,
            "max_tokens": self._max_tokens,
            # The tools and instructions have a cache entry of their own, for all steps.
            "system": [text_block(self.instructions) | _CACHED],
            **self._thinking,
        }
        for name, description, schema in () if plain else self.tools:
            tool = {"name": name, "description": description, "input_schema": schema}
            options.setdefault("tools", []).append(tool)
        if self.schema and not plain and self._replies_by_tool:
            tool = {"name": _REPLY, "description": "Give your reply."}
            options["tools"] = [tool | {"input_schema": self.schema}]
            options["tool_choice"] = {"type": "tool", "name": _REPLY}
        elif self.schema and not plain:
            wanted = {"format": {"type": "json_schema", "schema": self.schema}}
            options["output_config"] = options.get("output_config", {}) | wanted
        return options

    def _thinking_options(self) -> SdkOptions:
        if not (level := self.request.thinking):
            return {}
        if level == "off":
            return {"thinking": {"type": "disabled"}}
        if self.spec.thinking != "budget":
            effort = {"effort": level.replace("minimal", "low")}
            return {"thinking": {"type": "adaptive"}, "output_config": effort}
        # A quarter of the reply's tokens is kept for the answer.
        budget = min(_BUDGETS.get(level, _MAX_TOKENS), self._max_tokens * 3 // 4)
        if budget < _LEAST_BUDGET:
            self.request.warn(
                f"thinking is off, since a max_output_tokens of {self._max_tokens} "
                f"is too low; thinking needs at least {_LEAST_BUDGET} tokens"
            )
            return {}
        return {"thinking": {"type": "enabled", "budget_tokens": budget}}


def _blocks(message: JsonMap) -> list[JsonMap]:
    content = message["content"]
    return (
        [text_block(content)]
        if isinstance(content, str)
        else maps_at(message, "content")
    )


def _in_blocks(message: JsonMap, *, has_tools: bool) -> JsonMap:
    """With no tools on offer, earlier calls and their results go as text."""
    blocks = _blocks(message)
    for place, block in enumerate(blocks):
        if not has_tools and block["type"] in ("tool_use", "tool_result"):
            blocks[place] = text_block(as_prose({"role": "tool", "content": [block]}))
    return message | {"content": blocks}


def _marked_for_cache(messages: list[JsonMap]) -> list[JsonMap]:
    """Mark the end of this request, and of the last one, which may be many blocks back."""
    marked = list(messages)
    for place in [n for n, each in enumerate(messages) if each["role"] == "user"][-2:]:
        *blocks, last = _blocks(messages[place])
        marked[place] = messages[place] | {"content": [*blocks, last | _CACHED]}
    return marked


def _tokens(message: Message) -> Tokens:
    usage = message.usage
    return Tokens(
        usage.input_tokens,
        usage.output_tokens,
        usage.cache_read_input_tokens or 0,
        usage.cache_creation_input_tokens or 0,
    )


def _model_message(message: Message) -> ModelMessage:
    text = "".join(block.text for block in message.content if block.type == "text")
    stopped = f"the model stopped early: {message.stop_reason}"
    match message.stop_reason:
        case None:
            raise failures.cut_off()
        case "max_tokens":
            raise failures.Truncated(text)
        case "refusal":
            raise AgentError(failures.REFUSAL)
        case "model_context_window_exceeded":
            raise failures.ContextOverflow(stopped)
        case "schema_enforcement_failed":
            raise failures.SchemaRefused(stopped)
        case reason if reason not in FINISHED:
            raise AgentError(stopped)
    blocks: list[JsonMap] = []
    calls = []
    for block in message.content:
        if block.type == "tool_use":
            calls.append(ToolCall(block.id, block.name, json.dumps(block.input)))
        # The API refuses to be sent an empty text, or an empty message.
        if block.type != "text" or block.text.strip():
            blocks.append(block.model_dump(mode="json", exclude_none=True))
    return ModelMessage(
        {"role": "assistant", "content": blocks or NOTHING}, text, calls
    )
