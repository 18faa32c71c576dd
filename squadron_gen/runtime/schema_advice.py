"""Suggest the schema that would make an agent's reply have a field."""

import json

from squadron_gen.common.values import Json


def schema_advice(path: str) -> str:
    schema = json.dumps(_holding(path.split(".")), ensure_ascii=False)
    return f"to require it of the agent, give that step `schema: {schema}`"


def _holding(keys: list[str]) -> Json:
    if not keys:
        return {}
    key, inner = keys[0], _holding(keys[1:])
    if key.isdecimal():
        return {"type": "array", "minItems": int(key) + 1, "items": inner}
    if keys == ["length"]:
        return {"type": "array"}
    return {"type": "object", "required": [key], "properties": {key: inner}}
