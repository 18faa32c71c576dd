"""Anthropic's prompt cache, which decides how a request's input tokens are billed."""

from tests.support.model_script import count_tokens
from tests.support.model_signatures import blocks, sign, unmarked

_LEAST_TOKENS = 1024
_LOOKS_BACK = 20


def in_order(body):
    """Tools, then the system prompt, then messages: each block, with what it rests on."""
    settings = [body.get("thinking"), body.get("output_config")]
    for block in [*body.get("tools", []), *blocks(body.get("system", []))]:
        yield block, None
    for message in body["messages"]:
        for block in blocks(message["content"]):
            yield block, [message["role"], settings]


class PromptCache:
    """An entry is written only at a mark, and found only near a later mark."""

    def __init__(self):
        self._entries = set()

    def bill(self, seen):
        """The tokens that are fresh, read from the cache, and written to it."""
        key, total, prefixes, marks = seen.model, 0, [], []
        for place, (block, context) in enumerate(in_order(seen.body)):
            key = sign([key, unmarked(block), context])
            total += count_tokens(unmarked(block))
            prefixes.append((key, total))
            marks += [place] * ("cache_control" in block)
        marks += [len(prefixes) - 1] * ("cache_control" in seen.body)
        near = [
            prefix
            for mark in marks
            for prefix in prefixes[max(0, mark + 1 - _LOOKS_BACK) : mark + 1]
        ]
        read = max((size for key, size in near if key in self._entries), default=0)
        kept = dict(prefixes[m] for m in marks if prefixes[m][1] >= _LEAST_TOKENS)
        self._entries |= kept.keys()
        written = max([read, *kept.values()]) - read
        return total - read - written, read, written
