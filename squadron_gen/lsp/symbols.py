"""Find each place where a pipeline, or a prompt of it, names a step or an argument."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from squadron_gen.compiler.frontend.outline import OutlineEntry
from squadron_gen.compiler.frontend.resolver import Mention, loop_names
from squadron_gen.compiler.frontend.step_settings import ancestors
from squadron_gen.compiler.loading import LoadedFile
from squadron_gen.lsp.items import covers
from squadron_gen.lsp.views import FileView
from squadron_gen.syntax.diagnostics import Span
from squadron_gen.syntax.document import Item, real_path


class StepName(NamedTuple):
    """One name of a step, where it is given or used."""

    span: Span
    name: str
    step: OutlineEntry


def declarations(step: OutlineEntry) -> list[Item]:
    """Its id, and the second names that it gives its result."""
    own = step.config["name"] if step.is_squadron else step.item.nothing
    names = step.item["id"], own, step.item["output"], step.config["collect"]
    return [name for name in names if name.text]


def step_names(file: LoadedFile) -> Iterator[StepName]:
    outline = file.names.outline
    for entry in outline.all:
        for item in declarations(entry):
            yield StepName(item.locate(0, len(item.text)), item.text, entry)
        for item in _plain_uses(entry):
            if item.text and (found := outline.find(item.text, entry)):
                name = _name_in(item.text, found[0])
                yield StepName(item.locate(0, len(name)), name, found[0])
    for mention in file.names.mentions or ():
        if mention.ref.source == "step":
            yield _in_reference(mention, outline.all[mention.ref.target])


def step_name_at(view: FileView, offset: int) -> StepName | None:
    names = step_names(view.pipeline) if view.pipeline else ()
    return next((name for name in names if _is_at(name.span, view, offset)), None)


def mention_at(view: FileView, offset: int) -> Mention | None:
    mentions = view.pipeline.names.mentions if view.pipeline else None
    found = [each for each in mentions or () if _is_at(each.ref.span, view, offset)]
    return min(found, key=lambda m: m.ref.span.end - m.ref.span.start, default=None)


def argument_item(file: LoadedFile, name: str) -> Item | None:
    holders = (file.document.root[key].entries() for key in ("args", "params"))
    return next((declared[name] for declared in holders if name in declared), None)


def loop_of(mention: Mention) -> OutlineEntry | None:
    """The loop whose item or position is read."""
    around = ancestors(mention.reader) if mention.reader else ()
    loops = (each for each in around if each.kind in ("loop", "each", "fan_out"))
    with_items = (e for e in loops if not (e.kind == "loop" and e.is_squadron))
    return next((e for e in with_items if mention.ref.name in loop_names(e)), None)


def _is_at(span: Span, view: FileView, offset: int) -> bool:
    return covers(span, offset) and real_path(span.source.path) == view.path


def _plain_uses(entry: OutlineEntry) -> list[Item]:
    """The values that are a step's name, with no `$`."""
    restart = entry.item["restart"]
    verdicts = ("review_from", "judge_from") if entry.kind == "gate" else ()
    return [restart, restart["step"], *(entry.config[key] for key in verdicts)]


def _name_in(written: str, step: OutlineEntry) -> str:
    """Without the number of a loop's turn, as in `build_0`."""
    names = [step.id, *(item.text for item in declarations(step))]
    return written if written in names else written.rpartition("_")[0]


def _in_reference(mention: Mention, step: OutlineEntry) -> StepName:
    through_state = mention.path[0] == "state"
    name = _name_in(mention.path[through_state], step)
    opening = re.compile(r"[${\s]*" + r"state\." * through_state)
    found = opening.match(mention.item.text, mention.start)
    start = found.end() if found else mention.start
    # Only the name is looked for, since the rest may be escaped or folded in the file.
    return StepName(mention.item.locate(start, start + len(name)), name, step)
