"""Open a YAML or JSON file, and walk it with positions at hand."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Literal, TypeVar, cast

from squadron_gen.common import limits
from squadron_gen.common.errors import suggest
from squadron_gen.common.files import PIPELINE_SUFFIXES
from squadron_gen.common.values import Json
from squadron_gen.syntax.diagnostics import Report, Source, Span
from squadron_gen.syntax.yaml12 import Node, compose, json_events, yaml_events

_Scalar = TypeVar("_Scalar", bound=Json)
Location = tuple[str | int, ...]
_UNSAVED: ContextVar[tuple[Mapping[Path, str], set[Path]]] = ContextVar("unsaved")


class Document:
    """A parsed file, and the places in it that the schema refused."""

    def __init__(self, source: Source, node: Node, called: str = "the file") -> None:
        self.source, self.node, self.called = source, node, called
        self.refused: set[Location] = set()
        # For each scalar: the start of its last located part, in its text and in the file.
        self.cursors: dict[Node, tuple[int, int]] = {}

    @property
    def root(self) -> "Item":
        return Item(self, self.node, (), None)


class Item:
    """One value of a document, which may be missing.

    A null or refused value reads as missing, so that later stages can go on past one
    mistake to find the others.
    """

    __slots__ = ("_key", "document", "location", "node")

    def __init__(
        self, document: Document, node: Node, location: Location, key: Node | None
    ) -> None:
        self.document, self.location, self._key = document, location, key
        refused = location in document.refused
        self.node = Node(None, node.start, node.end) if refused else node

    def __bool__(self) -> bool:
        return self.node.value is not None

    def __getitem__(self, name: str | int) -> "Item":
        value, child = self.node.value, Node(None, self.node.start, self.node.start)
        if isinstance(value, dict):
            child = value.get(name, child)
        elif isinstance(value, list) and isinstance(name, int):
            child = value[name]
        key = self.node.keys.get(str(name))
        return Item(self.document, child, (*self.location, name), key)

    @property
    def nothing(self) -> "Item":
        """A value that is missing, at this one's place."""
        node = Node(None, self.node.start, self.node.start)
        return Item(self.document, node, (*self.location, ""), None)

    @property
    def is_map(self) -> bool:
        return isinstance(self.node.value, dict)

    @property
    def is_list(self) -> bool:
        return isinstance(self.node.value, list)

    @property
    def is_text(self) -> bool:
        return isinstance(self.node.value, str)

    @property
    def text(self) -> str:
        """A scalar as it was written; empty if there is none."""
        return self.node.text if self else ""

    def data(self, default: Json = None) -> Json:
        return self.node.data() if self else default

    def scalar(self, default: _Scalar) -> _Scalar:
        """A value that the schema has held to the type of `default`."""
        return cast(_Scalar, self.data(default))

    def entries(self) -> dict[str, "Item"]:
        return {name: self[name] for name in self.node.keys}

    def items(self) -> list["Item"]:
        return [self[i] for i in range(len(self.node.value) if self.is_list else 0)]

    def texts(self) -> tuple[str, ...]:
        return tuple(item.text for item in self.items() if item)

    @property
    def span(self) -> Span:
        return Span(self.document.source, self.node.start, self.node.end)

    @property
    def key_span(self) -> Span:
        node = self._key or self.node
        return Span(self.document.source, node.start, node.end)

    def locate(self, start: int, end: int) -> Span:
        """Where a part of this scalar stands in the file, past quotes and indents."""
        source, node = self.document.source, self.node
        needle, top = node.text[start:end], (0, node.start)
        cursor = self.document.cursors.get(node, top)
        passed, at = cursor if cursor[0] <= start else top
        for _ in range(node.text.count(needle, passed, start) + 1):
            at = source.text.find(needle, at, node.end)
            if at < 0 or not needle:
                return self.span
            at += len(needle)
        self.document.cursors[node] = start, at - len(needle)
        return Span(source, at - len(needle), at)


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(str(path).replace("\0", "")))


@contextmanager
def unsaved_texts(texts: Mapping[Path, str]) -> Iterator[set[Path]]:
    """Read these texts in place of their files, and collect every path asked for.

    The paths are real ones, and the texts have no BOM and plain line ends.
    """
    asked: set[Path] = set()
    token = _UNSAVED.set((texts, asked))
    try:
        yield asked
    finally:
        _UNSAVED.reset(token)


def _unsaved_text(path: Path) -> str | None:
    if not (unsaved := _UNSAVED.get(None)):
        return None
    texts, asked = unsaved
    asked.add(real := real_path(path))
    return texts.get(real)


def read_source(
    path: Path, report: Report, at: Span, kind: Literal["pipeline", "text"]
) -> Source | None:
    """The text, with no BOM and plain line ends. A failure is reported at `at`."""
    try:
        text = _unsaved_text(path)
        if (path.stat().st_size if text is None else len(text)) > limits.FILE_BYTES:
            message = f"{path} is larger than {limits.FILE_BYTES // limits.MIB} MiB"
            report.error(at, message, "keep large data in files that steps read")
            return None
        if text is None:
            text = path.read_text(encoding="utf-8-sig")
        return Source(path, text)
    except FileNotFoundError:
        files = path.parent.glob("*")
        suffixes = PIPELINE_SUFFIXES if kind == "pipeline" else (path.suffix, ".md")
        beside = sorted(p.name for p in files if p.suffix in suffixes)
        report.error(at, f"there is no file {path}", suggest(path.name, beside))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        report.error(at, f"{path} is not UTF-8 text (line {line})", "save it as UTF-8")
    except (OSError, ValueError) as error:
        report.error(at, f"cannot read {path}: {error}", f"name a readable {kind} file")
    return None


def read_document(path: Path, report: Report, named_at: Span | None) -> Document | None:
    """Parse a file. A file that cannot be opened is reported at `named_at`."""
    at = named_at or Span(Source(path, ""), 0, 0)
    if not (source := read_source(path, report, at, "pipeline")):
        return None
    return parse_document(source, report)


def parse_document(source: Source, report: Report) -> Document | None:
    text, is_json = source.text, source.path.suffix.lower() == ".json"
    events = json_events(text) if is_json else yaml_events(text)
    node, errors = compose(text, events)
    for each in errors:
        report.error(Span(source, each.start, each.end), each.message, each.hint)
    return Document(source, node) if node else None
