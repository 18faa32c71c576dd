"""Lower a pipeline's `args` and `params`, which declare the same thing."""

from squadron_gen.common.arguments import conform
from squadron_gen.common.errors import Fix, Hint
from squadron_gen.common.values import ABSENT
from squadron_gen.compiler.frontend.reader import check_number
from squadron_gen.compiler.model import Param
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.syntax.document import Item


def lower_params(root: Item, report: Report) -> dict[str, Param]:
    for declared in root["args"], root["params"]:
        if "" in declared.entries():
            report.error(
                declared[""].key_span, "an argument needs a name", "give it one"
            )
    params = {
        name: lower_argument(name, item, report)
        for name, item in root["args"].entries().items()
    }
    for name, written in root["params"].entries().items():
        item = written["default"] if written.is_map else written
        if name in params:
            message = f'"{name}" is declared under both "args" and "params"'
            report.error(written.key_span, message, "keep one of them")
        required = not item if written.is_map else item.text == "required"
        if (
            not (required or written.is_map)
            and item.text.casefold().strip(" .") == "required"
        ):
            message = f'"{item.text}" is read as the default of "{name}"'
            hint = Hint('to require it, write "required"', Fix(None, "required"))
            report.error(item.span, message, hint, since=2)
        params[name] = Param(
            name,
            ABSENT if required else item.text,
            required,
            "string",
            written["description"].text,
            untrusted=written["untrusted"].scalar(False),
        )
    return params


def lower_argument(
    name: str, item: Item, report: Report, usual_type: str | None = None
) -> Param:
    written = item["default"] if item.is_map else item
    kind = item["type"].text or usual_type
    default = written.data(ABSENT)
    if kind == "string" and written.text:
        default = written.text
    elif not kind:
        check_number(written, report)
    elif written:
        try:
            default = conform(default, kind)
        except ValueError as error:
            report.error(
                written.span, f"the default {error}", 'change it, or the "type"'
            )
    required, untrusted = (item[key].scalar(False) for key in ("required", "untrusted"))
    about = item["description"].text
    return Param(name, default, required, kind, about, untrusted=untrusted)
