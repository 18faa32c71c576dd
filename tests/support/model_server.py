"""A scripted model on loopback that speaks Messages, Chat Completions and Responses.

with ModelServer(call("write", path="a.txt", content="hi"), "Done.") as server:
    ...  # run something with server.env(), then look at server.requests
"""

import json
import threading
import uuid
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "dummy-key"


@dataclass(frozen=True)
class Say:
    """A model's reply. A plain string stands for `Say(string)`.

    `ending` is done, truncated, refusal, cut (the stream closes early) or stall.
    `input_tokens` leaves out the cached ones.
    """

    text: str = ""
    calls: tuple = ()
    ending: str = "done"
    input_tokens: int = 100
    output_tokens: int = 20
    cache_read: int = 0
    cache_write: int = 0


@dataclass(frozen=True)
class Fail:
    """An HTTP error."""

    status: int
    message: str = "scripted failure"
    retry_after: float | None = None


def call(tool, /, **arguments):
    """A reply that calls one tool."""
    return Say(calls=((tool, arguments),))


@dataclass(frozen=True)
class Seen:
    """A request that reached the server. Header names are in lower case."""

    path: str
    headers: dict
    body: dict

    @property
    def messages(self):
        return self.body.get("messages") or self.body.get("input") or []

    @property
    def text(self):
        """All the text in the conversation, tool results included."""
        return "\n".join(_texts(self.messages))

    @property
    def prompt(self):
        """The text of the last message from the user."""
        asked = [each for each in self.messages if each.get("role") == "user"]
        return "\n".join(_texts(asked[-1]))

    @property
    def tools(self):
        """The names of the tools on offer."""
        tools = [each.get("function", each) for each in self.body.get("tools") or []]
        return {each.get("name") for each in tools}


def _texts(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict):
        for key in ("content", "text", "output"):
            yield from _texts(value.get(key))


class ModelServer:
    """Answers from a queue of replies, or by calling `respond` with each `Seen`."""

    def __init__(self, *replies, respond=None):
        self.replies = deque(replies)
        self.respond = respond
        self.requests = []
        self.closing = threading.Event()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.script = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(
            target=self._http.serve_forever, args=(0.02,), daemon=True
        ).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()

    def queue(self, *replies):
        self.replies.extend(replies)

    def env(self):
        """Variables that point both SDK adapters, under every profile, here."""
        env = {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": KEY}
        for profile in ("OPENAI", "OPENROUTER", "GEMINI"):
            env[f"{profile}_BASE_URL"] = f"{self.url}/v1"
            env[f"{profile}_API_KEY"] = f"{KEY}-{profile.lower()}"
        return env | {"LOCAL_BASE_URL": f"{self.url}/v1"}

    def answer(self, seen):
        self.requests.append(seen)
        if self.respond:
            reply = self.respond(seen)
        elif self.replies:
            reply = self.replies.popleft()
        else:
            reply = Fail(400, "the script has no more replies")
        return Say(reply) if isinstance(reply, str) else reply


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def handle(self):
        # Clients hang up when they are stopped.
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        path = self.path.partition("?")[0]
        if not (api := _APIS.get(path.rpartition("/")[2])):
            return self._fail(Fail(404, f"no such endpoint: {path}"))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.script.answer(Seen(path, headers, body))
        if isinstance(reply, Fail):
            return self._fail(reply)
        whole, events, closing = api(reply, body.get("model"))
        if not body.get("stream"):
            data = json.dumps(whole).encode()
            return self._send(200, data[:20] if reply.ending == "cut" else data)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in events if reply.ending in ("cut", "stall") else events + closing:
            name = f"event: {event['type']}\n" if "type" in event else ""
            data = event if isinstance(event, str) else json.dumps(event)
            self.wfile.write(f"{name}data: {data}\n\n".encode())
        if reply.ending == "stall":
            self.server.script.closing.wait()

    def _fail(self, failure):
        kind = _ERRORS.get(failure.status, "api_error")
        body = {"type": "error", "error": {"type": kind, "message": failure.message}}
        self._send(failure.status, json.dumps(body).encode(), failure.retry_after)

    def _send(self, status, data, retry_after=None):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        if retry_after is not None:
            self.send_header("retry-after", str(retry_after))
        self.end_headers()
        self.wfile.write(data)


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


def _messages(say, model):
    blocks = [{"type": "text", "text": say.text}] if say.text else []
    for name, arguments in say.calls:
        block = {"type": "tool_use", "id": _id("toolu"), "name": name}
        blocks.append(block | {"input": arguments})
    reason = {"truncated": "max_tokens", "refusal": "refusal"}.get(
        say.ending, "tool_use" if say.calls else "end_turn"
    )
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


def _chat(say, model):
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
    head = {"id": _id("chatcmpl"), "created": 1, "model": model}

    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return head | {"object": "chat.completion.chunk", "choices": [choice]}

    events = [chunk({"role": "assistant"})]
    events += [chunk({"content": piece}) for piece in _pieces(say.text)]
    for each in calls:
        function = each["function"]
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


def _responses(say, model):
    items = []
    if say.text:
        content = [{"type": "output_text", "text": say.text, "annotations": []}]
        message = {"type": "message", "id": _id("msg"), "role": "assistant"}
        items.append(message | {"content": content})
    for name, arguments in say.calls:
        item = {"type": "function_call", "id": _id("fc"), "call_id": _id("call")}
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


_APIS = {"messages": _messages, "completions": _chat, "responses": _responses}
_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
