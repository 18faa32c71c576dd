"""The `anthropic` adapter: Claude through the Messages API, with our own tools."""

import json
import re
from collections.abc import Sequence

import anthropic
import httpx2
from anthropic.types import Message

from squadron_gen.agents import catalog, wording
from squadron_gen.agents.attachments import unpack
from squadron_gen.agents.patience import Transient
from squadron_gen.agents.pricing import Tokens
from squadron_gen.agents.protocol import AgentError, Reply, Request
from squadron_gen.agents.routing import key_variable
from squadron_gen.agents.tool_loop import (
    INSTRUCTIONS,
    Bill,
    Said,
    ToolCall,
    ambient_headers,
    converse,
    http_failure,
    unreachable,
)
from squadron_gen.agents.tools import Outcome, offered
from squadron_gen.values import Json, dig

_HOST = "https://api.anthropic.com"
_MAX_TOKENS = 32_000
_CACHED = {"cache_control": {"type": "ephemeral"}}
_FAILURES = {
    None: wording.CUT,
    "max_tokens": wording.TRUNCATED,
    "refusal": wording.REFUSAL,
}
# Models up to 4.5 take a number of tokens to think with, and no level of effort.
_BUDGETED = re.compile(r"claude-(3|[a-z]+-4(-[0-5])?(-\d{8})?$)")
# Those before 4.5 have no structured output.
_NO_FORMATS = re.compile(r"claude-(3|[a-z]+-4(-[0-4])?(-\d{8})?$)")
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576}


def ask(request: Request) -> Reply:
    return converse(_Messages(request), request)


class _Messages:
    def __init__(self, request: Request) -> None:
        self._request = request
        profile = catalog.profiles()[request.profile or "sdk"]
        key = request.env.get(key_variable("anthropic", request.profile) or "")
        url = profile.url(request.env) or request.env.get("ANTHROPIC_BASE_URL")
        # This process's headers for its Anthropic account are for no other host.
        private = (
            ambient_headers("ANTHROPIC_CUSTOM_HEADERS") if profile.base_url else []
        )
        self._has_formats = not (
            profile.base_url or _NO_FORMATS.match(request.model or "")
        )
        self._omitted = dict.fromkeys(private, anthropic.omit)
        self._client = anthropic.AsyncAnthropic(
            # With no key at all, the SDK would look for one in this process.
            api_key=(key or "none").strip(),
            base_url=url or _HOST,
            default_headers=profile.default_headers,
            timeout=request.timeout + 1,
            max_retries=0,
            # A redirect would carry the key to another host.
            http_client=anthropic.DefaultAsyncHttpxClient(follow_redirects=False),
        )

    def question(self) -> Json:
        text, media = unpack(self._request)
        blocks = [each.claude_block() for each in media]
        return {"role": "user", "content": [*blocks, {"type": "text", "text": text}]}

    async def call(self, messages: list[Json], bill: Bill) -> Said:
        message: Message | None = None
        try:
            async with self._client.messages.stream(
                messages=messages, **self._options()
            ) as stream:
                async for _ in stream:
                    message = stream.current_message_snapshot
                    bill.tokens = _tokens(message)
        except anthropic.APIStatusError as error:
            raise _failure(error) from None
        except (anthropic.APIConnectionError, httpx2.HTTPError) as error:
            if message is None:
                raise unreachable(self._client.base_url, error) from None
            raise AgentError(f"{wording.CUT}: {error}") from None
        except ValueError as error:
            raise AgentError(f"the model's reply is malformed: {error}") from None
        if message is None:
            raise AgentError(wording.CUT)
        return _said(message)

    def results(self, outcomes: Sequence[tuple[ToolCall, Outcome]]) -> list[Json]:
        blocks = [
            {
                "type": "tool_result",
                "tool_use_id": call.id,
                "content": outcome.text,
                "is_error": outcome.failed,
            }
            for call, outcome in outcomes
        ]
        return [{"role": "user", "content": blocks}]

    async def close(self) -> None:
        await self._client.close()

    def _options(self) -> Json:
        request = self._request
        options: Json = {
            "model": request.model,
            "extra_headers": self._omitted,
            "max_tokens": request.max_output_tokens or _MAX_TOKENS,
            # One cache entry for the tools and instructions, one for the conversation.
            "system": [{"type": "text", "text": INSTRUCTIONS, **_CACHED}],
            **_CACHED,
        }
        for name, description, schema in offered(request):
            tool = {"name": name, "description": description, "input_schema": schema}
            options.setdefault("tools", []).append(tool)
        if (level := request.thinking) == "off":
            options["thinking"] = {"type": "disabled"}
        elif level in _BUDGETS and _BUDGETED.match(request.model or ""):
            options["thinking"] = {"type": "enabled", "budget_tokens": _BUDGETS[level]}
        elif level:
            options["thinking"] = {"type": "adaptive"}
            options["output_config"] = {"effort": level.replace("minimal", "low")}
        if request.reply_format and self._has_formats:
            wanted = {"type": "json_schema", "schema": request.reply_format}
            options.setdefault("output_config", {})["format"] = wanted
        return options


def _tokens(message: Message) -> Tokens:
    usage = message.usage
    return Tokens(
        usage.input_tokens,
        usage.output_tokens,
        usage.cache_read_input_tokens or 0,
        usage.cache_creation_input_tokens or 0,
    )


def _said(message: Message) -> Said:
    if (reason := message.stop_reason) not in ("end_turn", "stop_sequence", "tool_use"):
        raise AgentError(_FAILURES.get(reason, f"the model stopped early: {reason}"))
    blocks: list[Json] = []
    calls = []
    for block in message.content:
        if block.type == "tool_use":
            calls.append(ToolCall(block.id, block.name, json.dumps(block.input)))
        # The API refuses to be sent an empty text, or an empty message.
        if block.type != "text" or block.text.strip():
            blocks.append(block.model_dump(mode="json", exclude_none=True))
    text = "".join(block.text for block in message.content if block.type == "text")
    return Said({"role": "assistant", "content": blocks or "[Nothing]"}, text, calls)


def _failure(error: anthropic.APIStatusError) -> AgentError:
    detail = str(dig(error.body, "error.message") or error.message)
    # An error inside a stream comes with the stream's own status, 200.
    if error.status_code == 200:
        passing = dig(error.body, "error.type") in ("overloaded_error", "api_error")
        return (Transient if passing else AgentError)(f"{wording.CUT}: {detail}")
    wait = error.response.headers.get("retry-after")
    return http_failure(error.status_code, detail, wait)
