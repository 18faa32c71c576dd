"""Find the value, the key or the file name at a place in a document."""

import os
from collections.abc import Iterator
from pathlib import Path

from squadron_gen.syntax.diagnostics import Span
from squadron_gen.syntax.document import Document, Item, real_path


def every_item(item: Item) -> Iterator[Item]:
    yield item
    for inner in (*item.entries().values(), *item.items()):
        yield from every_item(inner)


def covers(span: Span, offset: int) -> bool:
    return span.start <= offset <= span.end


def scalar_at(document: Document, offset: int) -> Item | None:
    scalars = (item for item in every_item(document.root) if item.text)
    return next((item for item in scalars if covers(item.span, offset)), None)


def key_at(document: Document, offset: int) -> Item | None:
    """The item whose key is there."""
    entries = (e for item in every_item(document.root) for e in item.entries().values())
    return next((item for item in entries if covers(item.key_span, offset)), None)


def named_file(item: Item) -> Path | None:
    """The sub-pipeline or prompt file that this value names, if it names one."""
    match item.location:
        case (*_, "args" | "env" | "meta" | "params" | "transform", _):
            return None
        case (*_, "pipeline") | (*_, "pipeline" | "task" | "system" | "prompt", "file"):
            folder = item.document.source.path.parent
            named = Path(os.path.normpath(folder / item.text))
            return real_path(named) if item.is_text else None
    return None
