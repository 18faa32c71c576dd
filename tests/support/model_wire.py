"""A scripted reply as each API and provider spells it."""

import base64
import json
import struct
import uuid
import zlib

from tests.support.model_rules import gpt
from tests.support.model_signatures import THOUGHT, always_thinks, prefix, sign


def _id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def _pieces(text):
    """Text in at least two parts, so that clients have to join them."""
    size = max(1, min(len(text) // 2, 65536))
    return [text[start : start + size] for start in range(0, len(text), size)]


def _arguments(arguments):
    """A string goes as it is, for scripting malformed calls."""
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


# Each API gives the plain reply, the stream's events, and the events that close it.


def _messages(say, seen):
    blocks, model = [], seen.model
    thinking = seen.body.get("thinking", {}).get("type", "disabled")
    if always_thinks(model) or thinking != "disabled":
        signature = f"{sign(THOUGHT)}+{prefix(seen.body, len(seen.messages))}"
        blocks.append({"type": "thinking", "thinking": THOUGHT, "signature": signature})
    blocks += [{"type": "text", "text": say.text}] if say.text else []
    for name, arguments in say.calls:
        block = {"type": "tool_use", "id": _id("toolu"), "name": name}
        blocks.append(block | {"input": arguments})
    reasons = {"truncated": "max_tokens", "refusal": "refusal"}
    reasons["overflow"] = "model_context_window_exceeded"
    reason = reasons.get(say.ending, "tool_use" if say.calls else "end_turn")
    usage = {
        "input_tokens": say.input_tokens,
        "output_tokens": say.output_tokens,
        "cache_read_input_tokens": say.cache_read,
        "cache_creation_input_tokens": say.cache_write,
    }
    head = {"id": _id("msg"), "type": "message", "role": "assistant", "model": model}
    start = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": head | start}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty = block | {"text": ""}
            deltas = [{"type": "text_delta", "text": p} for p in _pieces(say.text)]
        elif block["type"] == "thinking":
            empty = block | {"thinking": "", "signature": ""}
            deltas = [
                {"type": "thinking_delta", "thinking": p} for p in _pieces(THOUGHT)
            ]
            deltas.append({"type": "signature_delta", "signature": signature})
        else:
            empty = block | {"input": {}}
            parts = _pieces(_arguments(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in parts]
        at = {"index": index}
        events.append({"type": "content_block_start", "content_block": empty} | at)
        events += [{"type": "content_block_delta", "delta": d} | at for d in deltas]
        events.append({"type": "content_block_stop"} | at)
    stop = {"stop_reason": reason, "stop_sequence": None}
    closing = [
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]
    if say.ending in ("cut", "stall") and blocks:
        events.pop()
    return head | stop | {"content": blocks, "usage": usage}, events, closing


def _chat(say, seen):
    model, is_gemini = seen.model, seen.provider == "gemini"
    calls = [
        {
            "index": index,
            "id": _id("call"),
            "type": "function",
            "function": {"name": name, "arguments": _arguments(arguments)},
        }
        for index, (name, arguments) in enumerate(say.calls)
    ]
    reason = {"truncated": "length", "refusal": "content_filter"}.get(
        say.ending, "tool_calls" if calls else "stop"
    )
    prompt_tokens = say.input_tokens + say.cache_read
    usage = {
        "prompt_tokens": prompt_tokens,
        "completion_tokens": say.output_tokens,
        "total_tokens": prompt_tokens + say.output_tokens,
        "prompt_tokens_details": {"cached_tokens": say.cache_read},
    }
    if is_gemini:
        # Half of the output is thinking, which shows only in the total.
        usage["completion_tokens"] //= 2
        for first in calls[:1]:
            first["extra_content"] = {
                "google": {"thought_signature": sign(first["id"])}
            }
    head = {"id": _id("chatcmpl"), "created": 1, "model": model}

    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return head | {"object": "chat.completion.chunk", "choices": [choice]}

    events = [chunk({"role": "assistant"})]
    events += map(chunk, _chat_reasoning(seen))
    events += [chunk({"content": piece}) for piece in _pieces(say.text)]
    for each in calls:
        function = each["function"]
        if is_gemini:
            # Each call comes whole, and through some gateways all have the number 0.
            events.append(chunk({"tool_calls": [each | {"index": 0}]}))
            continue
        events.append(
            chunk({"tool_calls": [each | {"function": function | {"arguments": ""}}]})
        )
        for piece in _pieces(function["arguments"]):
            more = {"index": each["index"], "function": {"arguments": piece}}
            events.append(chunk({"tool_calls": [more]}))
    message = {"role": "assistant", "content": say.text, "tool_calls": calls or None}
    choice = {"index": 0, "message": message, "finish_reason": reason}
    whole = head | {"object": "chat.completion", "choices": [choice], "usage": usage}
    return whole, events, [chunk({}, reason) | {"usage": usage}, "[DONE]"]


def _chat_reasoning(seen):
    if seen.provider == "deepseek":
        return [{"reasoning_content": piece} for piece in _pieces(THOUGHT)]
    if seen.provider != "openrouter" or seen.effort == "none":
        return []
    pieces = [*({"text": p} for p in _pieces(THOUGHT)), {"signature": sign(THOUGHT)}]
    detail = {"type": "reasoning.text", "index": 0}
    return [{"reasoning_details": [detail | piece]} for piece in pieces]


def _responses(say, seen):
    items, model = [], seen.model
    if gpt(model) >= (5, 0) and seen.effort != "none":
        items.append({"type": "reasoning", "id": _id("rs"), "summary": []})
        if "reasoning.encrypted_content" in seen.body.get("include", ()):
            items[0]["encrypted_content"] = sign("reasoning")
    if say.text:
        content = [{"type": "output_text", "text": say.text, "annotations": []}]
        message = {"type": "message", "id": _id("msg"), "role": "assistant"}
        items.append(message | {"status": "completed", "content": content})
    for name, arguments in say.calls:
        item = {"type": "function_call", "id": _id("fc"), "call_id": _id("call")}
        # A tool in a namespace is scripted as `namespace.tool`.
        space, _, name = name.rpartition(".")
        item |= {"namespace": space} if space else {}
        if name == "apply_patch":
            # Codex takes a patch as free text.
            items.append(item | {"type": "custom_tool_call", "name": name, **arguments})
        else:
            items.append(item | {"name": name, "arguments": _arguments(arguments)})
    input_tokens = say.input_tokens + say.cache_read
    usage = {
        "input_tokens": input_tokens,
        "input_tokens_details": {"cached_tokens": say.cache_read},
        "output_tokens": say.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": input_tokens + say.output_tokens,
    }
    head = {"id": _id("resp"), "object": "response", "created_at": 1, "model": model}
    whole = head | {"status": "completed", "output": items, "usage": usage}
    reasons = {"truncated": "max_output_tokens", "refusal": "content_filter"}
    if reason := reasons.get(say.ending):
        whole |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    events = [{"type": "response.created", "response": head}]
    events += [
        {"type": "response.output_item.done", "output_index": index, "item": item}
        for index, item in enumerate(items)
        if say.ending != "stall"
    ]
    return whole, events, [{"type": f"response.{whole['status']}", "response": whole}]


def error_body(failure, seen):
    kind = failure.kind or _ERRORS.get(failure.status, "api_error")
    error = {"type": kind, "message": failure.message} | failure.details
    if seen.provider == "gemini":
        return [{"error": {"code": failure.status, "message": failure.message}}]
    if seen.provider == "openrouter":
        more = {"metadata": {"raw": failure.raw}} if failure.raw else failure.details
        return {"error": {"code": failure.status, "message": failure.message, **more}}
    if seen.api != "messages" and failure.kind:
        error["code"] = failure.kind
    return {"type": "error", "error": error}


def error_event(failure, seen):
    """An error inside a stream that has begun."""
    if seen.api != "responses":
        return error_body(failure, seen)
    error = {"code": failure.kind or "server_error", "message": failure.message}
    return {"type": "response.failed", "response": {"status": "failed", "error": error}}


def sse(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    data = event if isinstance(event, str) else json.dumps(event)
    return f"{name}data: {data}\n\n".encode()


def aws_frame(event):
    """An event in the binary framing of Bedrock's streams."""
    headers = b"".join(
        struct.pack("B", len(name)) + name + struct.pack(">BH", 7, len(value)) + value
        for name, value in ((b":event-type", b"chunk"), (b":message-type", b"event"))
    )
    encoded = base64.b64encode(json.dumps(event).encode()).decode()
    payload = json.dumps({"bytes": encoded}).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


APIS = {"messages": _messages, "completions": _chat, "responses": _responses}
_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
