"""Rename a step, in its pipeline and in that pipeline's prompt files."""

import re
from pathlib import Path

from lsprotocol import types

from squadron_gen.common.errors import UserError
from squadron_gen.compiler.loading import LoadedFile
from squadron_gen.lsp import symbols
from squadron_gen.lsp.checking import check_file
from squadron_gen.lsp.open_files import OpenFiles
from squadron_gen.lsp.repair import parse
from squadron_gen.lsp.symbols import StepName
from squadron_gen.lsp.views import view_of
from squadron_gen.syntax.diagnostics import Source, Span
from squadron_gen.syntax.document import real_path

_NAME = re.compile(r"[^\W\d][\w-]*")
_RESERVED = ("args", "env", "state", "item", "index", "run", "finally")
_YAML_WORDS = ("true", "false", "null")


def renamable(files: OpenFiles, path: Path, offset: int) -> tuple[StepName, LoadedFile]:
    """The name at the cursor, and its pipeline. Raises UserError if there is none."""
    view = view_of(files, path)
    buffer = files.buffers[path]
    if view.kind and (errors := parse(buffer.path, buffer.positions.text)[1]):
        line = errors[0].span.line
        raise UserError(f"line {line} cannot be read, so a reference could be missed")
    if not view.pipeline or not (named := symbols.step_name_at(view, offset)):
        raise UserError("only a step can be renamed; put the cursor on its name")
    if all(item.text != named.name for item in symbols.declarations(named.step)):
        raise UserError(
            f'"{named.name}" is a default name; give the step a "name" first'
        )
    return named, view.pipeline


def rename(files: OpenFiles, path: Path, offset: int, new: str) -> types.WorkspaceEdit:
    """Raises UserError, with the reason, if the pipeline would not mean the same."""
    named, file = renamable(files, path, offset)
    if new == named.name:
        return types.WorkspaceEdit(changes={})
    _check_name(new, file)
    places: dict[Source, set[Span]] = {}
    for span, name, step in symbols.step_names(file):
        if (name, step) != (named.name, named.step):
            continue
        if span.source.text[span.start : span.end] != name:
            where = f"line {span.line} of {span.source.path.name}"
            raise UserError(f'"{name}" is written with escapes on {where}')
        places.setdefault(span.source, set()).add(span)
    texts, changes = files.texts, {}
    for source, spans in places.items():
        real, text = real_path(source.path), source.text
        if source is not file.document.source:
            _check_unshared(files, real, file)
        ranges = sorted(span[1:] for span in spans)
        for start, end in reversed(ranges):
            text = text[:start] + new + text[end:]
        texts[real], positions = text, files.positions(real, source.text)
        edits = [types.TextEdit(positions.range(*each), new) for each in ranges]
        changes[files.uri(real)] = edits
    after = check_file(file.document.source.path, "pipeline", texts).files
    if not after or _meaning(after[0]) != _meaning(file):
        raise UserError(
            f'with the name "{new}", a reference or a shell variable in this file'
            " would mean something else"
        )
    return types.WorkspaceEdit(changes=changes)


def _check_name(new: str, file: LoadedFile) -> None:
    if not _NAME.fullmatch(new):
        raise UserError(
            f'"{new}" cannot name a step; use letters, digits, "-" and "_",'
            " and start with a letter"
        )
    if new in _RESERVED or new.lower() in _YAML_WORDS:
        raise UserError(f'"{new}" already has a meaning; choose another name')
    if found := file.names.outline.find(new, None):
        raise UserError(
            f'the name "{new}" is already used on line {found[0].span.line}'
        )


def _check_unshared(files: OpenFiles, prompt: Path, file: LoadedFile) -> None:
    own = real_path(file.document.source.path)
    for other in (each for reader in files.readers_of(prompt) for each in reader.files):
        path = other.document.source.path
        if real_path(path) != own and prompt in map(
            real_path, other.names.prompt_files
        ):
            raise UserError(
                f"{prompt.name} names this step, and {path.name} reads that file too"
            )


def _meaning(file: LoadedFile) -> tuple[object, ...]:
    """What each reference leads to, apart from the names."""
    references = [(m.ref.source, m.ref.target) for m in file.names.mentions or ()]
    return references, [named.step.number for named in symbols.step_names(file)]
