"""Lower the keys that say what becomes of a loop's items: flagged, or the best kept."""

from typing import Literal

from squadron_gen.compiler.frontend.choices import chosen_options
from squadron_gen.compiler.frontend.context import Context
from squadron_gen.compiler.frontend.resolver import own_variables
from squadron_gen.compiler.model import Best, Const, ReadAsLiteral, Ref, Text, Value
from squadron_gen.syntax.document import Item


def failure_options(context: Context) -> dict[str, Value]:
    """`onItemError` and `maxFlagged`, under the names that an `each` has for them."""
    config, report = context.config, context.report
    on_error, most = config["onItemError"], config["maxFlagged"]
    if config["best"]:
        for item in filter(None, (on_error, most)):
            message = f'with "best", "{item.location[-1]}" has no effect'
            report.error(
                item.key_span, message, "remove it; an attempt that fails loses"
            )
        return {}
    if most and on_error.text == "fail":
        message = 'with "onItemError: fail", the first failure ends the step'
        hint = 'remove one; "maxFlagged" goes on until that many have failed'
        report.error(most.key_span, message, hint)
    if not (most or on_error.text == "continue"):
        return {}
    goes_on: dict[str, Value] = {"on_item_failure": Const("continue")}
    return goes_on | chosen_options(context, max_flagged="maxFlagged")


def read_best(context: Context) -> Best | None:
    if not (best := context.config["best"]):
        return None
    if best.text == "first":
        return Best("first", None)
    if best.is_map and bool(best["highest"]) == bool(best["lowest"]):
        message = '"best" takes one of "highest" and "lowest"'
        context.report.error(best.key_span, message, "for example, lowest: $size.json")
        return Best("first", None)
    prefer: Literal["highest", "lowest"] = "lowest" if best["lowest"] else "highest"
    return Best(prefer, _score(context, best[prefer] if best.is_map else best))


def _score(context: Context, item: Item) -> Ref | None:
    """It is read from inside the loop, after the last step of an attempt."""
    resolver, loop, report = context.read.resolver, context.entry, context.report
    inside = loop.bodies[0]
    resolver.entry = inside[-1] if inside else loop
    with resolver.knowing(own_variables(loop, resolver.loop_variables)):
        score = context.read.condition(item, restart=True)
    resolver.entry = loop
    match score:
        case (Ref() as ref) | ReadAsLiteral(Text((Ref() as ref,))):
            if ref.source == "loop" or ref.target > loop.number:
                return ref._replace(as_printed=False)
            hint = "read it from one of the loop's steps"
            report.error(item.span, "this score is the same for every attempt", hint)
        # A reference that is in error has been reported, and reads as null.
        case Const(None):
            pass
        case _:
            hint = 'write one reference, such as $judge.json.score, or "first"'
            report.error(item.span, "this is not a score", hint)
    return None
