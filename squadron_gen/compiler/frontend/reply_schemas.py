"""Check the schema that a step gives for its reply, and paths into that reply."""

from collections.abc import Iterator

from squadron_gen.common.errors import suggest
from squadron_gen.common.values import (
    ABSENT,
    Json,
    JsonMap,
    as_list,
    as_map,
    dig,
    list_at,
)
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.syntax.document import Item

_COMBINERS = ("allOf", "anyOf", "oneOf")
_SCALARS = {"string", "number", "integer", "boolean", "null"}


def check_reply_schema(item: Item, report: Report) -> Json:
    """The schema, or None if there is none or it is not a valid one."""
    if not item:
        return None
    # Imported here, since it would double the time that other files take.
    from jsonschema import Draft202012Validator

    schema = item.data()
    checker = Draft202012Validator(
        Draft202012Validator.META_SCHEMA,
        format_checker=Draft202012Validator.FORMAT_CHECKER,
    )
    flaws = [error.absolute_path for error in checker.iter_errors(schema)]
    for path in flaws:
        at = item
        for key in path:
            at = at[key]
        hint = "see the JSON Schema reference for what this keyword takes"
        if path and path[-1] == "type":
            hint = suggest(at.text, ["object", "array", *sorted(_SCALARS)])
        report.error(at.span, "this is not valid in a JSON Schema", hint)
    for at in _references(item):
        if _follow(schema, at.text) is ABSENT:
            hint = 'point into this schema, as in "#/$defs/name"'
            report.error(at.span, f'"{at.text}" leads nowhere', hint)
    return None if flaws else schema


def _references(item: Item) -> Iterator[Item]:
    if item["$ref"].is_text:
        yield item["$ref"]
    for inner in (*item.entries().values(), *item.items()):
        yield from _references(inner)


def _follow(root: Json, pointer: str) -> Json:
    if pointer == "#":
        return root
    return dig(root, pointer[2:].replace("/", ".")) if pointer[:2] == "#/" else ABSENT


def unknown_key(schema: Json, path: tuple[str, ...]) -> tuple[str, list[str]] | None:
    """The first key of `path` that the schema has no place for, and the keys it has."""
    current = [schema]
    for key in path:
        shapes = [shape for each in current for shape in _shapes(schema, each, [])]
        listed = [
            as_map(shape["properties"]) for shape in shapes if "properties" in shape
        ]
        current = [properties[key] for properties in listed if key in properties]
        lists = [s for s in shapes if "items" in s or "array" in _types(s)]
        if lists and key == "length":
            current.append({"type": "integer"})
        elif key.isdecimal():
            current += [shape.get("items", {}) for shape in lists]
        if current:
            continue
        open_keys = ("additionalProperties", "patternProperties")
        if any(shape.get(k, False) is not False for shape in shapes for k in open_keys):
            return None
        types = {name for shape in shapes for name in _types(shape)}
        if listed or lists or (types and types <= _SCALARS):
            names = [name for properties in listed for name in properties]
            return key, names + (["0", "length"] if lists else [])
        return None
    return None


def properties_at(schema: Json, path: tuple[str, ...]) -> JsonMap:
    """The keys that the schema names at `path`, each with its own schema."""
    current, found = [schema], JsonMap()
    for key in (*path, ""):
        shapes = [shape for each in current for shape in _shapes(schema, each, [])]
        found = {k: v for s in shapes for k, v in as_map(s.get("properties")).items()}
        items = [shape["items"] for shape in shapes if "items" in shape]
        found |= {"length": {"type": "integer"}} if items else {}
        current = items if items and key.isdecimal() else [found.get(key)]
    return found


def values_at(schema: Json, path: tuple[str, ...]) -> list[Json] | None:
    """All that the schema allows at `path`, if it lists that plainly."""
    shape = schema
    for key in (*path, None):
        if not isinstance(shape, dict):
            return None
        shape = _follow(schema, shape["$ref"]) if "$ref" in shape else shape
        if key is not None:
            inner = dig(shape, "items") if key.isdecimal() else None
            shape = inner or dig(shape, f"properties.{key}")
    if dig(shape, "type") == "boolean":
        return [True, False]
    return list_at(shape, "enum") or None


def _types(shape: JsonMap) -> list[Json]:
    named = shape.get("type", [])
    return [named] if isinstance(named, str) else as_list(named)


def _shapes(root: Json, schema: Json, seen: list[Json]) -> Iterator[JsonMap]:
    """The schema and every other that it brings in."""
    if not isinstance(schema, dict) or any(schema is other for other in seen):
        return
    seen.append(schema)
    yield schema
    inner = [each for key in _COMBINERS for each in schema.get(key, [])]
    inner += [schema.get("then"), schema.get("else")]
    for each in (*inner, _follow(root, schema.get("$ref", ""))):
        yield from _shapes(root, each, seen)
