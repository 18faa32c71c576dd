"""Suggest the keys, values, names and filters that fit at the cursor."""

import re
from pathlib import Path

from lsprotocol import types
from lsprotocol.types import CompletionItemKind as ItemKind

from squadron_gen.compiler.frontend.outline import OutlineEntry
from squadron_gen.compiler.frontend.resolver import FileScope, Resolver
from squadron_gen.compiler.frontend.step_settings import ancestors
from squadron_gen.lsp import schema_shapes, symbols, vocabulary
from squadron_gen.lsp.cursor import Cursor, find_cursor
from squadron_gen.lsp.file_kinds import Kind, may_become_pipeline
from squadron_gen.lsp.items import named_file
from squadron_gen.lsp.open_files import OpenFiles
from squadron_gen.lsp.views import FileView, view_of, view_with
from squadron_gen.syntax.document import Location

TRIGGERS = ["$", "{", ".", "|"]
# Names with their descriptions, and what sort of thing they are.
_Offer = tuple[dict[str, str], ItemKind]
_WORD_BEFORE = re.compile(r"(?:\bpool:)?(?:\w[\w-]*)?$")
_WORD_AFTER = re.compile(r"[\w-]*")
_FILTER = re.compile(r"(?<!\$)\$\{[^{}]*[^|]\|\s*$")
_REFERENCE = re.compile(r"(?<!\$)\$(?:\{\s*)?((?:[\w-]+\.)*)$")
_PARAM = re.compile(r"(?<![{$])\{$")
_LONGEST_LINE = 500


def complete(files: OpenFiles, path: Path, offset: int) -> list[types.CompletionItem]:
    buffer = files.buffers[path]
    text = buffer.positions.text
    line_start = max(text.rfind("\n", 0, offset) + 1, offset - _LONGEST_LINE)
    word = _WORD_BEFORE.search(text[line_start:offset])
    rest = _WORD_AFTER.match(text, offset)
    assert word and rest
    start, end = line_start + word.start(), rest.end()
    before, kind, cursor = text[line_start:start], files.kinds.get(path), None
    if not kind and may_become_pipeline(buffer.path, text):
        kind = "pipeline"
    if not kind:
        view = view_of(files, path)
    elif cursor := find_cursor(buffer.path, text, start, end):
        view = view_with(files, path, kind, cursor.item.document)
    else:
        return []
    offer = _in_text(view, cursor, before)
    if not offer and kind and cursor:
        offer = _in_data(view, kind, cursor)
    names, sort = offer or ({}, ItemKind.Text)
    needs_colon = sort == ItemKind.Property and not text.startswith(":", end)
    place = buffer.positions.range(start, end)
    return [
        types.CompletionItem(
            label=name,
            kind=sort,
            documentation=about or None,
            sort_text=f"{number:05}",
            text_edit=types.TextEdit(place, f"{name}: " if needs_colon else name),
        )
        for number, (name, about) in enumerate(names.items())
    ]


def _in_text(view: FileView, cursor: Cursor | None, before: str) -> _Offer | None:
    """`before` is the line up to the word that is being typed."""
    if not view.pipeline or (cursor and cursor.in_key):
        return None
    location = cursor.item.location if cursor else ()
    names, step = view.pipeline.names, view.step_at(location)
    if _FILTER.search(before):
        return vocabulary.filters(), ItemKind.Function
    if found := _REFERENCE.search(before):
        if path := tuple(found[1].split(".")[:-1]):
            return _after_dot(view, step, path), ItemKind.Field
        return _roots(view, step, location), ItemKind.Variable
    if step and step.is_squadron and _PARAM.search(before):
        return _loop_variables(names, step) | _arguments(names), ItemKind.Variable
    return None


def _roots(
    view: FileView, step: OutlineEntry | None, location: Location
) -> dict[str, str]:
    assert view.pipeline
    names, own = view.pipeline.names, {}
    if location[:1] == ("tools",) and location[2:] == ("run",):
        tool = view.pipeline.document.root["tools"][location[1]]
        own = dict.fromkeys(tool["args"].entries(), "An argument of this tool")
    fixed = {"args": "The arguments", "env": "The variables", "run": "This run"}
    return own | _loop_variables(names, step) | _steps(names, step, location) | fixed


def _steps(
    names: FileScope, step: OutlineEntry | None, location: Location
) -> dict[str, str]:
    """Earlier steps, nearest first. Later ones have a result only after a restart."""
    here = step.number if step else len(names.outline.all)
    hidden = []
    # These keys are read once the step has run.
    if step and not {"restart", "until", "accept_if"} & set(location):
        hidden = [step, *ancestors(step)]
    steps = [e for e in names.outline.all if e.kind != "finally" and e not in hidden]
    steps.sort(key=lambda entry: (entry.number > here, abs(entry.number - here)))
    found: dict[str, str] = {}
    for entry in steps:
        for name in entry.id, *(item.text for item in symbols.declarations(entry)):
            if name:
                found.setdefault(name, vocabulary.describe_step(entry))
    return found


def _loop_variables(names: FileScope, step: OutlineEntry | None) -> dict[str, str]:
    variables = Resolver(names, step).loop_variables
    return {name: "Set by a loop" for name in variables if not name.startswith("_")}


def _arguments(names: FileScope) -> dict[str, str]:
    declared = (param for param in names.params.values() if param.declared)
    return {param.name: vocabulary.describe_argument(param) for param in declared}


def _after_dot(
    view: FileView, step: OutlineEntry | None, path: tuple[str, ...]
) -> dict[str, str]:
    assert view.pipeline
    document, names = view.pipeline
    if path == ("args",):
        return _arguments(names)
    if path == ("env",):
        holders = [entry.item for entry in (step, *ancestors(step))] if step else []
        declared = (
            n for each in (*holders, document.root) for n in each["env"].entries()
        )
        return dict.fromkeys(declared, "") | dict.fromkeys(names.secrets, "A secret")
    if found := names.outline.find(path[0], step):
        return vocabulary.fields(found[0], path[1:])
    return vocabulary.RUN_FIELDS if path == ("run",) else {}


def _in_data(view: FileView, kind: Kind, cursor: Cursor) -> _Offer:
    item, location = cursor.item, cursor.item.location
    shapes = schema_shapes.shapes_at(kind, item.document, location)
    if cursor.in_key:
        keys = schema_shapes.keys_of(kind, shapes) or _child_arguments(view, location)
        if keys:
            written = item.entries()
            return {
                k: v for k, v in keys.items() if k not in written
            }, ItemKind.Property
        # A word alone on its line is read as a key, but may be a value.
        if len(item.entries()) > 1:
            return {}, ItemKind.Property
    if view.pipeline and (step := view.step_at(location)):
        names = view.pipeline.names
        match location[len(step.item.location) :]:
            case (
                ("restart",)
                | ("restart", "step")
                | ("gate", "review_from" | "judge_from")
            ):
                later = {entry.id for entry in names.outline.all[step.number + 1 :]}
                steps = _steps(names, step, location).items()
                return {k: v for k, v in steps if k not in later}, ItemKind.Variable
            case (_, "tools", int()):
                return dict.fromkeys(names.tools, ""), ItemKind.Function
    values = dict.fromkeys(schema_shapes.values_of(shapes), "")
    return values or vocabulary.models_at(location), ItemKind.EnumMember


def _child_arguments(view: FileView, location: Location) -> dict[str, str]:
    """Those of the sub-pipeline, under the `args` of the step that calls it."""
    if location[-2:] != ("pipeline", "args") or not (step := view.step_at(location)):
        return {}
    file = named_file(step.config["file"])
    child = view.called.get(file) if file else None
    return _arguments(child.names) if child else {}
