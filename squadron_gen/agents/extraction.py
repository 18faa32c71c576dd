"""Find the JSON in an agent's reply."""

import json
from collections.abc import Iterator
from contextlib import suppress

from squadron_gen.values import Json, parse_json


def extract_json(reply: str) -> Json:
    """The whole reply as JSON, or a fence's, or its first object, or else its text."""
    text = reply.strip()
    for candidate in _candidates(text):
        with suppress(ValueError):
            return parse_json(candidate)
    return text


def _candidates(text: str) -> Iterator[str]:
    yield text
    for fenced in text.split("```")[1:-1:2]:
        yield fenced[4:] if fenced[:4].lower() == "json" else fenced
    # Only the first brace: a later one may open a fragment of a broken object.
    if (start := text.find("{")) >= 0:
        with suppress(ValueError, RecursionError):
            yield text[start : json.JSONDecoder().raw_decode(text, start)[1]]
