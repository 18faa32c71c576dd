"""Offer the edits that diagnostics suggest, each after trying it on the compiler."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types

from squadron_gen.common.errors import Fix, fixes_of
from squadron_gen.common.files import PIPELINE_SUFFIXES
from squadron_gen.lsp.checking import CheckResult, check_file
from squadron_gen.lsp.diagnostics import for_editor
from squadron_gen.lsp.items import scalar_at
from squadron_gen.lsp.open_files import OpenFiles
from squadron_gen.lsp.repair import parse
from squadron_gen.syntax.diagnostics import Diagnostic, Span
from squadron_gen.syntax.document import real_path

_MOST_DIAGNOSTICS = 10
_MOST_PLACES = 4


class _Edit(NamedTuple):
    start: int
    end: int
    new: str

    def applied(self, text: str) -> str:
        return text[: self.start] + self.new + text[self.end :]


def quick_fixes(
    files: OpenFiles, path: Path, selected: types.Range
) -> list[types.CodeAction]:
    """For the diagnostics on the selected lines."""
    lines = range(selected.start.line + 1, selected.end.line + 2)
    nearby = {
        (found.span[1:], found.message): (found, checked)
        for checked in files.checked.values()
        for found in checked.diagnostics
        if found.span.line in lines and real_path(found.span.source.path) == path
    }
    actions = []
    for found, checked in list(nearby.values())[:_MOST_DIAGNOSTICS]:
        for number, fix in enumerate(fixes_of(found.hint)):
            edits = _edits(found.span, fix)
            working = (e for e in edits if _works(e, found, checked, files))
            if not (edit := next(working, None)):
                continue
            place = files.buffers[path].positions.range(edit.start, edit.end)
            changes = {files.uri(path): [types.TextEdit(place, edit.new)]}
            action = types.CodeAction(
                title=f"{'Add' if fix.old == '' else 'Change to'} {fix.new.strip()}",
                kind=types.CodeActionKind.QuickFix,
                diagnostics=[for_editor(found, files)],
                is_preferred=number == 0,
                edit=types.WorkspaceEdit(changes=changes),
            )
            actions.append(action)
    return actions


def _edits(span: Span, fix: Fix) -> Iterator[_Edit]:
    """The ways to make the fix, likeliest first."""
    if not fix.old:
        yield _Edit(span.start, span.end if fix.old is None else span.start, fix.new)
        return
    text, word = span.source.text, _as_word(fix.old)
    line_start = text.rfind("\n", 0, span.start) + 1
    line_end = f"{text}\n".find("\n", span.end)
    places = [found.span() for found in word.finditer(text, line_start, line_end)]
    places.sort(key=lambda place: place[0] < span.start)
    for start, end in places[:_MOST_PLACES]:
        yield _Edit(start, end, fix.new)
        # The new text may hold a quote, a brace or a "!" that YAML would read.
        document, _ = parse(span.source.path, text)
        if document and (item := scalar_at(document, start)):
            count = len(word.findall(text, item.span.start, start))
            for found in list(word.finditer(item.text))[count : count + 1]:
                value = _Edit(*found.span(), fix.new).applied(item.text)
                yield _Edit(*item.span[1:], json.dumps(value, ensure_ascii=False))


def _as_word(old: str) -> re.Pattern[str]:
    before = r"(?<![\w-])" if old[0].isalnum() else ""
    after = r"(?![\w-])" if old[-1].isalnum() else ""
    return re.compile(before + re.escape(old) + after)


def _works(
    edit: _Edit, found: Diagnostic, checked: CheckResult, files: OpenFiles
) -> bool:
    """Whether the diagnostic goes, and the file is as readable as it was."""
    path, before = found.span.source.path, found.span.source.text
    after = edit.applied(before)
    is_data = path.suffix.lower() in PIPELINE_SUFFIXES
    if is_data and len(parse(path, after)[1]) > len(parse(path, before)[1]):
        return False
    texts = files.texts | {real_path(path): after}
    trial = check_file(checked.path, checked.kind, texts)
    was, left = (
        sum(each.message == found.message for each in result.diagnostics)
        for result in (checked, trial)
    )
    return left < was
