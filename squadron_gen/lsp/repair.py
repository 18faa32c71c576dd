"""Make half-typed text readable, with every other character left in its place."""

import re
from pathlib import Path

from squadron_gen.syntax.diagnostics import Diagnostic, Report, Source
from squadron_gen.syntax.document import Document, parse_document

_MOST_LINES = 5
# A parser notices an open quote or a missing colon only some lines after it.
_LINES_BACK = 12
_LINE = re.compile(r"^ *(?:- +)*(\S.*)", re.MULTILINE)


def parse(path: Path, text: str) -> tuple[Document | None, list[Diagnostic]]:
    report = Report()
    return parse_document(Source(path, text), report), report.sorted()


def repaired_document(path: Path, text: str, keep: int = -1) -> Document | None:
    """Parse, blanking the few lines that prevent it, but not the line at `keep`."""
    document, errors = parse(path, text)
    for _ in range(_MOST_LINES):
        if document:
            break
        fault = errors[-1]
        reached = fault.span.start
        lines = [
            line.span(1)
            for line in _LINE.finditer(text)
            if line.start() <= reached and not line.start() <= keep <= line.end()
        ]
        best, progress = None, (reached, False)
        for start, end in reversed(lines[-_LINES_BACK:]):
            trial = f"{text[:start]}{' ' * (end - start)}{text[end:]}"
            document, left = parse(path, trial)
            if document:
                return document
            # Two faults may both show only at the end of the file.
            moved = left[-1].span.start, left[-1].message != fault.message
            if moved > progress:
                best, progress = (trial, left), moved
        if not best:
            break
        text, errors = best
    return document
