"""The quick check of a schema gives the answers of `jsonschema`."""

import copy
import json
import math
import random
from functools import partial

import jsonschema_rs
import pytest
import yaml
from referencing.jsonschema import DRAFT202012

from squadron_gen.syntax import schema
from tests.support.paths import ROOT

NAMES = ["pipeline", "test", "policy", "events"]
VALUES = [
    *(None, True, False, 0, 1, -1, 1.0, 0.5, 101, 10**30, math.inf, math.nan),
    *("", "a", "{a}", "5m", "1h 30m", "5m\n", "true"),
    *([], [None], ["a"], [{}], [[]], {}, {"a": None}, {"a": 1, "b": "c"}),
]


# Rust's rules refuse these in places, and `jsonschema` then has the last word.
MAY_BE_REFUSED = (math.inf, math.nan, "5m\n")


def subschemas(rule):
    if isinstance(rule, dict):
        yield rule
        for inner in DRAFT202012.subresources_of(rule):
            yield from subschemas(inner)


def quick_check(rule, root):
    """For one part of a schema, whose references still lead into the whole."""
    whole = schema._allowing_nulls(root | {"$id": "urn:whole"})
    whole["$defs"] = whole["$defs"] | {"part": schema._allowing_nulls(rule)}
    start = {"$ref": "urn:whole#/$defs/part", "$defs": {"whole": whole}}
    return jsonschema_rs.Draft202012Validator(start).is_valid


@pytest.mark.parametrize("name", NAMES)
def test_each_part_of_a_schema_agrees_on_values_of_every_kind(name):
    root, explaining = json.loads(schema.schema_text(name)), schema._validator(name)
    answers = set()
    for rule in subschemas(root):
        # With "$schema", the standard rules for null would replace ours.
        own = {key: item for key, item in rule.items() if key != "$schema"}
        fits = quick_check(own, root)
        keys = [*rule.get("properties", ()), *rule.get("required", ())]
        maps = [dict.fromkeys(keys, value) for value in (None, "a", 1)]
        for value in [*VALUES, *rule.get("enum", ()), *maps]:
            expected = not any(explaining.descend(value, own))
            if not (expected and value in MAY_BE_REFUSED):
                assert fits(value) == expected, (value, rule)
            answers.add(expected)
    assert answers == {True, False}


def places(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.parametrize(
    "file", sorted(ROOT.glob("examples/*.yaml")), ids=lambda file: file.name
)
def test_an_example_with_one_value_replaced_gets_the_same_answer(file):
    name = "test" if ".test." in file.name else "pipeline"
    fits, chance = partial(schema._fits, name=name), random.Random(file.name)
    whole = yaml.safe_load(file.read_text())
    assert fits(whole)
    for _ in range(25):
        holder, key = chance.choice(list(places(edited := copy.deepcopy(whole))))
        holder[key] = value = chance.choice(VALUES)
        expected = schema._validator(name).is_valid(edited)
        if not (expected and value in MAY_BE_REFUSED):
            assert fits(edited) == expected
