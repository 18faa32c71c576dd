"""Chat Completions, as OpenAI and the servers that follow it speak it."""

import uuid
from dataclasses import dataclass, field

from squadron_gen.agents import error_texts, failures
from squadron_gen.agents.adapters.model_api import (
    INSTRUCTIONS,
    NOTHING,
    Bill,
    Said,
    ToolCall,
)
from squadron_gen.agents.adapters.ollama import check_nothing_was_dropped, loaded_window
from squadron_gen.agents.adapters.openai_api import ITEMS, OpenAiApi
from squadron_gen.agents.models.catalog import ModelSpec
from squadron_gen.agents.models.pricing import Tokens
from squadron_gen.agents.protocol import AgentError, Request
from squadron_gen.common.values import Json, dig

# The parts of OpenRouter's reasoning that come a few words at a time.
_STREAMED = ("text", "summary")


class ChatApi(OpenAiApi):
    def __init__(self, request: Request, spec: ModelSpec) -> None:
        super().__init__(request, spec)
        self._may_be_ollama = bool(spec.truncates_input)
        self._ollama_window: int | None = None

    async def call(self, messages: list[Json], bill: Bill, plain: bool) -> Said:
        draft = _Draft()
        sent: list[Json] = [{"role": "system", "content": INSTRUCTIONS}]
        sent += map(_sendable, messages)
        with self.translated_errors(bill):
            stream = await self.client.chat.completions.create(
                model=self.request.model or "",
                messages=sent,
                stream=True,
                **self._options(plain),
            )
            async with stream:
                async for chunk in stream:
                    bill.begun = True
                    if isinstance(chunk, list):  # Gemini's form of an error.
                        raise failures.stream_failure(chunk[0].to_dict(warnings=False))
                    data: Json = chunk.to_dict(warnings=False)
                    draft.add(dig(data, "choices.0") or {})
                    if usage := data.get("usage"):
                        bill.tokens = _tokens(usage)
                        # OpenRouter says what it charged.
                        bill.reported_cost = usage.get("cost")
        if is_first := self._may_be_ollama:
            # It knows a model's window only once the model is loaded.
            self._may_be_ollama = False
            self._ollama_window = await loaded_window(self.client, self.request.model)
        if window := self._ollama_window:
            self.window = min(self.window or window, window)
            used = bill.tokens or Tokens()
            check_nothing_was_dropped(sent, used, window, is_first=is_first)
        return draft.finish()

    def _options(self, plain: bool) -> Json:
        options: Json = {
            "stream_options": {"include_usage": True},
            "extra_headers": self.headers,
        }
        for name, description, schema in () if plain else self.tools:
            tool = {"name": name, "description": description, "parameters": schema}
            options.setdefault("tools", []).append(
                {"type": "function", "function": tool}
            )
        if self.effort:
            options["reasoning_effort"] = self.effort
        if self.schema and not plain:
            wanted = {"type": "json_schema", "json_schema": self.json_schema()}
            options["response_format"] = wanted
        if most := self.request.max_output_tokens:
            options[self.spec.output_parameter or "max_completion_tokens"] = most
        if self.spec.cache_control and not plain:
            options["extra_body"] = {"cache_control": {"type": "ephemeral"}}
        return options


def _sendable(message: Json) -> Json:
    return {key: value for key, value in message.items() if key != ITEMS}


@dataclass
class _Call:
    # All that came with it, for the signature that Gemini wants back.
    sent: Json
    arguments: list[str] = field(default_factory=list)


@dataclass
class _Draft:
    """A message in the making. The SDK's own collector is quadratic in its length."""

    text: list[str] = field(default_factory=list)
    refusal: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    details: list[list[Json]] = field(default_factory=list)
    calls: list[_Call] = field(default_factory=list)
    by_index: dict[int | None, _Call] = field(default_factory=dict)
    reason: str | None = None

    def add(self, choice: Json) -> None:
        if choice.get("error"):
            raise failures.stream_failure(choice)
        self.reason = choice.get("finish_reason") or self.reason
        delta = choice.get("delta") or {}
        content = delta.get("content") or ""
        # Some servers send parts, of which those that are not text are reasoning.
        parts = [{"text": content}] if isinstance(content, str) else content
        self.text += [p["text"] for p in parts if p.get("type", "text") == "text"]
        self.refusal.append(delta.get("refusal") or "")
        if isinstance(thought := delta.get("reasoning_content"), str):
            self.reasoning.append(thought)
        for piece in delta.get("reasoning_details") or []:
            self._add_detail(piece)
        for piece in delta.get("tool_calls") or []:
            self._add_call(piece)

    def _add_detail(self, piece: Json) -> None:
        last = self.details[-1][-1] if self.details else {}
        goes_on = all(piece.get(key) == last.get(key) for key in ("type", "index"))
        if goes_on and "data" not in piece and not last.get("signature"):
            self.details[-1].append(piece)
        else:
            self.details.append([piece])

    def _add_call(self, piece: Json) -> None:
        index = piece.pop("index", None)
        call, name = self.by_index.get(index), dig(piece, "function.name")
        # Some servers number no call, and some give every call the number 0.
        is_whole = bool(call and "".join(call.arguments[-1:]).endswith("}"))
        has_own_id = call and piece.get("id") not in (None, "", call.sent.get("id"))
        if not call or (name and (has_own_id or (is_whole and not piece.get("id")))):
            self.calls.append(call := _Call(piece))
            self.by_index[index] = call
        call.sent |= {k: v for k, v in piece.items() if v and not call.sent.get(k)}
        call.arguments.append(dig(piece, "function.arguments") or "")

    def finish(self) -> Said:
        text = "".join(self.text)
        if refusal := "".join(self.refusal):
            raise AgentError(f"{error_texts.REFUSAL}: {error_texts.excerpt(refusal)}")
        match self.reason:
            case None | "error":
                raise failures.cut_off()
            case "length":
                raise failures.Truncated(text)
            case "content_filter":
                raise AgentError(error_texts.REFUSAL)
            case reason if reason not in ("stop", "tool_calls"):
                raise AgentError(f"the model stopped early: {reason}")
        content = text if text.strip() or self.calls else NOTHING
        message: Json = {"role": "assistant", "content": content}
        if self.details:
            message["reasoning_details"] = list(map(_joined, self.details))
        if self.reasoning:
            message["reasoning_content"] = "".join(self.reasoning)
        calls = []
        for each in self.calls:
            name = dig(each.sent, "function.name") or ""
            call_id = each.sent.get("id") or f"call_{uuid.uuid4().hex[:24]}"
            calls.append(call := ToolCall(call_id, name, "".join(each.arguments)))
            function = {"name": name, "arguments": call.arguments}
            whole = each.sent | {"id": call_id, "function": function}
            message.setdefault("tool_calls", []).append(whole)
        return Said(message, text, calls)


def _joined(pieces: list[Json]) -> Json:
    """One block of reasoning, whose signature is of its whole text."""
    whole = dict(pieces[0])
    for piece in pieces[1:]:
        whole |= {key: value for key, value in piece.items() if value}
    for key in filter(whole.__contains__, _STREAMED):
        whole[key] = "".join(piece.get(key) or "" for piece in pieces)
    return whole


def _tokens(usage: Json) -> Tokens:
    cached = dig(usage, "prompt_tokens_details.cached_tokens") or 0
    read, written = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    # Gemini counts its thinking only in the total.
    written = max(written, (usage.get("total_tokens") or 0) - read)
    return Tokens(read - cached, written, cached)
