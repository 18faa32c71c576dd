"""OpenAI's Responses API, with the whole conversation sent and none of it stored there."""

from collections.abc import Iterator

from squadron_gen.agents import error_texts, failures
from squadron_gen.agents.adapters.model_api import (
    INSTRUCTIONS,
    NOTHING,
    Bill,
    Said,
    ToolCall,
)
from squadron_gen.agents.adapters.openai_api import ITEMS, OpenAiApi
from squadron_gen.agents.models.pricing import Tokens
from squadron_gen.agents.protocol import AgentError
from squadron_gen.common.values import Json, dig

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class ResponsesApi(OpenAiApi):
    async def call(self, messages: list[Json], bill: Bill, plain: bool) -> Said:
        items: list[Json] = []
        response: Json = None
        with self.translated_errors(bill):
            stream = await self.client.responses.create(
                model=self.request.model or "",
                instructions=INSTRUCTIONS,
                input=[item for message in messages for item in _as_items(message)],
                stream=True,
                **self._options(plain),
            )
            async with stream:
                async for chunk in stream:
                    bill.begun = True
                    event: Json = chunk.to_dict(warnings=False)
                    if event.get("type") == "error":
                        raise failures.stream_failure(event)
                    if event.get("type") == "response.output_item.done":
                        items.append(event["item"])
                    elif event.get("type") in _ENDINGS:
                        response = event["response"]
        if response is None:
            raise failures.cut_off()
        if usage := response.get("usage"):
            bill.tokens = _tokens(usage)
        said = _said(items or response.get("output") or [])
        self._check(response, said.text)
        return said

    def _check(self, response: Json, text: str) -> None:
        if response.get("error"):
            raise failures.stream_failure(response)
        reason = dig(response, "incomplete_details.reason")
        most = self.request.max_output_tokens
        # llama.cpp calls a reply complete even when the limit has cut it.
        if (
            reason == "max_output_tokens"
            or dig(response, "usage.output_tokens") == most
        ):
            raise failures.Truncated(text)
        if reason == "content_filter":
            raise AgentError(error_texts.REFUSAL)
        if (status := response.get("status")) != "completed":
            raise AgentError(f"the model stopped early: {reason or status}")

    def _options(self, plain: bool) -> Json:
        options: Json = {
            "store": False,
            # With nothing stored, this is the only way for reasoning to carry over.
            "include": ["reasoning.encrypted_content"],
            "extra_headers": self.headers,
        }
        for name, description, schema in () if plain else self.tools:
            tool = {"name": name, "description": description, "parameters": schema}
            # Left out, `strict` would be true, and every argument required.
            options.setdefault("tools", []).append(
                {"type": "function", "strict": False, **tool}
            )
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


def _as_items(message: Json) -> Iterator[Json]:
    content = message["content"]
    if message["role"] == "tool":
        output = {"call_id": message["tool_call_id"], "output": content}
        yield {"type": "function_call_output", **output}
    elif message["role"] == "user":
        parts = [{"text": content}] if isinstance(content, str) else content
        yield {"type": "message", "role": "user", "content": list(map(_input, parts))}
    elif ITEMS in message:
        yield from message[ITEMS]
    else:
        if content:
            said = [{"type": "output_text", "text": content}]
            yield {"type": "message", "role": "assistant", "content": said}
        for call in message.get("tool_calls", ()):
            yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def _input(part: Json) -> Json:
    if "file" in part:
        return {"type": "input_file", **part["file"]}
    if "image_url" in part:
        url = part["image_url"]["url"]
        return {"type": "input_image", "image_url": url, "detail": "auto"}
    return {"type": "input_text", "text": part["text"]}


def _said(items: list[Json]) -> Said:
    messages = [item for item in items if item.get("type") == "message"]
    # A model may remark on its progress before it gives its answer.
    answers = [item for item in messages if item.get("phase") != "commentary"]
    parts = [part for item in answers for part in item.get("content") or ()]
    if refusal := "".join(part.get("refusal") or "" for part in parts):
        raise AgentError(f"{error_texts.REFUSAL}: {error_texts.excerpt(refusal)}")
    text = "".join(part.get("text") or "" for part in parts)
    calls = [
        ToolCall(item["call_id"], item["name"], item["arguments"])
        for item in items
        if item.get("type") == "function_call"
    ]
    message: Json = {"role": "assistant", "content": text or ("" if calls else NOTHING)}
    for call in calls:
        function = {"name": call.name, "arguments": call.arguments}
        message.setdefault("tool_calls", []).append(
            {"id": call.id, "type": "function", "function": function}
        )
    # The API refuses reasoning that nothing follows.
    if messages or calls:
        message[ITEMS] = items
    return Said(message, text, calls)


def _tokens(usage: Json) -> Tokens:
    cached = dig(usage, "input_tokens_details.cached_tokens") or 0
    read = usage.get("input_tokens") or 0
    return Tokens(read - cached, usage.get("output_tokens") or 0, cached)
