"""Read a prompt, which is either written in place or kept in a file."""

import os
from pathlib import Path

from squadron_gen.compiler.frontend.reader import Reader
from squadron_gen.compiler.model import Const, Text
from squadron_gen.syntax.document import Document, Item, read_source
from squadron_gen.syntax.yaml12 import Node


def read_prompt(item: Item, read: Reader) -> Const | Text:
    """A file's text is read like any other, so that errors point into that file."""
    if not item.is_map:
        return read.text(item)
    if not (path := _path(name := item["file"], read)):
        return Const("")
    sources = read.names.prompt_files
    source = sources.get(path) or read_source(path, read.report, name.span, "text")
    if not source:
        return Const("")
    sources[path] = source
    if not (text := source.text).strip():
        read.report.error(name.span, f"{path} is empty", "write the text in it")
    value = read.text(Document(source, Node(text, 0, len(text), text)).root)
    parts = value.parts if isinstance(value, Text) else (str(value.value),)
    return Text(parts, file=name.text)


def _path(name: Item, read: Reader) -> Path | None:
    if "${" in name.text:
        hint = "the text is compiled in, so write the file's path as plain text"
        read.report.error(name.span, "a prompt's file cannot be chosen by a run", hint)
    elif os.path.isabs(name.text) or name.text.startswith("~"):
        hint = "keep the file with the pipeline, so that it is the same on any machine"
        read.report.error(name.span, "this path is not relative to the pipeline", hint)
    elif name:
        return Path(os.path.normpath(name.document.source.path.parent / name.text))
    return None
