"""What a test tells the scripted model to answer, and what the model was asked."""

import json
import re
from dataclasses import dataclass, field

# Each is the first part of a path. Without one, the server is the API's own vendor.
PROVIDERS = ("openrouter", "gemini", "deepseek", "ollama", "llama", "chatgpt")


@dataclass(frozen=True)
class Say:
    """A model's reply. A plain string stands for `Say(string)`.

    `ending` is done, truncated, refusal, overflow, cut (the stream closes early), stall,
    or the `Fail` that ends the stream. `input_tokens` leaves out the cached ones.
    """

    text: str = ""
    calls: tuple = ()
    ending: object = "done"
    input_tokens: int = 100
    output_tokens: int = 20
    cache_read: int = 0
    cache_write: int = 0


@dataclass(frozen=True)
class Fail:
    """An error. `kind` is its type and code, where the status does not imply them."""

    status: int
    message: str = "scripted failure"
    retry_after: float | None = None
    kind: str | None = None
    # What OpenRouter heard from the provider behind it.
    raw: str | None = None
    headers: dict = field(default_factory=dict)
    # More fields of the error object.
    details: dict = field(default_factory=dict)


def call(tool, /, **arguments):
    """A reply that calls one tool."""
    return Say(calls=((tool, arguments),))


def rewrite(path, content):
    """A reply that reads a file, as it must if there is one, and then writes it."""
    written = {"path": path, "content": content}
    return Say(calls=(("read", {"path": path}), ("write", written)))


@dataclass(frozen=True)
class Seen:
    """A request that reached the server. Header names are in lower case."""

    path: str
    headers: dict
    body: dict

    @property
    def api(self):
        """`messages`, `completions` or `responses`."""
        is_cloud = self.path.endswith(("response-stream", "RawPredict"))
        return "messages" if is_cloud else self.path.rpartition("/")[2]

    @property
    def provider(self):
        first = self.path.split("/")[1]
        vendor = "anthropic" if self.api == "messages" else "openai"
        return first if first in PROVIDERS else vendor

    @property
    def model(self):
        """Bedrock and Vertex have it in the path."""
        return self.body.get("model") or re.search("/models?/([^/:]+)", self.path)[1]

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

    @property
    def effort(self):
        body = self.body
        holder = body.get("output_config") or body.get("reasoning") or {}
        return body.get("reasoning_effort") or holder.get("effort")

    @property
    def format(self):
        """The structured output that is asked for. Its `schema` is the schema."""
        holder = self.body.get("output_config") or self.body.get("text") or {}
        chat = self.body.get("response_format", {}).get("json_schema")
        return chat or holder.get("format") or {}

    @property
    def tokens(self):
        parts = [self.body.get(key) for key in ("tools", "system", "instructions")]
        return count_tokens([*parts, self.messages])


def count_tokens(value):
    return len(json.dumps(value, ensure_ascii=False)) // 4


def _texts(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict):
        for key in ("content", "text", "output"):
            yield from _texts(value.get(key))
