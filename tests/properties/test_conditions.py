"""Compiled conditions agree with the language's rules, written out here as tables."""

import json
import operator
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import scanners

NAN = float("nan")
# Each value's JSON, whether it is true alone, and what it is as a number.
VALUES = {
    "absent": (None, False, NAN),
    "null": ("null", False, 0),
    "no": ("false", False, 0),
    "yes": ("true", True, 1),
    "zero": ("0", False, 0),
    "one": ("1", True, 1),
    "five": ("5", True, 5),
    "blank": ('""', False, 0),
    "zero-text": ('"0"', False, 0),
    "five-text": ('"5"', True, 5),
    "padded": ('" 5.0 "', True, 5),
    "true-text": ('"true"', True, NAN),
    "false-text": ('"false"', False, NAN),
    "word": ('"abc"', True, NAN),
}
ALONE = {"empty-list": ("[]", False), "list": ("[0]", True), "empty-map": ("{}", True)}
ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def is_equal(left, right):
    nothing = [name in ("absent", "null") for name in (left, right)]
    if any(nothing):
        return all(nothing)
    if {left, right} in ({"yes", "true-text"}, {"no", "false-text"}):
        return True
    if all(VALUES[name][0].startswith('"') for name in (left, right)):
        return left == right
    return VALUES[left][2] == VALUES[right][2]


def condition(chance, depth=0):
    """Its text, its truth, and how tightly it binds."""

    def reference(name):
        # A completed step has to have the field.
        return "$skipped.json.any" if name == "absent" else f"$v.json.{name}"

    def operand(name):
        return chance.choice([reference(name), VALUES[name][0] or reference(name)])

    def part(tightness):
        text, truth, own = condition(chance, depth + 1)
        return (text if own >= tightness else f"({text})"), truth

    kind = chance.randrange(6 if depth < 3 else 3)
    left, right = chance.choices(list(VALUES), k=2)
    if kind == 0:
        name, (_, truth, *_) = chance.choice([*VALUES.items(), *ALONE.items()])
        return reference(name), truth, 3
    if kind == 1:
        sign = chance.choice(["==", "!="])
        return (
            f"{operand(left)} {sign} {operand(right)}",
            is_equal(left, right) == (sign == "=="),
            3,
        )
    if kind == 2:
        sign = chance.choice(list(ORDERINGS))
        truth = ORDERINGS[sign](VALUES[left][2], VALUES[right][2])
        return f"{operand(left)} {sign} {operand(right)}", truth, 3
    if kind == 3:
        text, truth = part(2)
        return f"!{text}", not truth, 2
    (a, first), (b, second) = part(5 - kind), part(5 - kind)
    return (
        (f"{a} && {b}", first and second, 1)
        if kind == 4
        else (f"{a} || {b}", first or second, 0)
    )


def test_random_conditions(offline):
    chance = random.Random(0)
    made = [condition(chance)[:2] for _ in range(1000)]
    data = {
        name: json.loads(row[0]) for name, row in (VALUES | ALONE).items() if row[0]
    }
    steps = [
        {"id": f"s{n}", "when": text, "transform": "ran"}
        for n, (text, _) in enumerate(made)
    ]
    sources = [
        {"id": "v", "transform": data},
        {"id": "skipped", "when": False, "run": "ls"},
    ]
    statuses = offline(json.dumps({"name": "main", "steps": sources + steps})).statuses
    assert [
        (text, statuses[f"s{n}"] == "completed") for n, (text, _) in enumerate(made)
    ] == made


PIECES = [
    "§",
    "$",
    "${",
    "$(",
    "$((",
    "<<",
    "<<'E'\n",
    "E\n",
    "a.b",
    "&&",
    "==",
    *"'\"`\\\n(){}#|! ",
]


@settings(derandomize=True, max_examples=500, database=None, deadline=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_the_scanners_take_any_text(text):
    scanners.check(text)
