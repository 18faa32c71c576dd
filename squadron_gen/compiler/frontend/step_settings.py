"""Read the settings that Squadron's steps share: their own fields, over the params."""

from squadron_gen.compiler.frontend.context import Context
from squadron_gen.compiler.frontend.outline import OutlineEntry
from squadron_gen.compiler.frontend.prompt_files import read_prompt
from squadron_gen.compiler.model import Const, ListOf, MapOf, Ref, Text, Value
from squadron_gen.syntax.document import Item

SUBJECTS = ("slice", "input", "against", "diff", "files")


def written(
    context: Context, item: Item, start: int = 0, end: int | None = None
) -> Value:
    """Text, or a list of texts. A placeholder that is sure to be text stands bare."""
    if item.is_list:
        return ListOf(tuple(written(context, each) for each in item.items()))
    value = context.read.text(item, start, end)
    only = value.parts[0] if isinstance(value, Text) and not value.parts[1:] else None
    if isinstance(only, Ref) and _is_text(context, only):
        return only
    return value


def written_prompt(context: Context, item: Item) -> Value:
    """As `written`, for text that may be kept in a file."""
    return read_prompt(item, context.read) if item.is_map else written(context, item)


def _is_text(context: Context, ref: Ref) -> bool:
    if ref.source == "arg":
        return not ref.path and bool(_squadron_params(context)[ref.name])
    is_slice_field = ref.path in (("index",), ("name",)) and _is_slice(
        context, ref.name
    )
    return ref.source == "loop" and bool(is_slice_field or ref.name == "_fan_out_model")


def _squadron_params(context: Context) -> Item:
    return context.config.document.root["params"]


def param(context: Context, name: str) -> Value | None:
    """The loop variable or param of this name, which a step takes as a setting."""
    resolver, span = context.read.resolver, context.entry.span
    if variable := resolver.loop_variables.get(name):
        is_item = name == "slice" and _is_slice(context, variable)
        return Ref("loop", variable, ("index",) if is_item else (), span)
    # Not Squid's `args`, where a name such as `path` or `files` means something else.
    is_slice = name == "slice" and name in context.read.names.params
    if _squadron_params(context)[name] or is_slice:
        return Ref("arg", name, (), span)
    return None


def settings(context: Context, config: Item, *names: str) -> dict[str, Value]:
    found = {
        name: written(context, config[name]) if config[name] else param(context, name)
        for name in names
    }
    return {name: value for name, value in found.items() if value is not None}


def other_params(
    context: Context, *, besides: tuple[str, ...] = ()
) -> dict[str, Value]:
    """The params that a template of the user's may take as inputs."""
    names = dict.fromkeys([*_squadron_params(context).entries(), "slice"])
    wanted = [n for n in names if n not in besides and not n.endswith("model")]
    found = settings(context, context.config.nothing, *wanted)
    return {"inputs": MapOf(found)} if found else {}


def fragment(context: Context) -> dict[str, Value]:
    found = settings(context, context.config, "pre_emption_fragment")
    return {"fragment": found["pre_emption_fragment"]} if found else {}


def permissions(context: Context) -> dict[str, Value]:
    item = context.config["permissions"] or context.entry.item["permissions"]
    return {"permissions": Const(item.text)} if item else {}


def run_value(context: Context, name: str) -> Ref:
    """Something that the run itself keeps."""
    return Ref("run", name, (), context.entry.span)


def ancestors(entry: OutlineEntry) -> list[OutlineEntry]:
    """The steps that hold this one, innermost first."""
    return [entry.parent, *ancestors(entry.parent)] if entry.parent else []


def _is_slice(context: Context, variable: str) -> bool:
    """Whether the loop variable of this name holds a slice of a plan."""
    named = (e for e in ancestors(context.entry) if e.config["as"].text == variable)
    loop = next(named, None)
    return bool(loop and loop.config["source"].text.lstrip().startswith("cf."))


def slice_of(context: Context, key: str) -> Value:
    """The slice that the field names, or else the param or the item."""
    own = context.config[key]
    found = written(context, own) if own else param(context, "slice")
    if found is None:
        hint = f'add "slice: required" under "params", or give this step "{key}"'
        span = context.entry.span
        context.report.warn(span, "nothing says which slice this is for", hint)
        return context.read.resolver.undeclared("slice", span)
    return found


def tools(config: Item) -> dict[str, Value]:
    """The most that `allowed_tools` asks for. It never raises a stated permission."""
    if not config["allowed_tools"]:
        return {}
    names = config["allowed_tools"].texts()
    level = "edit" if "write_file" in names else "read-only"
    return {"up_to": Const("full" if "bash" in names else level)}


def is_repeat(entry: OutlineEntry) -> bool:
    return entry.kind == "loop" and entry.is_squadron


def loop_around(entry: OutlineEntry) -> OutlineEntry | None:
    """The step whose rounds this one runs in, which may be itself."""
    if entry.is_squadron and entry.config["loop"]:
        return entry
    loops = (
        e
        for e in ancestors(entry)
        if e.is_squadron and e.config["loop"] or is_repeat(e)
    )
    return next(loops, None)
