"""Look up what a JSON Schema says about one place in a document."""

import functools
import json
import operator
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator

from squadron_gen.common.values import Json
from squadron_gen.syntax.document import Document, Location
from squadron_gen.syntax.schema import schema_text

Shape = dict[str, Any]
# Accepted, but not suggested until a step is written that way.
_UNSUGGESTED = {"$ref": "#/$defs/longStep"}


@functools.cache
def _schema(name: str) -> Shape:
    schema: Shape = json.loads(schema_text(name))
    return schema


def root_keys(name: str) -> set[str]:
    return set(_schema(name)["properties"])


def shapes_at(name: str, document: Document, location: Location) -> list[Shape]:
    """Each part of the schema that may apply there, given what is written so far."""
    root, item = _schema(name), document.root
    shapes = list(_expand(root, root, item.data()))
    for key in location:
        item = item[key]
        inner, value = [_inside(shape, key) for shape in shapes], item.data()
        shapes = [shape for each in inner for shape in _expand(root, each, value)]
    return shapes


def keys_of(name: str, shapes: list[Shape]) -> dict[str, str]:
    """Each key that the shapes name, and its description."""
    return {
        key: description(list(_expand(_schema(name), inner, None)))
        for shape in reversed(shapes)
        for key, inner in shape.get("properties", {}).items()
    }


def values_of(shapes: list[Shape]) -> list[str]:
    """The values that the shapes list, as YAML."""
    values = [value for shape in shapes for value in shape.get("enum", [])]
    for shape in shapes:
        if "boolean" in (types := shape.get("type", "")) and "string" not in types:
            values += [True, False]
    return list(
        dict.fromkeys(v if isinstance(v, str) else json.dumps(v) for v in values)
    )


def description(shapes: list[Shape]) -> str:
    return next(
        (shape["description"] for shape in shapes if "description" in shape), ""
    )


def _inside(shape: Shape, key: str | int) -> object:
    if isinstance(key, int):
        return shape.get("items")
    return shape.get("properties", {}).get(key, shape.get("additionalProperties"))


def _expand(root: Shape, shape: object, value: Json) -> Iterator[Shape]:
    if not isinstance(shape, dict):
        return
    yield shape
    if "$ref" in shape:
        target = functools.reduce(operator.getitem, shape["$ref"].split("/")[1:], root)
        yield from _expand(root, target, value)
    for key in ("allOf", "anyOf", "oneOf"):
        for inner in shape.get(key, []):
            yield from _expand(root, inner, value)
    if "if" in shape:
        yield from _either(root, shape, value)


def _either(root: Shape, shape: Shape, value: Json) -> list[Shape]:
    """The key that decides between two forms may not have been typed yet."""
    then, other = (list(_expand(root, shape.get(k), value)) for k in ("then", "else"))
    if Draft202012Validator(root).evolve(schema=shape["if"]).is_valid(value):
        return then
    known = {key for each in then for key in each.get("properties", {})}
    entries = value.items() if isinstance(value, dict) else ()
    is_open = all(key in known or inner is None for key, inner in entries)
    return other + then if is_open and shape.get("then") != _UNSUGGESTED else other
