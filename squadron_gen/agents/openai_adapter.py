"""The `openai` adapter: any Chat Completions endpoint, with our own tools."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import httpx2
import openai

from squadron_gen.agents import catalog, wording
from squadron_gen.agents.attachments import PDF, Media, unpack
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

_HOST = "https://api.openai.com/v1"
_FAILURES = {
    None: wording.CUT,
    "length": wording.TRUNCATED,
    "content_filter": wording.REFUSAL,
}


def ask(request: Request) -> Reply:
    return converse(_Chat(request), request)


class _Chat:
    def __init__(self, request: Request) -> None:
        self._request = request
        profile = catalog.profiles()[request.profile or "openai"]
        variable = key_variable("openai", request.profile)
        key = (request.env.get(variable or "") or "none").strip()
        self._client = openai.AsyncOpenAI(
            api_key=key,
            base_url=profile.url(request.env) or _HOST,
            timeout=request.timeout + 1,
            max_retries=0,
            http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False),
        )
        # What this process's variables say of its OpenAI account is for no other host.
        private = ["OpenAI-Organization", "OpenAI-Project"]
        private += ambient_headers("OPENAI_CUSTOM_HEADERS")
        self._headers = {
            **dict.fromkeys(
                private if variable != "OPENAI_API_KEY" else [], openai.omit
            ),
            "Authorization": f"Bearer {key}",
            **profile.default_headers,
        }

    def question(self) -> Json:
        text, media = unpack(self._request)
        parts = [*map(_part, media), {"type": "text", "text": text}]
        return {"role": "user", "content": parts if media else text}

    async def call(self, messages: list[Json], bill: Bill) -> Said:
        draft = _Draft()
        try:
            stream = await self._client.chat.completions.create(
                model=self._request.model or "",
                messages=[{"role": "system", "content": INSTRUCTIONS}, *messages],
                stream=True,
                **self._options(),
            )
            async with stream:
                async for chunk in stream:
                    bill.begun = True
                    data: Json = chunk.to_dict(warnings=False)
                    draft.add(dig(data, "choices.0") or {})
                    if usage := data.get("usage"):
                        bill.tokens = _tokens(usage)
                        # OpenRouter says what it charged.
                        bill.reported_cost = usage.get("cost")
        except openai.APIStatusError as error:
            detail = str(dig(error.body, "message") or error.message)
            if error.code == "insufficient_quota":
                raise AgentError(f"the account has no credit: {detail}") from None
            wait = error.response.headers.get("retry-after")
            raise http_failure(error.status_code, detail, wait) from None
        except (openai.APIError, httpx2.HTTPError, ValueError) as error:
            if isinstance(error, openai.APIConnectionError) and not bill.begun:
                raise unreachable(self._client.base_url, error) from None
            raise AgentError(f"{wording.CUT}: {error}") from None
        return draft.finish()

    def results(self, outcomes: Sequence[tuple[ToolCall, Outcome]]) -> list[Json]:
        return [
            {
                "role": "tool",
                "tool_call_id": call.id,
                "content": "Error: " * outcome.failed + outcome.text,
            }
            for call, outcome in outcomes
        ]

    async def close(self) -> None:
        await self._client.close()

    def _options(self) -> Json:
        request = self._request
        options: Json = {
            "stream_options": {"include_usage": True},
            "extra_headers": self._headers,
        }
        for name, description, schema in offered(request):
            tool = {"name": name, "description": description, "parameters": schema}
            options.setdefault("tools", []).append(
                {"type": "function", "function": tool}
            )
        if request.thinking:
            options["reasoning_effort"] = request.thinking.replace("off", "none")
        # Other hosts' models may refuse a format, above all together with tools.
        if request.reply_format and request.profile in (None, "openai"):
            wanted = {"name": "reply", "strict": True, "schema": request.reply_format}
            options["response_format"] = {"type": "json_schema", "json_schema": wanted}
        if request.max_output_tokens:
            options["max_completion_tokens"] = request.max_output_tokens
        return options


@dataclass
class _Draft:
    """A message in the making. The SDK's own collector is quadratic in its length."""

    text: list[str] = field(default_factory=list)
    refusal: list[str] = field(default_factory=list)
    reasoning: list[Json] = field(default_factory=list)
    calls: dict[Json, Json] = field(default_factory=dict)
    arguments: dict[Json, list[str]] = field(default_factory=dict)
    reason: str | None = None

    def add(self, choice: Json) -> None:
        self.reason = choice.get("finish_reason") or self.reason
        delta = choice.get("delta") or {}
        self.text.append(delta.get("content") or "")
        self.refusal.append(delta.get("refusal") or "")
        self.reasoning += delta.get("reasoning_details") or []
        for piece in delta.get("tool_calls") or []:
            # Some servers send each call whole, and number none.
            key = piece.pop("index", piece.get("id"))
            # The first piece is kept entire, for the signature that Gemini wants back.
            self.calls.setdefault(key, piece)
            more = dig(piece, "function.arguments") or ""
            self.arguments.setdefault(key, []).append(more)

    def finish(self) -> Said:
        if refusal := "".join(self.refusal):
            raise AgentError(f"{wording.REFUSAL}: {wording.excerpt(refusal)}")
        if self.reason not in ("stop", "tool_calls"):
            early = f"the model stopped early: {self.reason}"
            raise AgentError(_FAILURES.get(self.reason, early))
        text = "".join(self.text)
        message: Json = {"role": "assistant", "content": text}
        if self.reasoning:
            message["reasoning_details"] = self.reasoning
        calls = []
        for key, sent in self.calls.items():
            name = dig(sent, "function.name") or ""
            call = ToolCall(sent.get("id") or "", name, "".join(self.arguments[key]))
            function = {"name": name, "arguments": call.arguments}
            message.setdefault("tool_calls", []).append(sent | {"function": function})
            calls.append(call)
        return Said(message, text, calls)


def _tokens(usage: Json) -> Tokens:
    cached = dig(usage, "prompt_tokens_details.cached_tokens") or 0
    read, written = usage.get("prompt_tokens"), usage.get("completion_tokens")
    return Tokens((read or 0) - cached, written or 0, cached)


def _part(media: Media) -> Json:
    url = f"data:{media.mime_type};base64,{media.base64}"
    if media.mime_type == PDF:
        return {"type": "file", "file": {"filename": media.name, "file_data": url}}
    return {"type": "image_url", "image_url": {"url": url}}
