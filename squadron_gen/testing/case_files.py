"""Read the file that a test's `cases` names: one JSON object on each line."""

import os
import re
from pathlib import Path

from squadron_gen.syntax.diagnostics import Report, Source, Span
from squadron_gen.syntax.document import Document, Item, read_source
from squadron_gen.syntax.schema import check_schema
from squadron_gen.syntax.yaml12 import compose, json_events

_LINE = re.compile(r"[^\n]*")
_ONE_A_LINE = 'write each case on one line, as in {"args": {...}, "assert": {...}}'


def read_cases(named: Item, report: Report) -> dict[str, Item]:
    """Each line's object, by its name. Faults are reported."""
    folder = named.document.source.path.parent
    path = Path(os.path.normpath(folder / named.text))
    if not (source := read_source(path, report, named.span, "text")):
        return {}
    lines = [line for line in _LINE.finditer(source.text) if line[0].strip()]
    if not lines:
        report.error(named.span, f"{path} has no cases", _ONE_A_LINE)
    cases: dict[str, Item] = {}
    for line in lines:
        span, text = Span(source, *line.span()), line[0].strip()
        if not (text.startswith("{") and text.endswith("}")):
            report.error(span, "this line is not one JSON object", _ONE_A_LINE)
            # The file is in some other form, and each line would get the same message.
            break
        if not (case := _read_line(source, span, report)):
            continue
        name = case["name"].text or f"line {span.line}"
        if (first := cases.setdefault(name, case)) is not case:
            message = f'the name "{name}" is already used on line {first.span.line}'
            report.error(case["name"].span, message, "rename one of them")
    return cases


def _read_line(source: Source, span: Span, report: Report) -> Item | None:
    events = json_events(source.text[span.start : span.end], span.start)
    node, errors = compose(source.text, events)
    for each in errors:
        report.error(Span(source, each.start, each.end), each.message, each.hint)
    if not node:
        return None
    document = Document(source, node, called="a case")
    check_schema(document, "test#case", report)
    return document.root
