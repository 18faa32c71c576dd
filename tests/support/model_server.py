"""A scripted model on loopback that speaks Messages, Chat Completions and Responses.

with ModelServer(call("write", path="a.txt", content="hi"), "Done.") as server:
    ...  # run something with server.env(), then look at server.requests

It refuses what the real providers do. A refusal that the test has not taken with
`take_refusals` fails the test, even if the product recovered from it.
"""

import json
import threading
from collections import deque
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import model_wire
from tests.support.model_rules import refusal
from tests.support.model_script import Fail, Say, Seen, call, rewrite
from tests.support.prompt_cache import PromptCache

__all__ = ["KEY", "Fail", "ModelServer", "Say", "call", "rewrite"]

KEY = "dummy-key"
_WINDOW, _OLLAMA_WINDOW = 1_000_000, 4096


class ModelServer:
    """Answers from a queue of replies, or by calling `respond` with each `Seen`.

    Once `window` is set, input tokens are counted from the request, and not scripted.
    """

    def __init__(self, *replies, respond=None):
        self.replies = deque(replies)
        self.respond = respond
        self.window = None
        self.requests = []
        # What was sent in answer to them.
        self.answers = []
        self.closing = threading.Event()
        self._refusals = []
        self._cache = PromptCache()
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
        assert not self._refusals, f"a provider would have refused: {self._refusals}"

    def queue(self, *replies):
        self.replies.extend(replies)

    def take_refusals(self):
        """The names of the rules that have been broken."""
        taken, self._refusals = self._refusals, []
        return [name for name, _ in taken]

    def env(self):
        """Variables that point both SDK adapters, under every profile, here."""
        env = {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": KEY}
        for profile in ("openai", "openrouter", "gemini"):
            env[f"{profile.upper()}_BASE_URL"] = f"{self.url}/{profile}/v1"
            env[f"{profile.upper()}_API_KEY"] = f"{KEY}-{profile}"
        return env | {"LOCAL_BASE_URL": f"{self.url}/ollama/v1"}

    def answer(self, seen):
        if refused := refusal(seen, self.window or _WINDOW):
            self._refusals.append(refused)
            return refused[1]
        if seen.provider == "ollama":
            seen = _cut_to_fit(seen, self.window or _OLLAMA_WINDOW)
        self.requests.append(seen)
        if self.respond:
            reply = self.respond(seen)
        elif self.replies:
            reply = self.replies.popleft()
        else:
            reply = Fail(400, "the script has no more replies")
        reply = Say(reply) if isinstance(reply, str) else reply
        if self.window and isinstance(reply, Say):
            reply = self._counted(reply, seen)
        self.answers.append(reply)
        return reply

    def loaded_models(self):
        """As Ollama's /api/ps gives them."""
        window = self.window or _OLLAMA_WINDOW
        names = {seen.model for seen in self.requests if seen.provider == "ollama"}
        return [{"name": name, "context_length": window} for name in names]

    def _counted(self, say, seen):
        if seen.provider != "anthropic":
            return replace(say, input_tokens=min(seen.tokens, self.window))
        fresh, read, written = self._cache.bill(seen)
        return replace(say, input_tokens=fresh, cache_read=read, cache_write=written)


def _cut_to_fit(seen, window):
    """Ollama keeps the system message and the latest, and says nothing of the rest."""
    while seen.tokens > window and len(seen.messages) > 2:
        system, _, *rest = seen.messages
        seen = replace(seen, body=seen.body | {"messages": [system, *rest]})
    return seen


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def handle(self):
        # Clients hang up when they are stopped.
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        if self.path != "/ollama/api/ps":
            return self._send(404, {"error": f"no such endpoint: {self.path}"})
        self._send(200, {"models": self.server.script.loaded_models()})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(self.path.partition("?")[0], headers, body)
        if seen.api not in model_wire.APIS:
            return self._send(404, {"error": f"no such endpoint: {seen.path}"})
        reply = self.server.script.answer(seen)
        if isinstance(reply, Fail):
            error = model_wire.error_body(reply, seen)
            wait = reply.retry_after
            headers = reply.headers | ({} if wait is None else {"retry-after": wait})
            return self._send(reply.status, error, headers)
        whole, events, closing = model_wire.APIS[seen.api](reply, seen)
        is_bedrock = seen.path.endswith("response-stream")
        if not (body.get("stream") or is_bedrock):
            return self._send(200, whole, most=20 if reply.ending == "cut" else None)
        if isinstance(reply.ending, Fail):
            events.append(model_wire.error_event(reply.ending, seen))
        elif reply.ending not in ("cut", "stall"):
            events += closing
        self.send_response(200)
        kind = (
            "application/vnd.amazon.eventstream" if is_bedrock else "text/event-stream"
        )
        self.send_header("content-type", kind)
        self.end_headers()
        for event in events:
            self.wfile.write(
                (model_wire.aws_frame if is_bedrock else model_wire.sse)(event)
            )
        if reply.ending == "stall":
            self.server.script.closing.wait()

    def _send(self, status, value, headers=None, most=None):
        data = json.dumps(value).encode()[:most]
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        for name, text in (headers or {}).items():
            self.send_header(name, str(text))
        self.end_headers()
        self.wfile.write(data)
