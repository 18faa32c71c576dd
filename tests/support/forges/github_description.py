"""Hold the stand-in's requests and replies to GitHub's OpenAPI description.

The stand-in gives only the fields that matter. Each of those has to be one that GitHub
declares, and the other required ones are filled in before the reply is validated.
"""

import functools
import json

import jsonschema_rs

from tests.support.forges import TOOLS

# GitHub's guide allows these for any request, though few operations list them.
_ALWAYS_POSSIBLE = (304, 401, 403, 404, 429, 500, 502)
_FILLERS = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}


@functools.cache
def _description():
    path = TOOLS / "node_modules/@octokit/openapi/generated/api.github.com.json"
    return json.loads(path.read_bytes())


def _plain(node):
    """As JSON Schema, with no references."""
    if isinstance(node, list):
        return [_plain(each) for each in node]
    if not isinstance(node, dict):
        return node
    if isinstance(node.get("$ref"), str):
        return _referred(node["$ref"])
    plain = {
        key: _plain(v) for key, v in node.items() if key not in ("example", "examples")
    }
    for part in plain.pop("allOf", ()):
        plain["type"] = "object"
        plain["properties"] = plain.get("properties", {}) | part.get("properties", {})
        plain["required"] = [*plain.get("required", ()), *part.get("required", ())]
    return (
        {"anyOf": [plain, {"type": "null"}]} if node.get("nullable") is True else plain
    )


@functools.cache
def _referred(reference):
    return _plain(functools.reduce(dict.get, reference.split("/")[1:], _description()))


@functools.cache
def _operation(method, template):
    return _plain(_description()["paths"][template][method.lower()])


_VALIDATORS = {}


def _validate(schema, value):
    if id(schema) not in _VALIDATORS:
        validator = jsonschema_rs.Draft4Validator(schema, validate_formats=False)
        _VALIDATORS[id(schema)] = validator
    for error in _VALIDATORS[id(schema)].iter_errors(value):
        raise AssertionError(f"at {error.instance_path}: {error.message[:300]}")


def _completed(schema, value, *, fills):
    """Raises AssertionError for a field that is not declared."""
    if value is None:
        return None
    if (
        choices := schema.get("anyOf") or schema.get("oneOf")
    ) and "properties" not in schema:
        faults = []
        for choice in choices:
            try:
                _validate(choice, whole := _completed(choice, value, fills=fills))
                return whole
            except AssertionError as fault:
                faults.append(str(fault))
        raise AssertionError(f"no alternative fits: {faults}")
    if isinstance(value, list):
        return [
            _completed(schema.get("items", {}), each, fills=fills) for each in value
        ]
    if not isinstance(value, dict) or "properties" not in schema:
        return value
    fields = schema["properties"]
    assert not (unknown := value.keys() - fields.keys()), f"undeclared: {unknown}"
    whole = {
        key: _filler(fields.get(key, {})) for key in schema.get("required", ()) if fills
    }
    return whole | {k: _completed(fields[k], v, fills=fills) for k, v in value.items()}


def _filler(schema):
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return _filler(choices[-1])
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("type") == "object":
        return _completed(schema, {}, fills=True)
    return _FILLERS.get(schema.get("type"))


def check_request(method, template, query, body):
    operation = _operation(method, template)
    declared = {
        p["name"]: p for p in operation.get("parameters", ()) if p["in"] == "query"
    }
    for name, text in query.items():
        assert name in declared, f"undeclared parameter: {name}"
        schema = declared[name]["schema"]
        _validate(schema, int(text) if schema.get("type") == "integer" else text)
    if "requestBody" not in operation:
        assert body is None, "it takes no body"
        return
    schema = operation["requestBody"]["content"]["application/json"]["schema"]
    _validate(schema, _completed(schema, body, fills=False))


def checked_reply(method, template, status, body):
    """The body with all its required fields."""
    replies = _operation(method, template)["responses"]
    assert str(status) in replies or status in _ALWAYS_POSSIBLE, f"undeclared: {status}"
    content = replies.get(str(status), {}).get("content", {}).get("application/json")
    if not content or body is None:
        return body
    _validate(
        content["schema"], whole := _completed(content["schema"], body, fills=True)
    )
    return whole
