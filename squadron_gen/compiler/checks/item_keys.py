"""Check the keys that `map` and `where` name against the schema of an agent's reply."""

from squadron_gen.common.comparisons import equal
from squadron_gen.common.errors import suggest
from squadron_gen.common.values import Json, as_text, compact_json
from squadron_gen.compiler.checks.layout import Layout
from squadron_gen.compiler.frontend.reply_schemas import unknown_key, values_at
from squadron_gen.compiler.model import Ask, Ref
from squadron_gen.syntax.diagnostics import Report


def check(layout: Layout, report: Report) -> None:
    for _, (ref, _), target in layout.step_readings():
        schema = target.action.schema if isinstance(target.action, Ask) else None
        if ref.field != "output" or not ref.filters or schema is None:
            continue
        # A fault in the reference's own path is reported already.
        if not unknown_key(schema, ref.path) and (fault := _fault(ref, schema)):
            report.error(ref.span, *fault)


def _fault(ref: Ref, schema: Json) -> tuple[str, str] | None:
    item = (*ref.path, "0")
    for name, arguments in ref.filters:
        if name == "tail":
            continue
        if name not in ("map", "where"):
            break
        if unknown_key(schema, (*ref.path, "0")):
            return f'"{name}" takes a list, and this is none', "see the step's schema"
        path = (*item, *as_text(arguments[0]).split("."))
        if found := unknown_key(schema, path):
            message = f'the schema of "{ref.name}" has no "{found[0]}" in these items'
            return message, suggest(*found)
        if name == "map":
            item = path
        elif (wanted := arguments[1]) is not None:
            values = values_at(schema, path)
            if values and not any(equal(value, wanted) for value in values):
                message = f'"{arguments[0]}" is never {compact_json(wanted)}'
                return message, suggest(as_text(wanted), map(as_text, values))
    return None
