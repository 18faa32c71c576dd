"""Chat Completions, as OpenAI and the servers that follow it speak it."""

import uuid
from dataclasses import dataclass, field

from squadron_gen.agents import failures
from squadron_gen.agents.adapters.model_api import (
    FINISHED,
    NOTHING,
    CallUsage,
    ModelMessage,
    SdkOptions,
    ToolCall,
)
from squadron_gen.agents.adapters.ollama import check_nothing_was_dropped, loaded_window
from squadron_gen.agents.adapters.openai_api import ITEMS, OpenAiApi
from squadron_gen.agents.failures import excerpt
from squadron_gen.agents.models.catalog import ModelSpec
from squadron_gen.agents.models.pricing import Tokens
from squadron_gen.agents.protocol import AgentError, Request
from squadron_gen.common.values import (
    Json,
    JsonMap,
    as_text,
    dig,
    int_at,
    map_at,
    maps_at,
    number_at,
    text_at,
)

# The parts of OpenRouter's reasoning that come a few words at a time.
_STREAMED = ("text", "summary")


class ChatApi(OpenAiApi):
    def __init__(self, request: Request, spec: ModelSpec) -> None:
        super().__init__(request, spec)
        self._may_be_ollama = bool(spec.truncates_input)
        self._ollama_window: int | None = None

    async def call(
        self, messages: list[JsonMap], used: CallUsage, plain: bool
    ) -> ModelMessage:
        draft = _Draft()
        sent: list[JsonMap] = [{"role": "system", "content": self.instructions}]
        sent += ({key: v for key, v in m.items() if key != ITEMS} for m in messages)
        if self.spec.wants_reasoning:
            # A conversation from another model, or an earlier release, has none.
            sent = [
                {"reasoning_content": "", **m} if "tool_calls" in m else m for m in sent
            ]

        def on_event(event: JsonMap) -> None:
            draft.add(map_at(event, "choices.0"))
            if usage := event.get("usage"):
                used.tokens = _tokens(usage)
                # OpenRouter says what it charged.
                used.reported_cost = number_at(usage, "cost")

        options = {"messages": sent, **self._options(plain)}
        await self.stream(self.client.chat.completions.create, options, used, on_event)
        if is_first := self._may_be_ollama:
            # It knows a model's window only once the model is loaded.
            self._may_be_ollama = False
            self._ollama_window = await loaded_window(self.client, self.request.model)
        if window := self._ollama_window:
            self.window = min(self.window or window, window)
            tokens = used.tokens or Tokens()
            check_nothing_was_dropped(sent, tokens, window, is_first=is_first)
        return draft.finish()

    def _options(self, plain: bool) -> SdkOptions:
        options: SdkOptions = {"stream_options": {"include_usage": True}}
        if tools := self.function_tools(plain):
            options["tools"] = [{"type": "function", "function": t} for t in tools]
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


@dataclass
class _Call:
    # All that came with it, for the signature that Gemini wants back.
    sent: JsonMap
    arguments: list[str] = field(default_factory=list)


@dataclass
class _Draft:
    """A message in the making. The SDK's own collector is quadratic in its length."""

    text: list[str] = field(default_factory=list)
    refusal: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    details: list[list[JsonMap]] = field(default_factory=list)
    calls: list[_Call] = field(default_factory=list)
    by_index: dict[Json, _Call] = field(default_factory=dict)
    reason: str | None = None

    def add(self, choice: JsonMap) -> None:
        if choice.get("error"):
            raise failures.stream_failure(choice)
        self.reason = text_at(choice, "finish_reason") or self.reason
        delta = map_at(choice, "delta")
        self.text.append(text_at(delta, "content"))
        # Some servers send parts, of which those that are not text are reasoning.
        for part in maps_at(delta, "content"):
            if part.get("type", "text") == "text":
                self.text.append(text_at(part, "text"))
        self.refusal.append(text_at(delta, "refusal"))
        if isinstance(thought := delta.get("reasoning_content"), str):
            self.reasoning.append(thought)
        for piece in maps_at(delta, "reasoning_details"):
            self._add_detail(piece)
        for piece in maps_at(delta, "tool_calls"):
            self._add_call(piece)

    def _add_detail(self, piece: JsonMap) -> None:
        last = self.details[-1][-1] if self.details else {}
        goes_on = all(piece.get(key) == last.get(key) for key in ("type", "index"))
        if goes_on and "data" not in piece and not last.get("signature"):
            self.details[-1].append(piece)
        else:
            self.details.append([piece])

    def _add_call(self, piece: JsonMap) -> None:
        index = piece.pop("index", None)
        call, name = self.by_index.get(index), dig(piece, "function.name")
        # Some servers number no call, and some give every call the number 0.
        is_whole = bool(call and "".join(call.arguments[-1:]).endswith("}"))
        has_own_id = call and piece.get("id") not in (None, "", call.sent.get("id"))
        if not call or (name and (has_own_id or (is_whole and not piece.get("id")))):
            self.calls.append(call := _Call(piece))
            self.by_index[index] = call
        call.sent |= {k: v for k, v in piece.items() if v and not call.sent.get(k)}
        call.arguments.append(as_text(dig(piece, "function.arguments")))

    def finish(self) -> ModelMessage:
        text = "".join(self.text)
        if refusal := "".join(self.refusal):
            raise AgentError(f"{failures.REFUSAL}: {excerpt(refusal)}")
        match self.reason and self.reason.lower():
            case None | "error":
                raise failures.cut_off()
            case "length" | "max_tokens" | "model_length":
                raise failures.Truncated(text)
            case "content_filter" | "safety" | "refusal":
                raise AgentError(failures.REFUSAL)
            case reason if reason not in FINISHED:
                raise AgentError(f"the model stopped early: {reason}")
        content = text if text.strip() or self.calls else NOTHING
        message: JsonMap = {"role": "assistant", "content": content}
        if self.details:
            message["reasoning_details"] = list(map(_joined, self.details))
        if self.reasoning:
            message["reasoning_content"] = "".join(self.reasoning)
        calls, sent = [], list[JsonMap]()
        for each in self.calls:
            name = text_at(each.sent, "function.name")
            call_id = as_text(each.sent.get("id")) or f"call_{uuid.uuid4().hex[:24]}"
            calls.append(call := ToolCall(call_id, name, "".join(each.arguments)))
            function = {"name": name, "arguments": call.arguments}
            sent.append({**each.sent, "id": call_id, "function": function})
        if sent:
            message["tool_calls"] = sent
        return ModelMessage(message, text, calls)


def _joined(pieces: list[JsonMap]) -> JsonMap:
    """One block of reasoning, whose signature is of its whole text."""
    whole = dict(pieces[0])
    for piece in pieces[1:]:
        whole |= {key: value for key, value in piece.items() if value}
    for key in filter(whole.__contains__, _STREAMED):
        whole[key] = "".join(text_at(piece, key) for piece in pieces)
    return whole


def _tokens(usage: Json) -> Tokens:
    read = int_at(usage, "prompt_tokens")
    cached = int_at(usage, "prompt_tokens_details.cached_tokens")
    # Gemini counts its thinking only in the total.
    rest = int_at(usage, "total_tokens") - read
    return Tokens(read - cached, max(int_at(usage, "completion_tokens"), rest), cached)
