"""Tell whether a provider can enforce a JSON Schema just as it is written."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from math import inf

from squadron_gen.agents.protocol import Request
from squadron_gen.agents.tools.built_in import offered_tools
from squadron_gen.common.values import (
    Json,
    JsonMap,
    as_map,
    as_text,
    dig,
    list_at,
    map_at,
    text_at,
)

_NOTES = {"title", "description", "$defs", "definitions"}
_SHAPES = {"type", "enum", "const", "anyOf", "$ref"}
_BASIC = _NOTES | _SHAPES | {"properties", "required", "additionalProperties", "items"}
_BOUNDS = {"minimum", "maximum", "minItems", "maxItems"}
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uuid")
# A schema with more nodes than this, once its references are followed, is not sent.
_MOST_NODES = 5000


@dataclass(frozen=True)
class SchemaLimits:
    """What a provider takes. All of them want closed objects."""

    keywords: frozenset[str]
    object_root: bool = False
    optional_fields: float = inf
    unions: float = inf
    depth: int = 10
    enum_values: float = inf


ANTHROPIC = SchemaLimits(
    frozenset(_BASIC | {"default", "format"}), optional_fields=24, unions=16
)
OPENAI = SchemaLimits(
    frozenset(_BASIC | _BOUNDS | {"pattern", "format", "multipleOf"}),
    object_root=True,
    optional_fields=0,
    enum_values=1000,
)
# Servers that turn a schema into a grammar, and gateways to them.
GRAMMAR = SchemaLimits(
    frozenset(_BASIC | _BOUNDS | {"default", "minLength", "maxLength"})
)


def enforced_schema(
    request: Request, limits: SchemaLimits, when: str = "always"
) -> JsonMap | None:
    """The schema for the provider to enforce, or None. The log says why not."""
    if (schema := request.reply_format or request.schema) is None:
        return None
    if when == "never":
        reason: str | None = "this model is not known to have structured output"
    elif when == "without-tools" and request.tool_use and request.tools:
        reason = "this model cannot enforce one while it has `tools`"
    elif when == "without-tools" and any(offered_tools(request)):
        # Such a server would hold every reply to the schema, so no tool could be called.
        reason = "this model can enforce one only under `permissions: none`"
    else:
        reason = exceeded_limit(schema, limits)
    if reason:
        request.log(f"The schema is only asked for, not enforced, since {reason}")
        return None
    return {key: value for key, value in schema.items() if key != "$schema"}


def exceeded_limit(schema: Json, limits: SchemaLimits) -> str | None:
    """The first way in which `schema` is outside `limits`."""
    if limits.object_root and dig(schema, "type") != "object":
        return "its top level is not an object"
    nodes = list(islice(_nodes(schema, schema, 0, limits.depth), _MOST_NODES + 1))
    optional = unions = values = 0
    for node, depth in nodes:
        if depth > limits.depth:
            return f"it refers to itself or has more than {limits.depth} levels"
        if reason := _fault(node, limits):
            return reason
        optional += len(map_at(node, "properties").keys() - _required(node))
        unions += "anyOf" in as_map(node) or isinstance(dig(node, "type"), list)
        values += len(list_at(node, "enum"))
    if optional > limits.optional_fields:
        return f"more than {limits.optional_fields} of its fields are not `required`"
    if unions > limits.unions or values > limits.enum_values or nodes[_MOST_NODES:]:
        return "it is too large"
    return None


def closed_schema(schema: Json) -> Json:
    """The schema with no room for unlisted fields. Whatever fits it fits `schema`."""
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for key in {"properties", "$defs", "definitions"} & copy.keys():
        copy[key] = {
            name: closed_schema(each) for name, each in as_map(copy[key]).items()
        }
    if "items" in copy:
        copy["items"] = closed_schema(copy["items"])
    if (fields := map_at(copy, "properties")) and fields.keys() >= _required(copy):
        copy.setdefault("additionalProperties", False)
    return copy


def _required(node: Json) -> set[str]:
    return set(map(as_text, list_at(node, "required")))


def _nodes(node: Json, root: Json, depth: int, most: int) -> Iterator[tuple[Json, int]]:
    yield node, depth
    if not isinstance(node, dict) or depth > most:
        return
    inner = [*list_at(node, "anyOf")]
    for key in ("properties", "$defs", "definitions"):
        inner += map_at(node, key).values()
    inner += [node["items"]] if "items" in node else []
    if "$ref" in node:
        path = text_at(node, "$ref").removeprefix("#/").replace("/", ".")
        inner.append(root if path == "#" else dig(root, path))
    for each in inner:
        yield from _nodes(each, root, depth + 1, most)


def _fault(node: Json, limits: SchemaLimits) -> str | None:
    if not isinstance(node, dict) or not node.keys() & _SHAPES:
        return "a part of it has no `type`"
    if others := node.keys() - limits.keywords - {"$schema"}:
        return f"the provider does not take `{min(others)}`"
    if node.get("format", "date") not in _FORMATS:
        return f"the provider does not take the format `{node['format']}`"
    for key in {"anyOf", "$ref"} & node.keys():
        if others := node.keys() - _NOTES - {key}:
            return f"`{key}` stands beside `{min(others)}`"
    choices = [*list_at(node, "enum"), node.get("const")]
    if any(isinstance(each, dict | list) for each in choices):
        return "an `enum` or a `const` holds a map or a list"
    kinds = list_at(node, "type") or [node.get("type")]
    if "array" in kinds and "items" not in node:
        return "a list in it has no `items`"
    if "object" in kinds or "properties" in node:
        if node.get("additionalProperties") is not False:
            return "an object in it lacks `additionalProperties: false`"
        if unlisted := _required(node) - map_at(node, "properties").keys():
            return f"`{min(unlisted)}` is required but not among its `properties`"
    return None
