"""Read a field that has a fixed set of values, and that a param may fill."""

from collections.abc import Iterable
from typing import TypeVar

from squadron_gen.common.values import Json
from squadron_gen.compiler.frontend.context import Context
from squadron_gen.compiler.model import Choice, Const, Ref, Text, Value
from squadron_gen.syntax.document import Item
from squadron_gen.syntax.placeholders import bare_reference

_Usual = TypeVar("_Usual", bound=Json)


def is_placeholder(item: Item) -> bool:
    return item.is_text and ("{" in item.text or bool(bare_reference(item.text)))


def chosen(
    context: Context, item: Item, usual: _Usual, only: Iterable[Json] = ()
) -> _Usual | Text:
    """The field's value, `usual` if it is left out, or the Text that a run fills in.

    A run checks that before its first step, and against `only` if there is one.
    """
    if not is_placeholder(item):
        return item.scalar(usual)
    field = next(key for key in reversed(item.location) if isinstance(key, str))
    field = "mode" if field == "devlog" else field
    if bare_reference(item.text):
        ref = context.read.value(item)
        parts: tuple[str | Ref, ...] = (ref,) if isinstance(ref, Ref) else ()
    else:
        text = context.read.text(item)
        parts = text.parts if isinstance(text, Text) else ()
    refs = [part for part in parts if isinstance(part, Ref)]
    if not refs or any(ref.source != "arg" for ref in refs):
        message = f'"{field}" has to be known before the first step'
        other = '"{a-param}"' if context.entry.is_squadron else "$args.name"
        context.report.error(item.span, message, f"write its value, or {other}")
        return usual
    value = Text(parts, choice=field)
    context.read.choices.append(Choice(value, tuple(only)))
    return value


def chosen_options(context: Context, **keys: str) -> dict[str, Value]:
    """Those of the step's fields that are set, under the runtime's names."""
    found = {name: context.config[key] for name, key in keys.items()}
    return {name: as_value(chosen(context, i, "")) for name, i in found.items() if i}


def as_value(setting: Json | Text) -> Value:
    return setting if isinstance(setting, Text) else Const(setting)
