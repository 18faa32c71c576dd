"""OpenAI's Responses API, with the whole conversation sent and none of it stored there."""

from collections.abc import Iterator

from squadron_gen.agents import failures
from squadron_gen.agents.adapters.model_api import (
    NOTHING,
    CallUsage,
    ModelMessage,
    SdkOptions,
    ToolCall,
)
from squadron_gen.agents.adapters.openai_api import ITEMS, OpenAiApi
from squadron_gen.agents.failures import excerpt
from squadron_gen.agents.models.pricing import Tokens
from squadron_gen.agents.protocol import AgentError
from squadron_gen.common.values import JsonMap, dig, int_at, map_at, maps_at, text_at

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class ResponsesApi(OpenAiApi):
    async def call(
        self, messages: list[JsonMap], used: CallUsage, plain: bool
    ) -> ModelMessage:
        items: list[JsonMap] = []
        endings: list[JsonMap] = []

        def on_event(event: JsonMap) -> None:
            if event.get("type") == "error":
                raise failures.stream_failure(event)
            if event.get("type") == "response.output_item.done":
                items.append(map_at(event, "item"))
            elif event.get("type") in _ENDINGS:
                endings.append(map_at(event, "response"))

        options = self._options(plain)
        options["input"] = [item for each in messages for item in _as_items(each)]
        await self.stream(self.client.responses.create, options, used, on_event)
        if not endings:
            raise failures.cut_off()
        if usage := (response := endings[-1]).get("usage"):
            cached = int_at(usage, "input_tokens_details.cached_tokens")
            fresh = int_at(usage, "input_tokens") - cached
            used.tokens = Tokens(fresh, int_at(usage, "output_tokens"), cached)
        said = _model_message(items or maps_at(response, "output"))
        self._check(response, said.text)
        return said

    def _check(self, response: JsonMap, text: str) -> None:
        if response.get("error"):
            raise failures.stream_failure(response)
        reason = dig(response, "incomplete_details.reason")
        # llama.cpp calls a reply complete even when the limit has cut it.
        is_full = dig(response, "usage.output_tokens") == self.request.max_output_tokens
        if reason == "max_output_tokens" or is_full:
            raise failures.Truncated(text)
        if reason == "content_filter":
            raise AgentError(failures.REFUSAL)
        if (status := response.get("status")) != "completed":
            raise AgentError(f"the model stopped early: {reason or status}")

    def _options(self, plain: bool) -> SdkOptions:
        options: SdkOptions = {
            "instructions": self.instructions,
            "store": False,
            # With nothing stored, this is the only way for reasoning to carry over.
            "include": ["reasoning.encrypted_content"],
        }
        if tools := self.function_tools(plain):
            # Left out, `strict` would be true, and every argument required.
            options["tools"] = [
                {"type": "function", "strict": False, **t} for t in tools
            ]
        if self.effort:
            options["reasoning"] = {"effort": self.effort}
        if self.schema and not plain:
            options["text"] = {"format": {"type": "json_schema", **self.json_schema()}}
            if self.spec.structured_output == "without-tools":
                # llama.cpp passes over `text`, and reads Chat Completions' key here too.
                wanted = {"type": "json_schema", "json_schema": self.json_schema()}
                options["extra_body"] = {"response_format": wanted}
        if most := self.request.max_output_tokens:
            options["max_output_tokens"] = most
        return options


def _as_items(message: JsonMap) -> Iterator[JsonMap]:
    content = message["content"]
    if message["role"] == "tool":
        output = {"call_id": message["tool_call_id"], "output": content}
        yield {"type": "function_call_output", **output}
    elif message["role"] == "user":
        parts = maps_at(message, "content") or [{"text": content}]
        yield {"type": "message", "role": "user", "content": list(map(_input, parts))}
    elif ITEMS in message:
        yield from maps_at(message, ITEMS)
    else:
        if content:
            said = [{"type": "output_text", "text": content}]
            yield {"type": "message", "role": "assistant", "content": said}
        for call in maps_at(message, "tool_calls"):
            function = map_at(call, "function")
            yield {"type": "function_call", "call_id": call["id"], **function}


def _input(part: JsonMap) -> JsonMap:
    if "file" in part:
        return {"type": "input_file", **map_at(part, "file")}
    if "image_url" in part:
        url = dig(part, "image_url.url")
        return {"type": "input_image", "image_url": url, "detail": "auto"}
    return {"type": "input_text", "text": part["text"]}


def _model_message(items: list[JsonMap]) -> ModelMessage:
    messages = [item for item in items if item.get("type") == "message"]
    # A model may remark on its progress before it gives its answer.
    answers = [item for item in messages if item.get("phase") != "commentary"]
    parts = [part for item in answers for part in maps_at(item, "content")]
    if refusal := "".join(text_at(part, "refusal") for part in parts):
        raise AgentError(f"{failures.REFUSAL}: {excerpt(refusal)}")
    text = "".join(text_at(part, "text") for part in parts)
    calls = [
        ToolCall(*(text_at(item, key) for key in ("call_id", "name", "arguments")))
        for item in items
        if item.get("type") == "function_call"
    ]
    message: JsonMap = {
        "role": "assistant",
        "content": text or ("" if calls else NOTHING),
    }
    if calls:
        message["tool_calls"] = list(map(_as_tool_call, calls))
    # The API refuses reasoning that nothing follows.
    if messages or calls:
        message[ITEMS] = items
    remarks = [
        "".join(text_at(part, "text") for part in maps_at(item, "content"))
        for item in messages
        if item.get("phase") == "commentary"
    ]
    return ModelMessage(message, text, calls, remarks)


def _as_tool_call(call: ToolCall) -> JsonMap:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function}
