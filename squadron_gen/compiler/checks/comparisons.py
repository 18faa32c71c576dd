"""Refuse to compare a value with something that it can never be."""

from collections.abc import Mapping, Sequence

from squadron_gen.common.comparisons import equal
from squadron_gen.common.errors import Fix, Hint, suggest
from squadron_gen.common.values import Json, as_text, compact_json, list_at
from squadron_gen.compiler.checks.layout import Layout
from squadron_gen.compiler.frontend.reply_schemas import values_at
from squadron_gen.compiler.membership import equalities
from squadron_gen.compiler.model import (
    Ask,
    Const,
    GateNode,
    Operation,
    Ref,
    Repeat,
    Subtasks,
)
from squadron_gen.syntax.diagnostics import Report

_VERDICTS = ["PASS", "CONCERNS", "FAIL", "UNKNOWN"]


def check(layout: Layout, report: Report) -> None:
    for term in layout.terms():
        for equality in equalities(term):
            match equality.operands:
                case (Ref() as ref, Const(other)) | (Const(other), Ref() as ref):
                    _compare(ref, other, layout, report)
        match term:
            case Operation("in", (Const(part), Ref(field="output", filters=()) as ref)):
                _look_in(ref, part, layout, report)


def _look_in(ref: Ref, part: Json, layout: Layout, report: Report) -> None:
    action = layout.steps[ref.target].action
    schema = action.schema if isinstance(action, Ask) else None
    values = values_at(schema, (*ref.path, "0"))
    if values and not any(equal(value, part) for value in values):
        message = f"this never holds {compact_json(part)}"
        report.error(ref.span, message, _advice(part, values))


def _compare(ref: Ref, other: Json, layout: Layout, report: Report) -> None:
    values = [] if other in (None, "") else _values(ref, layout)
    if values and not any(equal(value, other) for value in values):
        message = f"this is never {compact_json(other)}"
        report.error(ref.span, message, _advice(other, values), since=2)


def _advice(other: Json, values: Sequence[Json]) -> str:
    for value in values:
        if as_text(value).casefold() == as_text(other).casefold():
            spell = as_text if isinstance(value, str) else compact_json
            return Hint(f"write {compact_json(value)}", Fix(spell(other), spell(value)))
    return suggest(as_text(other), map(as_text, values))


def _gate_field(ref: Ref, layout: Layout) -> Mapping[str, Json] | None:
    action = layout.steps[ref.target].action if ref.source == "step" else None
    fields = action.fields if isinstance(action, GateNode) else ()
    return next((f for f in fields if ref.path == ("input", f.get("name"))), None)


def _values(ref: Ref, layout: Layout) -> Sequence[Json] | None:
    """All that the reference can be, if that is known."""
    if any(each.name != "default" for each in ref.filters):
        return None
    if ref.filters:
        values = _values(ref._replace(filters=()), layout)
        return values and [*values, *(each.arguments[0] for each in ref.filters)]
    if ref.field == "approved":
        return [True, False]
    if (ref.source, ref.name) == ("run", "status"):
        return ["completed", "failed", "cancelled"]
    if ref.field != "output":
        return None
    action = layout.steps[ref.target].action
    if field := _gate_field(ref, layout):
        usual = [True, False] if field.get("type") == "boolean" else None
        return list_at(field, "options") if field.get("type") == "select" else usual
    if isinstance(action, Ask) and action.schema is not None:
        return values_at(action.schema, ref.path)
    is_verdict = isinstance(action, Subtasks | Repeat) and ref.path == ("verdict",)
    return _VERDICTS if is_verdict else None
