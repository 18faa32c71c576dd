"""Read YAML by the 1.2 core rules into nodes that know where they were written."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from squadron_gen.common import limits
from squadron_gen.common.values import Json, parse_number
from squadron_gen.syntax.diagnostics import ParseError

_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_RADIX = re.compile(r"0o[0-7]{1,100}|0x[0-9a-fA-F]{1,100}")
_CORE_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|map|seq)")
_JSON_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}]|[^\s,:\[\]{}]+')
# As in `when: "bug" in $labels`, up to the word after the closing quote.
_QUOTED_START = re.compile(r""".*?: +(?:"[^"]*"|'[^']*') +""")
_QUOTE_IT = "put the whole value in quotes, or write it as a block after |"


class Node:
    """A scalar, a list of nodes or a map of nodes.

    `text` is a scalar as it was written, so that `1.10` can stay `1.10`. `size`,
    `length` and `height` count through aliases, which share their node.
    """

    __slots__ = ("end", "height", "keys", "length", "size", "start", "text", "value")

    def __init__(self, value: Any, start: int, end: int, text: str = "") -> None:
        self.value, self.start, self.end, self.text = value, start, end, text
        self.keys: dict[str, Node] = {}
        self.size = self.height = 1
        self.length = len(text)

    def data(self) -> Json:
        """The plain value."""
        if isinstance(self.value, dict):
            return {key: node.data() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.data() for node in self.value]
        scalar: Json = self.value
        return scalar


def line_of(text: str, index: int) -> int:
    return text.count("\n", 0, index) + 1


def load(text: str) -> Json:
    """The plain value of a document. Raises ValueError with the line and the cause."""
    root, errors = compose(text, yaml_events(text))
    if root is None or errors:
        raise ValueError(f"line {line_of(text, errors[0].start)}: {errors[0].message}")
    return root.data()


def compose(text: str, events: Iterator[Any]) -> tuple[Node | None, list[ParseError]]:
    """The document's root, unless it is unreadable, and all that is wrong with it."""
    composer = _Composer(text, events)
    try:
        return composer.document(), composer.errors
    except ParseError as error:
        return None, [*composer.errors, error]


def yaml_events(text: str) -> Iterator[Any]:
    try:
        yield from yaml.parse(text, Loader=yaml.CSafeLoader)
    except yaml.MarkedYAMLError as error:
        at = error.problem_mark.index if error.problem_mark else 0
        raise ParseError(at, at + 1, *_explain(error, text, at)) from None
    except yaml.reader.ReaderError as error:
        at = len(text.encode()[: error.position].decode(errors="ignore"))
        message = f"YAML does not allow the character {text[at : at + 1]!r}"
        hint = "remove it, or write it as an escape inside double quotes"
        raise ParseError(at, at + 1, message, hint) from None


def json_events(text: str, offset: int = 0) -> Iterator[Any]:
    """Strict JSON as the events that a YAML parser would give, positions included.

    `offset` is where the text starts in its file.
    """
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        hint = "JSON allows no comments, trailing commas or single quotes"
        message = f"invalid JSON: {error.msg.lower()}"
        at = offset + error.pos
        raise ParseError(at, at + 1, message, hint) from None
    except RecursionError:
        message = "values are nested too deeply"
        raise ParseError(offset, offset + 1, message, "flatten them") from None
    for found in _JSON_TOKEN.finditer(text):
        token = found[0]
        start, end = (yaml.Mark("", offset + at, 0, 0, None, 0) for at in found.span())
        if token == "{":
            yield yaml.MappingStartEvent(None, None, True, start, end)
        elif token == "[":
            yield yaml.SequenceStartEvent(None, None, True, start, end)
        elif token in "]}":
            yield yaml.CollectionEndEvent(start, end)
        else:
            _check_number(token, offset + found.start())
            style = '"' if token[0] == '"' else None
            value = json.loads(token) if style else token
            yield yaml.ScalarEvent(None, None, (True, True), value, start, end, style)


def _check_number(token: str, at: int) -> None:
    """Python reads and writes these words as numbers, but JSON does not have them."""
    if token in ("NaN", "Infinity", "-Infinity"):
        hint = "write null, or put it in quotes if it is text"
        raise ParseError(at, at + len(token), f"JSON has no {token}", hint)


def _explain(error: yaml.MarkedYAMLError, text: str, at: int) -> tuple[str, str]:
    problem, context = error.problem or "", error.context or ""
    if text[at : at + 1] == "\t" or "tab character" in problem:
        return "a tab is used as indentation", "indent with spaces"
    if text.startswith("```", at):
        return "this is the fence of a Markdown code block", "remove both fence lines"
    if (space := text.rfind(":\xa0", 0, at + 2)) >= 0:
        line = line_of(text, space)
        if line_of(text, at) - line <= 2:
            return f"a no-break space follows the colon on line {line}", "retype it"
    if "mapping values are not allowed" in problem:
        hint = f"if this is a key, line it up with the others; if not, {_QUOTE_IT}"
        return 'this ": " is read as the start of a map', hint
    if "quoted scalar" in context and "escape" in problem:
        hint = "use single quotes, or double the backslash"
        return "this is not an escape that double quotes allow", hint
    line_start = text.rfind("\n", 0, at) + 1
    if "expected" in problem and _QUOTED_START.fullmatch(text, line_start, at):
        message = "a value that starts with a quote ends at its closing quote"
        return message, """put all of it in other quotes, as in '"bug" in $labels'"""
    where = ""
    if error.context_mark and context:
        where = f" {context} from line {line_of(text, error.context_mark.index)}"
    hint = f"check the indentation; if the value holds YAML's punctuation, {_QUOTE_IT}"
    return f"invalid YAML: {problem}{where}", hint


class _Composer:
    def __init__(self, text: str, events: Iterator[Any]) -> None:
        self.text, self.events = text, events
        self.errors: list[ParseError] = []
        self.anchors: dict[str, Node] = {}
        self.count = self.repeated = 0

    def document(self) -> Node:
        root: Node | None = None
        for event in self.events:
            if not isinstance(event, yaml.NodeEvent):
                continue
            node = self.node(event, 1)
            if root is not None and node.value is not None:
                message = "a second YAML document starts here"
                hint = 'a file holds one document; remove the "---" above'
                raise ParseError(node.start, node.start + 1, message, hint)
            root = root or node
        return root or Node(None, 0, 0)

    def node(self, event: Any, depth: int) -> Node:
        start, end = event.start_mark.index, event.end_mark.index
        if isinstance(event, yaml.AliasEvent):
            if (node := self.anchors.get(event.anchor or "")) is None:
                message = f'no finished anchor is called "{event.anchor}"'
                raise ParseError(start, end, message, f"if this is text, {_QUOTE_IT}")
            self.admit(node.size, depth + node.height, start, end)
            self.repeated += node.length
            if len(self.text) + self.repeated > limits.EXPANDED_CHARACTERS:
                most = limits.EXPANDED_CHARACTERS // limits.MIB
                message = (
                    f"with its aliases expanded, the file is larger than {most} MiB"
                )
                raise ParseError(
                    start, end, message, "keep long text in a file that steps read"
                )
            return node
        self.admit(1, depth, start, end)
        if event.tag and not _CORE_TAG.fullmatch(event.tag):
            message = 'YAML reads a leading "!" as a tag, not as part of the value'
            node = Node(None, start, end)
            self.refuse(node, message, "put the whole value in quotes")
            if isinstance(event, yaml.ScalarEvent):
                return node
        if isinstance(event, yaml.ScalarEvent):
            node = Node(_scalar(event), start, end, event.value)
        else:
            node = self.collection(event, depth)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def refuse(self, node: Node, message: str, hint: str) -> None:
        """Note an error that reading can get past."""
        self.errors.append(ParseError(node.start, node.end, message, hint))

    def admit(self, size: int, depth: int, start: int, end: int) -> None:
        self.count += size
        if self.count > limits.NODES:
            message = f"the file expands to more than {limits.NODES:,} values"
            raise ParseError(start, end, message, "use fewer aliases, or less data")
        if depth > limits.VALUE_DEPTH:
            message = f"values are nested more than {limits.VALUE_DEPTH} levels deep"
            raise ParseError(start, end, message, "flatten them")

    def collection(self, opening: Any, depth: int) -> Node:
        items: list[Node] = []
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            items.append(self.node(event, depth + 1))
        closing: Any = event
        node = Node(items, opening.start_mark.index, closing.end_mark.index)
        node.size += sum(item.size for item in items)
        node.length = sum(item.length for item in items)
        node.height += max((item.height for item in items), default=0)
        if isinstance(opening, yaml.MappingStartEvent):
            self.pair(node, items)
        return node

    def pair(self, node: Node, items: list[Node]) -> None:
        node.value = {}
        written: dict[str, Node] = {}
        for key, value in zip(items[::2], items[1::2], strict=True):
            if isinstance(key.value, dict | list):
                self.refuse(key, "a key must be text", _QUOTE_IT)
            elif key.text in written:
                first = line_of(self.text, written[key.text].start)
                again = line_of(self.text, key.start)
                message = f'"{key.text}" is set twice, on line {first} and line {again}'
                self.refuse(key, message, "keep one of them")
            elif self.text[key.start : key.end] == "<<":
                written[key.text] = key
                self.merge(node, key, value)
            else:
                written[key.text] = node.keys[key.text] = key
                node.value[key.text] = value

    def merge(self, node: Node, key: Node, value: Node) -> None:
        for source in value.value if isinstance(value.value, list) else [value]:
            if not isinstance(source.value, dict):
                message = '"<<" merges a map, or a list of maps'
                self.refuse(key, message, "write <<: *anchor")
                continue
            for name, item in source.value.items():
                node.value.setdefault(name, item)
                node.keys.setdefault(name, source.keys[name])


def _scalar(event: yaml.ScalarEvent) -> Json:
    text: str = event.value
    if event.tag.endswith(":str") if event.tag else event.style:
        return text
    if text in _WORDS:
        return _WORDS[text]
    if _RADIX.fullmatch(text):
        return int(text, 0)
    number = parse_number(text)
    return text if number is None else number
