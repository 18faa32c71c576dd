"""Find references in text: `$step.field`, `${step.field}` and Squadron's `{param}`."""

import re
from typing import Literal, NamedTuple

from squadron_gen.common.filters import Filter
from squadron_gen.common.values import Json, json_or_text

PATH = r"\w[\w-]*(?:\.[\w$@-]+)*"

_BARE = re.compile(rf"\s*(\$({PATH}))\s*")
_OPENING = re.compile(r"(?<!\$)(\$+)\{")
_OPENING_OR_PARAM = re.compile(
    r"(?<!\$)(\$+)\{|\{\{(\w[\w.-]*)\}\}|\{([^\W\d][\w.-]*|\d+[^\W\d][\w.-]*)\}"
)
_ARGUMENT = r""" "(?:[^"\\\n]|\\.)*+" | '[^'\n]*+' | [\w.+-]++ """
_ARGUMENTS = re.compile(_ARGUMENT, re.VERBOSE)
_FILTER = rf"\|\s*(\w+)\s*(?:\(((?:\s|,|{_ARGUMENT})*+)\)\s*)?"
_FILTERS = re.compile(_FILTER, re.VERBOSE)
_INSIDE = re.compile(rf"\s*({PATH})\s*((?:{_FILTER})*+)\}}", re.VERBOSE)
_UP_TO_BRACE = re.compile(r"[^{}\n]{0,200}\}")


class WrittenReference(NamedTuple):
    """A reference as written. `start` and `end` are positions in its text."""

    path: tuple[str, ...]
    start: int
    end: int
    form: Literal["bare", "braced", "param"]
    filters: tuple[Filter, ...] = ()


class BareWord(str):
    """A filter's argument that is text with no quotes."""


class BadPlaceholder(NamedTuple):
    """A `${` that opens no reference. It stands before the literal text it covers."""

    start: int
    end: int


def bare_reference(text: str) -> WrittenReference | None:
    """The reference that is the whole of `text`. A price such as `$5` is none."""
    found = _BARE.fullmatch(text)
    if not found or found[2].replace(".", "").isdigit():
        return None
    return WrittenReference(tuple(found[2].split(".")), *found.span(1), "bare")


def scan(
    text: str, *, params: bool = False
) -> list[str | WrittenReference | BadPlaceholder]:
    """Split text at its placeholders. Before a `{`, each `$$` is one literal `$`."""
    pieces: list[str | WrittenReference | BadPlaceholder] = []
    pattern, at = _OPENING_OR_PARAM if params else _OPENING, 0
    while found := pattern.search(text, at):
        pieces.append(text[at : found.start()])
        at = found.end()
        if not found[1]:
            path = tuple((found[3] or "").split("."))
            pieces.append(
                found[0][1:-1]
                if found[2]
                else WrittenReference(path, *found.span(), "param")
            )
            continue
        pairs, opens = divmod(len(found[1]), 2)
        pieces.append("$" * pairs)
        if not opens:
            pieces.append("{")
        elif inside := _INSIDE.match(text, at):
            path = tuple(inside[1].split("."))
            filters = parse_filters(inside[2])
            pieces.append(
                WrittenReference(path, at - 2, inside.end(), "braced", filters)
            )
            at = inside.end()
        else:
            closed = _UP_TO_BRACE.match(text, at)
            pieces += [BadPlaceholder(at - 2, closed.end() if closed else at), "${"]
    return [piece for piece in (*pieces, text[at:]) if piece != ""]


def parse_filters(text: str) -> tuple[Filter, ...]:
    """Those of a text such as `| lines | join(", ")`."""
    return tuple(
        Filter(name, tuple(map(_argument, _ARGUMENTS.findall(arguments))))
        for name, arguments in _FILTERS.findall(text)
    )


def _argument(written: str) -> Json:
    """JSON, text in single quotes, or a bare word."""
    value = json_or_text(written)
    if value != written:
        return value
    return written[1:-1] if written[0] in "'\"" else BareWord(written)
