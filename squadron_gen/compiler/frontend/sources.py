"""Read the `source` of an `each`: a function's call, a list, or a reference."""

import re

from squadron_gen.common.errors import suggest
from squadron_gen.compiler.frontend.context import Context
from squadron_gen.compiler.frontend.step_settings import written
from squadron_gen.compiler.model import Const, Ref, Subtask, Text, Value

_CALL = re.compile(r"\s*([\w.]+)\((.*)\)\s*", re.DOTALL)
_ARGUMENT = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^"',]*?))\s*(?:,|\Z)""")
# Each source's arguments. A plan and a threshold may be left out.
_SOURCES = {
    "cf.unfinished_slices": ("plan",),
    "cf.undesigned_slices": ("plan",),
    "cf.slices_needing_tasks": ("plan", "accept"),
    "cf.slices_ready_to_implement": ("plan", "accept"),
    "glob": ("pattern",),
}
_THRESHOLDS = ("review.pass", "review.concerns_or_better")
_HINT = 'write a list, $step.json, glob("*.md") or cf.unfinished_slices("{plan}")'


def read_source(context: Context) -> Subtask | Value | None:
    """The task that lists the items, or else the items. None after an error."""
    source, report = context.config["source"], context.report
    if not source:
        return None
    if not (call := _CALL.fullmatch(source.text) if source.is_text else None):
        over = context.read.value(source)
        if isinstance(over, Text) and not over.parts[1:]:
            over = over.parts[0] if isinstance(over.parts[0], Ref) else over
        if source.is_text and (isinstance(over, Text) or over == Const(source.text)):
            report.error(source.span, "this is not a source", _HINT)
            return None
        return over
    if call[1] not in _SOURCES:
        message = f'no source is called "{call[1]}"'
        report.error(source.span, message, suggest(call[1], _SOURCES))
        return None
    names, (at, end), spans = _SOURCES[call[1]], call.span(2), []
    while source.text[at:end].strip() and (
        found := _ARGUMENT.match(source.text, at, end)
    ):
        spans.append(found.span(found.lastindex or 0))
        at = found.end()
    is_bare_glob = call[1] == "glob" and not spans
    if source.text[at:end].strip() or len(spans) > len(names) or is_bare_glob:
        hint = f"write {call[1]}({', '.join(names)}), with each in quotes"
        report.error(source.span, f"these are not the arguments of {call[1]}", hint)
        return None
    values = tuple(written(context, source, *span) for span in spans)
    for value, span in zip(values[1:], spans[1:], strict=True):
        if isinstance(value, Const) and value.value not in _THRESHOLDS:
            message = f'no threshold is called "{value.value}"'
            report.error(
                source.locate(*span), message, suggest(str(value.value), _THRESHOLDS)
            )
    return Subtask("items", (Const(call[1].removeprefix("cf.")), *values), {})
