"""Say whether a value fits one of our JSON Schemas, without saying why not.

Importing `jsonschema` takes longer than all the rest of `validate`, so only a file with
a mistake waits for it. The tests hold the two to the same answers.
"""

import functools
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from squadron_gen.common.values import Json

_TYPES = {
    "object": dict,
    "array": list,
    "string": str,
    "boolean": bool,
    "null": type(None),
}
# Each applies to one type of value, or to its length.
_BOUNDS: dict[str, tuple[str, Callable[[Any, Any], bool]]] = {
    "minimum": ("number", lambda value, least: not value < least),
    "exclusiveMinimum": ("number", lambda value, bound: not value <= bound),
    "maximum": ("number", lambda value, most: not value > most),
    "minLength": ("string", operator.ge),
    "minItems": ("array", operator.ge),
    "minProperties": ("object", operator.ge),
    "maxProperties": ("object", operator.le),
}
_NO_RULE = {"$schema", "$defs", "title", "description", "x-hints", "then", "else"}


def fits(value: Json, schema: Any, root: Mapping[str, Any]) -> bool:
    """A key that is set to null counts as left out."""
    if isinstance(schema, bool):
        return schema
    return all(_obeys(value, k, schema, root) for k in schema if k not in _NO_RULE)


def referred(ref: str, root: Mapping[str, Any]) -> Any:
    """Every reference is local, and the general resolver doubles the time taken."""
    return functools.reduce(operator.getitem, ref.split("/")[1:], root)


def _is(value: Json, name: str) -> bool:
    if name in _TYPES:
        return isinstance(value, _TYPES[name])
    if isinstance(value, float):
        return name == "number" or value.is_integer()
    return isinstance(value, int) and not isinstance(value, bool)


def _obeys(value: Any, keyword: str, schema: Any, root: Mapping[str, Any]) -> bool:
    rule = schema[keyword]
    entries = value if isinstance(value, dict) else {}
    match keyword:
        case "$ref":
            return fits(value, referred(rule, root), root)
        case "type":
            names = [rule] if isinstance(rule, str) else rule
            return any(_is(value, name) for name in names)
        case "if":
            branch = "then" if fits(value, rule, root) else "else"
            return fits(value, schema.get(branch, True), root)
        case "required":
            given = (entries.get(key) is not None for key in rule)
            return not isinstance(value, dict) or all(given)
        case "properties":
            named = ((k, v) for k, v in entries.items() if k in rule and v is not None)
            return all(fits(item, rule[key], root) for key, item in named)
        case "additionalProperties":
            others = entries.keys() - schema.get("properties", ())
            return all(fits(entries[key], rule, root) for key in others)
        case "items":
            items = value if isinstance(value, list) else ()
            return all(fits(item, rule, root) for item in items)
        case "enum" | "const":
            choices = rule if keyword == "enum" else [rule]
            return any(isinstance(value, type(c)) and value == c for c in choices)
        case "pattern":
            return not isinstance(value, str) or bool(re.search(rule, value))
        case "anyOf":
            return any(fits(value, each, root) for each in rule)
        case "not":
            return not fits(value, rule, root)
    kind, holds = _BOUNDS[keyword]
    return not _is(value, kind) or holds(
        value if kind == "number" else len(value), rule
    )
