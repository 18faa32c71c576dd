"""Tell which key or value is being typed, by marking the place and parsing the file."""

import re
from pathlib import Path
from typing import NamedTuple

from squadron_gen.lsp.items import every_item
from squadron_gen.lsp.repair import parse, repaired_document
from squadron_gen.syntax.document import Document, Item

_MARK = "squadron0cursor"
_LINE_OPENING = re.compile(r" *(?:- +)*")
# What may be missing after the cursor.
_CLOSINGS = ("", "}", "]", '"', "'", '}"', "}'", "}}", "]}", '"}')


class Cursor(NamedTuple):
    """In a key, `item` is the map that the key belongs to."""

    item: Item
    in_key: bool


def find_cursor(path: Path, text: str, start: int, end: int) -> Cursor | None:
    """The word from `start` to `end` is the one being typed."""
    before, after = text[:start], text[end:]
    opens_line = _LINE_OPENING.fullmatch(before, before.rfind("\n") + 1)
    is_alone = opens_line and not after.partition("\n")[0].strip()
    endings = (":", "") if is_alone else _CLOSINGS
    trials = [f"{before}{_MARK}{ending}{after}" for ending in endings]
    for trial in trials:
        if document := parse(path, trial)[0]:
            return _marked(document)
    for trial in trials:
        if document := repaired_document(path, trial, keep=start):
            return _marked(document)
    return None


def _marked(document: Document) -> Cursor | None:
    for item in every_item(document.root):
        if _MARK in item.text:
            return Cursor(item, in_key=False)
        if any(_MARK in key for key in item.entries()):
            return Cursor(item, in_key=True)
    return None
