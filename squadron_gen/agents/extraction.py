"""Get the answer out of an agent's reply: its JSON, and its text less any reasoning."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from squadron_gen.common.values import ABSENT, Json, parse_json

_OPENER = re.compile(r'\{|\[(?=\s*[\[{"\d-])')
# A failed parse costs the length of the reply, so only so many places are tried.
_MOST_PLACES = 200
_TAGS = "think|thinking|thought"
# Code and quoted text come first, since a reply may well be about these tags.
_TOKENS = re.compile(
    rf"""^[ ]*```.*?``` | `[^`\n]*` | (?<![\w\\])"(?:[^"\\\n]|\\.)*+"
    | <(?P<open>{_TAGS})> | \A\s*<(?P<first>reasoning)> | </(?P<close>think)>""",
    re.VERBOSE | re.DOTALL | re.MULTILINE | re.IGNORECASE,
)


class Extracted(NamedTuple):
    """A reply's output, and the other JSON values in it that differ from that."""

    value: Json
    others: list[Json]
    # All the values in it that would do as the output.
    candidates: Sequence[Json] = ()


def extract_json(reply: str, fits: Callable[[Json], bool] | None = None) -> Extracted:
    """The whole reply as JSON, or a fence's, or the first in its prose, or its text.

    With `fits`, the first of those that it accepts is taken, if any is.
    """
    text = reply.strip()
    with suppress(ValueError):
        return Extracted(parse_json(text), [])
    fenced, in_prose = list(_fenced(text)), list(_in_prose(text))
    # With no schema to say so, a list such as "[1]" is more likely prose than data.
    found = fenced + [value for value in in_prose if _has_object(value)]
    fitting = [*filter(fits, fenced + in_prose)] if fits and not fits(text) else []
    value = (fitting or found or [text])[0]
    others = (each for each in found if each not in (value, {}, []))
    distinct = {json.dumps(each): each for each in others}
    return Extracted(value, list(distinct.values()), fitting or found)


def _fenced(text: str) -> Iterator[Json]:
    for inside in text.split("```")[1:-1:2]:
        with suppress(ValueError):
            yield parse_json(inside[4:] if inside[:4].lower() == "json" else inside)


def _in_prose(text: str) -> Iterator[Json]:
    end, has_object = 0, False
    starts = [found.start() for found in islice(_OPENER.finditer(text), _MOST_PLACES)]
    for start in sorted({*starts, text.find("{")} - {-1}):
        if start < end:
            continue
        value: Json = ABSENT
        with suppress(ValueError, RecursionError):
            stop = json.JSONDecoder().raw_decode(text, start)[1]
            value, end = parse_json(text[start:stop]), stop
        if value is not ABSENT:
            has_object |= _has_object(value)
            yield value
        elif not has_object and re.match(r"(\[\s*)?\{", text[start : start + 200]):
            # What follows may be a fragment of this broken value.
            return


def _has_object(value: Json) -> bool:
    if isinstance(value, list):
        return any(map(_has_object, value))
    return isinstance(value, dict)


def without_reasoning(reply: str) -> str:
    """The answer alone. A reply with no reasoning in it comes back unchanged."""
    # Mistral's models open their reply so.
    reply = re.sub(r"\A\s*\[THINK\].*?(\[/THINK\]\s*|\Z)", "", reply, flags=re.DOTALL)
    if not re.search(rf"</?({_TAGS}|reasoning)>", reply, re.IGNORECASE):
        return reply
    kept: list[str] = []
    unclosed: set[str] = set()
    start = position = 0
    while found := _TOKENS.search(reply, position):
        position = found.end()
        if found["close"] and not start:
            # Some chat templates write the opening tag themselves.
            start = position
        elif (tag := found["open"] or found["first"]) and tag not in unclosed:
            if (end := reply.find(f"</{tag}>", position)) >= 0:
                kept.append(reply[start : found.start()])
                start = position = end + len(f"</{tag}>")
            elif not (unclosed or any(kept) or reply[start : found.start()].strip()):
                return ""  # It never stopped thinking.
            else:
                unclosed.add(tag)
    return "".join([*kept, reply[start:]]).strip() if start else reply
