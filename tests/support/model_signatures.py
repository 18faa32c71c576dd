"""How the scripted server signs reasoning, and what it takes as a request's prefix."""

import hashlib
import json
import re

THOUGHT = "Let me think this through."


def sign(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def claude(model):
    """A Claude model's family and version, such as ("opus", (4, 6))."""
    found = re.search(r"claude-([a-z]+)-(\d)(?:[-.](\d)\b)?", model)
    return (found[1], (int(found[2]), int(found[3] or 0))) if found else ("", (0, 0))


def always_thinks(model):
    family, version = claude(model)
    return family == "fable" or (family in ("opus", "sonnet") and version >= (5, 5))


def blocks(content):
    """Anthropic takes a text and a list of that one text as the same."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def unmarked(block):
    return {key: value for key, value in block.items() if key != "cache_control"}


def prefix(body, length):
    """What a thinking block is bound to, after `length` messages."""
    messages = [
        (each["role"], list(map(unmarked, blocks(each["content"]))))
        for each in body["messages"][:length]
    ]
    tools = list(map(unmarked, body.get("tools", [])))
    # Claude Code's first block is a note for billing, which the API takes out.
    system = [
        unmarked(block)
        for block in blocks(body.get("system", []))
        if not block["text"].startswith("x-anthropic-billing-header")
    ]
    return sign([tools, system, messages])
