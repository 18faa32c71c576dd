"""Go to definition: of a step, an argument, a loop's item, a tool's argument or a file."""

import os
from pathlib import Path

from lsprotocol import types

from squadron_gen.lsp import symbols
from squadron_gen.lsp.items import named_file, scalar_at
from squadron_gen.lsp.open_files import OpenFiles
from squadron_gen.lsp.views import FileView, view_of
from squadron_gen.syntax.diagnostics import Span
from squadron_gen.syntax.document import real_path


def definition(files: OpenFiles, path: Path, offset: int) -> types.Location | None:
    view = view_of(files, path)
    if span := _declaration(view, offset):
        declared_in = real_path(span.source.path)
        place = files.positions(declared_in, span.source.text).range(*span[1:])
        return types.Location(files.uri(declared_in), place)
    item = scalar_at(view.document, offset) if view.document else None
    file = named_file(item) if item else None
    if file and (file in files.buffers or os.path.isfile(file)):
        top = types.Position(0, 0)
        return types.Location(files.uri(file), types.Range(top, top))
    return None


def _declaration(view: FileView, offset: int) -> Span | None:
    if named := symbols.step_name_at(view, offset):
        given = (
            i.span for i in symbols.declarations(named.step) if i.text == named.name
        )
        return next(given, named.step.span)
    if not view.pipeline or not (mention := symbols.mention_at(view, offset)):
        return None
    ref = mention.ref
    if ref.source == "step":
        return view.pipeline.names.outline.all[ref.target].span
    if ref.source == "arg":
        item = symbols.argument_item(view.pipeline, ref.name)
        return None if item is None else item.key_span
    if ref.source == "loop" and (loop := symbols.loop_of(mention)):
        names = loop.config["as"], loop.config["index"]
        return next((name.span for name in names if name.text == ref.name), loop.span)
    if ref.source == "tool":
        tool = view.pipeline.document.root["tools"][mention.item.location[1]]
        return tool["args"][ref.name].key_span
    return None
