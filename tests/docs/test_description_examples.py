"""The YAML examples in the schemas' descriptions work where their keys stand."""

import json
import re
from pathlib import Path

import pytest

from squadron_gen.analysis.policy.rules import read_policy
from squadron_gen.hooks.manifest import plugin_names
from squadron_gen.project.programs import Program
from squadron_gen.syntax import yaml12
from squadron_gen.syntax.diagnostics import Report
from tests.support.paths import ROOT

# The other indented blocks are messages, commands and Terraform.
YAML = re.compile(r"    (- )?\w+:\s")
# The steps that the examples read.
EARLIER = [
    {"id": name, "run": f"./{name}"}
    for name in ("make", "fix", "test", "title", "answer")
]


def descriptions(node, pointer):
    children = enumerate(node) if isinstance(node, list) else node.items()
    for key, child in children:
        if isinstance(child, dict | list):
            yield from descriptions(child, f"{pointer}/{key}")
        elif key == "description":
            yield pointer, child


def examples(name):
    schema = json.loads((ROOT / f"schemas/{name}.schema.json").read_text())
    found = [
        pytest.param(pointer, yaml12.load(block), id=pointer)
        for pointer, text in descriptions(schema, "")
        for block in text.split("\n\n")
        if YAML.match(block)
    ]
    assert found
    return found


def with_step(step):
    return {"steps": [*EARLIER, {"id": "example", **step}]}


def pipeline_around(pointer, example):
    """The top-level keys that put the example in its place."""
    match pointer.replace("/properties", "").removeprefix("/$defs").split("/")[1:]:
        case _ if isinstance(example, list):
            return {"steps": example}
        case ["secrets"]:
            step = {"run": "./sign", "permissions": "sandboxed", **example}
            return {"secrets": ["SIGNING_KEY"], **with_step(step)}
        case [_]:
            return example
        case ["deploy", _]:
            return {"deploy": example}
        case ["step", "restart"]:
            return with_step({"run": "./example", **example})
        case ["step", "squash"]:
            return {"params": {"slice": "101"}, "steps": [example]}
        case ["step" | "wait", _] | ["spawn", "fallback"]:
            return with_step(example)
        case ["spawn" | "prompt", *_]:
            return with_step({"spawn": {"task": "Fix it.", **example}})
        case ["gate", _]:
            return with_step({"gate": {"prompt": "Go on?", **example}})
        case ["tool", _]:
            tool = {"description": "Ship it.", "run": "./ship", **example}
            return {"tools": {"ship": tool}}
        case ["server", _]:
            return {"mcp": {"tracker": {"command": "tracker", **example}}}
    pytest.fail(f"say where the example of {pointer} stands in a pipeline")


@pytest.mark.parametrize(("pointer", "example"), examples("pipeline"))
def test_an_example_compiles(here, pointer, example):
    pipeline = {
        "name": "example",
        "agent": "anthropic",
        "args": {"label": "bug", "depth": 1},
        "steps": EARLIER,
        **pipeline_around(pointer, example),
    }
    here.write("Fix it.", "prompts/fix.md")
    here.write(json.dumps(pipeline), "example.json")
    assert Program(Path("example.json")).entry.name


@pytest.mark.parametrize(("pointer", "example"), examples("policy"))
def test_an_example_of_a_rule_is_read(here, pointer, example):
    rule = {"name": "example", "require": {"approval": True}, **example}
    here.write(json.dumps({"rules": [rule]}), "policy.json")
    report = Report()
    assert len(read_policy(Path("policy.json"), report)) == 1
    assert not report.failed


@pytest.mark.parametrize(("pointer", "example"), examples("events"))
def test_an_example_of_bindings_is_read(here, pointer, example):
    here.write(json.dumps(example), "events.json")
    assert list(plugin_names(Path("events.json"))) == example["plugins"]
