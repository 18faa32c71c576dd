"""Lower `isolate`, whose map form names each item's git branch."""

from squadron_gen.compiler.frontend.context import Context
from squadron_gen.compiler.frontend.resolver import own_variables
from squadron_gen.compiler.model import Const, MapOf, Ref, Text, Value
from squadron_gen.syntax.document import Item
from squadron_gen.syntax.placeholders import WrittenReference, scan


def isolate_options(context: Context, count: int | None) -> dict[str, Value]:
    """Nothing, unless it is a map. `count` is that of the items, if the file tells it."""
    is_group = context.entry.kind == "group"
    item = (context.entry.item if is_group else context.config)["isolate"]
    if not item.is_map:
        return {}
    resolver = context.read.resolver
    own = own_variables(context.entry, resolver.loop_variables)
    with resolver.knowing(own):
        names = [key for key in ("branch", "from") if item[key]]
        entries: dict[str, Value] = {key: context.read.text(item[key]) for key in names}
        _check_setup(context, item["setup"])
    if not item["merge"].scalar(True):
        entries["merge"] = Const(False)
    entries |= {
        key: Const(item[key].text) for key in ("ifExists", "setup") if item[key]
    }
    branch = entries.get("branch")
    if branch and count and count > 1 and not _reads(branch, set(own.values())):
        message = f"all {count} would work on one branch"
        example = "branch" if context.entry.kind == "parallel" else "index"
        hint = f"put ${{{example}}} in its name"
        context.report.error(item["branch"].span, message, hint)
    if item["ifExists"] and not item["branch"]:
        message = '"ifExists" has no effect without "branch"'
        context.report.warn(item["ifExists"].key_span, message, "name the branch")
    return {"isolate": MapOf(entries) if entries else Const("worktree")}


def written_count(items: Item) -> int | None:
    return len(items.items()) if items.is_list else None


def _reads(value: Value, variables: set[str]) -> bool:
    parts = value.parts if isinstance(value, Text) else ()
    refs = (part for part in parts if isinstance(part, Ref))
    return any(ref.source == "loop" and ref.name in variables for ref in refs)


def _check_setup(context: Context, setup: Item) -> None:
    """It goes to the shell as it is written, where a reference would come to nothing."""
    for piece in scan(setup.text):
        if isinstance(piece, WrittenReference) and context.read.resolver.knows(
            piece.path
        ):
            hint = "make the command the first of the steps"
            span = setup.locate(piece.start, piece.end)
            context.report.error(span, '"setup" takes no values', hint)
