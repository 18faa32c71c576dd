"""Describe the key, reference, filter or model under the cursor."""

import re
from pathlib import Path

from squadron_gen.compiler.frontend.resolver import FileScope, Mention
from squadron_gen.lsp import schema_shapes, symbols, vocabulary
from squadron_gen.lsp.items import key_at, scalar_at
from squadron_gen.lsp.open_files import OpenFiles
from squadron_gen.lsp.views import FileView, view_of


def hover(files: OpenFiles, path: Path, offset: int) -> str | None:
    view = view_of(files, path)
    if named := symbols.step_name_at(view, offset):
        return f"`{named.name}`: {vocabulary.describe_step(named.step)}"
    if view.pipeline and (mention := symbols.mention_at(view, offset)):
        return _of_reference(mention, view.pipeline.names, offset)
    return _of_data(view, offset)


def _of_reference(mention: Mention, names: FileScope, offset: int) -> str | None:
    ref, written = mention.ref, ".".join(mention.path)
    for found in re.compile(r"\|\s*(\w+)").finditer(
        ref.span.source.text, *ref.span[1:]
    ):
        if found.start(1) <= offset <= found.end(1):
            return vocabulary.filters().get(found[1])
    match ref.source:
        case "step":
            step = names.outline.all[ref.target]
            path = mention.path[2 if mention.path[0] == "state" else 1 :]
            about = vocabulary.fields(step, path[:-1]).get(path[-1]) if path else ""
            whose = f"`{step.id}`: {vocabulary.describe_step(step)}"
            return f"`{written}`: {about}\n\n{whose}" if about else whose
        case "arg" if ref.name:
            return (
                f"`{ref.name}`: {vocabulary.describe_argument(names.params[ref.name])}"
            )
        case "loop" if loop := symbols.loop_of(mention):
            return f"`{mention.path[0]}`: set by the {vocabulary.describe_step(loop)}"
        case "env":
            kind = (
                "a secret" if ref.name in names.secrets else "an environment variable"
            )
            return f"`{ref.name}`: {kind}"
        case "run" if about := vocabulary.RUN_FIELDS.get(mention.path[-1]):
            return f"`{written}`: {about}"
    return None


def _of_data(view: FileView, offset: int) -> str | None:
    if not view.document or not view.kind:
        return None
    if (item := key_at(view.document, offset)) is not None:
        shapes = schema_shapes.shapes_at(view.kind, view.document, item.location)
        values = ", ".join(f"`{value}`" for value in schema_shapes.values_of(shapes))
        parts = schema_shapes.description(shapes), values and f"Values: {values}"
        return "\n\n".join(filter(None, parts)) or None
    item = scalar_at(view.document, offset)
    if item and (about := vocabulary.models_at(item.location).get(item.text)):
        return f"`{item.text}`: {about}"
    return None
