"""Offer the tools that a step grants in a form that providers take, and call them."""

import json

from squadron_gen.agents.protocol import GrantedTool
from squadron_gen.agents.tools.built_in import ToolResult, fit_for_model
from squadron_gen.common.values import (
    Json,
    JsonMap,
    as_map,
    dig,
    map_at,
    maps_at,
    parse_json,
    text_at,
)

_COMBINERS = ("allOf", "anyOf", "oneOf")
# Anthropic and OpenAI refuse the whole request for one of these at a schema's top.
_NOT_AT_TOP = (*_COMBINERS, "not", "enum", "const")
_NAMED_SCHEMAS = ("properties", "$defs", "definitions")


def describe(tool: GrantedTool) -> tuple[str, str, Json]:
    """Its name, description and schema. What the schema may not say is said in words."""
    schema = as_map(tool.parameters)
    schema = _followed(schema, schema)
    rules = {key: schema[key] for key in _NOT_AT_TOP if key in schema}
    properties: JsonMap = {}
    for branch in (each for key in _COMBINERS for each in maps_at(schema, key)):
        for name, own in map_at(_followed(branch, schema), "properties").items():
            other = properties.get(name, own)
            properties[name] = own if other == own else {"anyOf": [other, own]}
    kept = {k: v for k, v in schema.items() if k not in (*rules, "$schema")}
    kept |= {"type": "object", "properties": properties | map_at(schema, "properties")}
    note = f"\nThe arguments must also fit: {json.dumps(rules)}" if rules else ""
    return tool.name, (tool.description or tool.name) + note, _with_items(kept)


def use_granted(tool: GrantedTool, call_id: str, arguments: str) -> ToolResult:
    """Carry out a call whose arguments are JSON text. May raise NeedsPerson."""
    try:
        values = parse_json(arguments or "{}")
    except ValueError as error:
        return ToolResult(f"The arguments are not JSON: {error}", failed=True)
    if not isinstance(values, dict):
        return ToolResult("The arguments must be a JSON object", failed=True)
    output = tool.call(call_id, values)
    return ToolResult(fit_for_model(output.text), output.is_error)


def _followed(node: JsonMap, root: JsonMap) -> JsonMap:
    """The node, with what its own `$ref` points to in place of that."""
    path = text_at(node, "$ref").removeprefix("#/").replace("/", ".")
    if not path or not isinstance(target := dig(root, path), dict):
        return node
    return target | {key: value for key, value in node.items() if key != "$ref"}


def _with_items(node: Json) -> Json:
    """OpenAI refuses a list whose `items` are not given."""
    if isinstance(node, list):
        return list(map(_with_items, node))
    if not isinstance(node, dict):
        return node
    copy = dict(node)
    for key in copy.keys() & _NAMED_SCHEMAS:
        copy[key] = {name: _with_items(v) for name, v in as_map(copy[key]).items()}
    for key in copy.keys() & {*_COMBINERS, "items", "additionalProperties"}:
        copy[key] = _with_items(copy[key])
    kinds = copy.get("type")
    if "array" in (kinds if isinstance(kinds, list) else [kinds]):
        copy.setdefault("items", {})
    return copy
