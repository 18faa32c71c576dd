"""Check a document against a JSON Schema, and say what is wrong in plain words.

`jsonschema-rs` says whether a file fits. `jsonschema` takes longer to import than all
the rest of `validate`, so only a file with a mistake waits for it, to have it explained.
For both, a key that is set to null counts as left out.
"""

import functools
import json
import operator
import re
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import jsonschema_rs

from squadron_gen.common.errors import Fix, Hint, suggest
from squadron_gen.common.values import Json, compact_json, kind_of, parse_number
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.syntax.document import Document, Item

_TYPES = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a map",
}
_BOOLEANS = {"true": ("true", "yes", "on"), "false": ("false", "no", "off")}
# A hint for a key that only has another name here, which an editor can put right.
_RENAMED = re.compile(r'write "(\w+)"')
# The keywords that hold one schema.
_NESTING = ("additionalProperties", "items", "if", "then", "else", "not")


def schema_text(name: str) -> str:
    file = Path(
        import_module("squadron_gen.schemas").__path__[0], f"{name}.schema.json"
    )
    return file.read_text(encoding="utf-8")


@functools.cache
def _schema(name: str) -> Any:
    """A name such as `test#case` is that of one of a file's definitions."""
    file, _, part = name.partition("#")
    whole = json.loads(schema_text(file))
    return whole["$defs"][part] | {"$defs": whole["$defs"]} if part else whole


def _allowing_nulls(schema: Any) -> Any:
    """The schema with our rule for null spelt out, in standard keywords."""
    if isinstance(schema, bool):
        return schema
    own = schema | {k: _allowing_nulls(schema[k]) for k in _NESTING if k in schema}
    if "anyOf" in schema:
        own["anyOf"] = [_allowing_nulls(each) for each in schema["anyOf"]]
    if "$defs" in schema:
        own["$defs"] = {k: _allowing_nulls(v) for k, v in schema["$defs"].items()}
    if "properties" in schema:
        own["properties"] = {
            key: {"if": {"type": "null"}, "else": _allowing_nulls(rule)}
            for key, rule in schema["properties"].items()
        }
    if "$ref" in schema:
        # The rule of each property has moved under its "else".
        own["$ref"] = re.sub(r"/properties/[^/]+", r"\g<0>/else", schema["$ref"])
    if "required" in schema:
        not_null = {key: {"not": {"type": "null"}} for key in schema["required"]}
        own["allOf"] = [*schema.get("allOf", ()), {"properties": not_null}]
    return own


@functools.cache
def _quick_validator(name: str) -> jsonschema_rs.Draft202012Validator:
    return jsonschema_rs.Draft202012Validator(_allowing_nulls(_schema(name)))


@functools.cache
def _plain_validator(name: str) -> jsonschema_rs.Draft202012Validator:
    """For data with no null. Given the text, Rust spares Python all the descriptions."""
    is_part = "#" in name
    return jsonschema_rs.Draft202012Validator(
        _schema(name) if is_part else schema_text(name)
    )


def _has_null(data: Json) -> bool:
    if isinstance(data, dict):
        return any(map(_has_null, data.values()))
    return any(map(_has_null, data)) if isinstance(data, list) else data is None


def _fits(data: Json, name: str) -> bool:
    validator = _quick_validator if _has_null(data) else _plain_validator
    return validator(name).is_valid(data)


def _nulls_left_out(check: Any) -> Any:
    """A keyword's usual check, taking a key set to null as left out."""

    def lenient(validator: Any, rule: Json, value: Json, schema: Json) -> Iterator[Any]:
        if isinstance(value, dict):
            value = {key: item for key, item in value.items() if item is not None}
        yield from check(validator, rule, value, schema)

    return lenient


@functools.cache
def _validator(name: str) -> Any:
    from jsonschema import Draft202012Validator, validators

    schema = _schema(name)

    def follow(validator: Any, ref: str, value: Json, _: Json) -> Iterator[Any]:
        # Every reference is local, and the general resolver doubles the time taken.
        referred = functools.reduce(operator.getitem, ref.split("/")[1:], schema)
        yield from validator.descend(value, referred)

    usual = Draft202012Validator.VALIDATORS
    keywords = {key: _nulls_left_out(usual[key]) for key in ("properties", "required")}
    extend: Any = validators.extend
    return extend(Draft202012Validator, {**keywords, "$ref": follow})(schema)


def check_schema(document: Document, name: str, report: Report) -> None:
    """Report every mismatch, and mark the values that later stages must not read."""
    data = document.node.data()
    # Text with half of a surrogate pair cannot be handed to Rust.
    with suppress(UnicodeEncodeError):
        if _fits(data, name):
            return
    refused = set()
    for error in _validator(name).iter_errors(data):
        item = document.root
        for key in error.absolute_path:
            item = item[key]
        if error.validator == "additionalProperties":
            _unknown_keys(error, item, report)
        elif error.validator == "required":
            _missing_keys(error, item, report)
        else:
            span = item.key_span if item.is_map or item.is_list else item.span
            report.error(span if item else item.key_span, *_mismatch(error, item))
            refused.add(item.location)
    document.refused |= refused


def _label(item: Item) -> str:
    match item.location:
        case (
            (*_, "steps" | "default", int())
            | (*_, "fan_out", "inner")
            | (*_, "branches", _, int())
        ):
            return "a step"
        case (*_, name, int()):
            return f'each entry of "{name}"'
        case (*_, name):
            return f'"{name}"'
    return item.document.called


def _unknown_keys(error: Any, item: Item, report: Report) -> None:
    known = error.schema.get("properties", {})
    moved = error.schema.get("x-hints", {})
    for key, entry in item.entries().items():
        if key not in known:
            hint = moved.get(key) or suggest(key, known, most=30)
            if renamed := _RENAMED.fullmatch(hint):
                hint = Hint(hint, Fix(key, renamed[1]))
            report.error(entry.key_span, f'unknown key "{key}" in {_label(item)}', hint)


def _summary(schema: dict[str, Any]) -> str:
    """A description's first paragraph. The rest is for editors and the reference."""
    return str(schema.get("description", "")).partition("\n\n")[0]


def _missing_keys(error: Any, item: Item, report: Report) -> None:
    for key in error.validator_value:
        if not item[key]:
            about = _summary(error.schema.get("properties", {}).get(key, {}))
            hint = f'add "{key}". {about}'.strip()
            report.error(item.key_span, f'{_label(item)} needs "{key}"', hint)


def _mismatch(error: Any, item: Item) -> tuple[str, str]:
    label, value, rule = _label(item), error.instance, error.validator_value
    about = _summary(error.schema) or "change it, or leave it out"
    match error.validator:
        case "type":
            return _wrong_type(label, rule, value, about)
        case "enum":
            about = suggest(item.text, map(str, rule))
        case "pattern" if _is_quoted_number(value, error.schema.get("type", [])):
            return _wrong_type(label, "number", value, about)
        case "minimum":
            return f"{label} must be {rule} or more, not {item.text}", about
        case "exclusiveMinimum":
            return f"{label} must be above {rule}, not {item.text}", about
        case "maximum":
            return f"{label} must be {rule} or less, not {item.text}", about
        case "minItems" | "minLength" | "minProperties":
            return f"{label} must not be empty", about
    return f"{label} cannot be {compact_json(value)[:60]}", about


def _is_quoted_number(text: str, types: list[str]) -> bool:
    number = parse_number(text)
    return number is not None and (
        "number" in types or ("integer" in types and isinstance(number, int))
    )


def _wrong_type(
    label: str, rule: str | list[str], value: Json, about: str
) -> tuple[str, str]:
    names = [rule] if isinstance(rule, str) else rule
    if {"string", "number", "boolean"} <= set(names):
        # Any scalar is taken where text is wanted, so text is all there is to name.
        names = [name for name in names if name not in ("number", "boolean")]
    wanted = " or ".join(_TYPES[name] for name in names if name in _TYPES)
    if isinstance(value, dict) and "string" in names:
        about = 'if it is text with braces or ": " in it, put all of it in quotes'
        if list(value.values()) == [None]:
            braced = f"{{{next(iter(value))}}}"
            advice = f'YAML reads bare braces as a map; write "{braced}"'
            about = Hint(advice, Fix(braced, f'"{braced}"'))
    elif isinstance(value, list) and "string" in names:
        about = 'if it is text that starts with "[", put all of it in quotes'
    elif isinstance(value, str) and _is_quoted_number(value, names):
        about = Hint(f"write {value.strip()}, with no quotes", Fix(None, value.strip()))
    elif isinstance(value, str) and "boolean" in names:
        meant = [word for word, like in _BOOLEANS.items() if value.lower() in like]
        fixes = (Fix(None, word) for word in meant or _BOOLEANS)
        about = Hint("write true or false, with no quotes", *fixes)
    found = "empty" if value is None else kind_of(value)
    if isinstance(value, int | float):
        found = compact_json(value)
    return f"{label} must be {wanted}, not {found}", about
