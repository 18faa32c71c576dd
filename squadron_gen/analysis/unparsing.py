"""Write the model's values and conditions as a pipeline file would, in one spelling."""

import dataclasses
import re
from collections.abc import Mapping
from itertools import groupby
from typing import cast

from squadron_gen.common.filters import spell
from squadron_gen.common.values import Json, as_text, compact_json
from squadron_gen.compiler.model import (
    CommandValue,
    Condition,
    Const,
    ListOf,
    MapOf,
    Operation,
    ReadAsLiteral,
    Ref,
    RoundTest,
    ShellCommand,
    Text,
)

_ROOTS = {"arg": ("args",), "env": ("env",), "run": ("run",)}
_LIKE_A_REFERENCE = re.compile(r"\$\{\s*[\w-]+\.")
_TIGHTNESS = {"||": 1, "&&": 2, "!": 3}


def camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


def unparse(value: object) -> str:
    """Text as it is, and anything else as JSON with its keys in order."""
    return as_text(data_of(value))


def data_of(value: object) -> Json:
    match value:
        case Const(str(text)):
            return _part(text)
        case Const():
            return data_of(value.value)
        case Ref():
            return _part(value) if value.filters else f"${_path(value)}"
        case Text() | ShellCommand():
            runs = groupby(value.parts, key=lambda part: isinstance(part, str))
            return "".join(
                _part("".join(map(str, run))) if is_text else "".join(map(_part, run))
                for is_text, run in runs
            )
        case RoundTest():
            return unparse_condition(value.condition)
        case ListOf():
            return data_of(value.items)
        case MapOf():
            return data_of(value.entries)
        case Operation() | ReadAsLiteral():
            return unparse_condition(value)
        case Mapping():
            return {key: data_of(value[key]) for key in sorted(value)}
        case tuple() if hasattr(value, "_asdict"):
            return data_of(value._asdict())
        case tuple() | list():
            return [data_of(item) for item in value]
    if dataclasses.is_dataclass(value):
        return data_of(vars(value))
    # What is left is a scalar of the model, or of a settings file.
    return cast(Json, value)


def unparse_condition(condition: Condition, within: int = 0) -> str:
    match condition:
        case Operation("!", (operand,)):
            return f"!{unparse_condition(operand, within=4)}"
        case Operation(operator, operands):
            tightness = _TIGHTNESS.get(operator, 4)
            parts = (unparse_condition(each, tightness) for each in operands)
            text = f" {operator} ".join(parts)
            return f"({text})" if tightness <= within else text
        case Ref():
            return unparse(condition)
        case ReadAsLiteral(text):
            return unparse(text)
    return compact_json(data_of(condition))


def _part(part: str | Ref | CommandValue) -> str:
    if isinstance(part, CommandValue):
        return f"${{{_path(part.ref)}{' | raw' if part.raw else ''}}}"
    if isinstance(part, str):
        return _LIKE_A_REFERENCE.sub(r"$\g<0>", part)
    return f"${{{_path(part)}}}"


def _path(ref: Ref) -> str:
    field = "json" if ref.field == "output" else camel(ref.field)
    name = camel(ref.name) if ref.source == "run" else ref.name
    names = (*_ROOTS.get(ref.source, ()), name, field, *ref.path)
    return ".".join(filter(None, names)) + spell(ref.filters)
