"""Check a value against the type that a pipeline declares for it."""

from squadron_gen.common.values import (
    Json,
    StandIn,
    compact_json,
    json_or_text,
    parse_number,
)

# Each declared type, and the annotation that it becomes.
ANNOTATIONS = {
    "string": "str",
    "number": "float",
    "integer": "int",
    "boolean": "bool",
    "object": "dict[str, Json] | list[Json]",
}
_WANTED = {
    "string": "text",
    "number": "a number",
    "integer": "a whole number",
    "boolean": "true or false",
    "object": "a map or a list",
}
# A made-up value of each type but text.
STAND_INS: dict[str, Json] = {"number": 1, "integer": 1, "boolean": False, "object": {}}


def conform(value: Json, kind: str | None) -> Json:
    """The value as its declared type. Text that spells such a value passes."""
    if kind is None:
        return value
    if isinstance(value, StandIn):
        return STAND_INS.get(kind, value)
    read = value
    if isinstance(value, str) and kind != "string":
        is_numeric = kind in ("number", "integer")
        read = parse_number(value) if is_numeric else json_or_text(value)
    match kind, read:
        case ("string", str()) | ("boolean", bool()) | ("object", dict() | list()):
            return read
        case "number", int() | float() if not isinstance(read, bool):
            return read
        case "integer", int() if not isinstance(read, bool):
            return read
        case "integer", float(number) if number.is_integer():
            return int(number)
    shown = compact_json(value)
    raise ValueError(f"must be {_WANTED[kind]}, not {shown[:80]}")
