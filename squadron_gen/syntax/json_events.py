"""Read strict JSON as the events that a YAML parser would give, positions included."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from squadron_gen.syntax.yaml12 import Unreadable

_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}]|[^\s,:\[\]{}]+')


def json_events(text: str) -> Iterator[Any]:
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        hint = "JSON allows no comments, trailing commas or single quotes"
        message = f"invalid JSON: {error.msg.lower()}"
        raise Unreadable(error.pos, error.pos + 1, message, hint) from None
    except RecursionError:
        raise Unreadable(0, 1, "values are nested too deeply", "flatten them") from None
    for found in _TOKEN.finditer(text):
        token = found[0]
        start, end = (yaml.Mark("", index, 0, 0, None, 0) for index in found.span())
        if token == "{":
            yield yaml.MappingStartEvent(None, None, True, start, end)
        elif token == "[":
            yield yaml.SequenceStartEvent(None, None, True, start, end)
        elif token in "]}":
            yield yaml.CollectionEndEvent(start, end)
        else:
            style = '"' if token[0] == '"' else None
            value = json.loads(token) if style else token
            yield yaml.ScalarEvent(None, None, (True, True), value, start, end, style)
