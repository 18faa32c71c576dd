"""`in` and `matches`, in a run and in all that reads a condition without one."""

import json

import pytest

from tests.support.diffs import risks_of
from tests.support.policies import ASK, push, violations

ISSUE = {
    "title": "Fix: crash\nin 3.10 \ud83d",
    "names": ["bug", "p1", 7],
    "labels": [{"name": "debug", "hot": False}, {"name": "p1"}],
    "state": "open",
    "none": None,
}
CONDITIONS = {
    '"bug" in $i.json.names': True,
    '"bu" in $i.json.names': False,
    '"7" in $i.json.names': True,
    '"bug" in ${i.json.labels | map("name")}': False,
    '"debug" in ${i.json.labels | map("name")}': True,
    "$i.json.labels.1 in $i.json.labels": True,
    '"crash" in $i.json.title': True,
    '"state" in $i.json': True,
    '"open" in $i.json': False,
    '"bug" in $i.json.none': False,
    "$i.json.none in $i.json.title": False,
    '"bug" in $skipped.json.names': False,
    '!("bug" in $i.json.names) || !"x" in $i.json.names': True,
    '$i.json.state in [open, "a, b]",] && ($i.json.names.2 in [1,7])': True,
    "$i.json.state in []": False,
    "$i.json.absent in [null, open]": True,
    '"${i.json.state}ed" in [opened]': True,
    "$i.json.state == [a,b] || $i.json.state == in": False,
    '$i.json.title matches "^Fix"': True,
    '$i.json.title matches "^fix"': False,
    '$i.json.title matches "(?i)^fix"': True,
    '$i.json.title matches "crash$"': False,
    '$i.json.title matches "(?m)crash$"': True,
    r'$i.json.title matches "\d\.\d{2}\b"': True,
    r"$i.json.title matches '^\p{Lu}'": True,
    r'$i.json.names matches "^p\d$"': True,
    '$i.json.none matches ""': False,
    r'$version matches "^3\.10$"': True,
    '"3.10" in $version': True,
    '"a" in "abc" && "abc" matches "c$"': True,
    '${i.json.labels | where("hot", true)}': False,
    '${i.json.labels | where("name", "p1")}': True,
    '${i.json.none | default("") | lines}': False,
}


def pipeline(*steps, **keys):
    return json.dumps({"name": "main", "args": {"i": {}}, "steps": steps, **keys})


def test_outcomes(offline):
    steps = [
        {"id": "i", "transform": "$args.i"},
        {"id": "version", "run": "echo 3.10"},
        {"id": "skipped", "when": "!$args.i", "run": "true"},
        *(
            {"id": f"s{n}", "when": when, "transform": "1"}
            for n, when in enumerate(CONDITIONS)
        ),
    ]
    run = offline(pipeline(*steps), {"i": ISSUE})
    assert run.status == "completed", run.json["error"]
    ran = [run.statuses[f"s{n}"] == "completed" for n in range(len(CONDITIONS))]
    assert dict(zip(CONDITIONS, ran, strict=True)) == CONDITIONS


@pytest.mark.parametrize("pattern", ["^(a+)+$", "^(a|aa)*$", r"(\w+\s?)*;", "a*a*a*b"])
def test_no_text_makes_a_pattern_backtrack(offline, pattern):
    step = {"id": "s", "when": f'$args.i matches "{pattern}"', "transform": "1"}
    run = offline(pipeline(step), {"i": "a" * 500_000 + "!"})
    assert (run.status, run.statuses) == ("completed", {"s": "skipped"})


@pytest.mark.parametrize(
    ("when", "error"),
    [
        ('"bug" in $i.json.tags', "${i.json.tags} has no value"),
        ('!($i.json.body matches "x")', "${i.json.body} has no value"),
        ('"p1" in $args.i.labels', "cannot look through a list of maps"),
        ('"a" in ${i.json.labels | map("colour")}', 'item 0 has no "colour"'),
    ],
)
@pytest.mark.parametrize("place", ["when", "arm", "restart"])
def test_a_test_that_cannot_be_told_fails_its_step(offline, when, error, place):
    inner = {"id": "t", "transform": "1"}
    step = {
        "when": {"when": when, "transform": "1"},
        "arm": {"branch": {"conditions": [{"when": when, "steps": [inner]}]}},
        "restart": {"transform": "1", "restart": {"step": "i", "when": when}},
    }[place]
    steps = {"id": "i", "transform": "$args.i"}, {"id": "s", **step}
    run = offline(pipeline(*steps), {"i": ISSUE})
    assert run.statuses["s"] == "failed" and error in run.json["error"]


@pytest.mark.parametrize(
    ("when", "is_proved"),
    [
        ("$ask.status in [completed]", True),
        ("$ask.status in [completed, skipped]", False),
        ('$ask.status matches "^comp"', True),
        ('$ask.status matches "ed$"', False),
        ('"ok" in $ask.comment', False),
    ],
)
def test_a_policy_sees_through_them(here, when, is_proved):
    rule = "{name: r, steps: {run: git push}, require: {approval: true}}"
    assert bool(violations(here, rule, ASK, push(when))) != is_proved


def test_diff_and_viz_show_them(here):
    agent = "{id: sort, spawn: Sort}"
    narrow = push("$sort.json.kind in [docs]")
    wide = push('$sort.json.kind in [docs, code] || $sort.json.why matches "\\d"')
    assert risks_of(here, [agent, narrow], [agent, wide])
    assert '$sort.json.kind in ["docs","code"]' in here.sq("diff", "main.yaml").stdout
    assert "$sort.json.why matches" in here.sq("viz", "main.yaml").stdout


@pytest.mark.parametrize("test", ["${none.stdout | lines}", "${list.json}"])
@pytest.mark.parametrize("sign", ["", "!"])
def test_an_older_run_keeps_what_it_made_of_an_empty_list(
    offline, monkeypatch, test, sign
):
    def step(name):
        return {"id": name, "when": sign + test, "run": f"echo {name} >> log"}

    lists = {"id": "none", "run": "true"}, {"id": "list", "run": "echo []"}
    gates = ({"id": name, "gate": "Go"} for name in ("ask", "again"))
    text = pipeline(*lists, step("before"), next(gates), step("after"), next(gates))
    with monkeypatch.context() as earlier:
        rules = "squadron_gen.runtime.steps.flow_values.reads_by_earlier_rules"
        earlier.setattr(rules, lambda: True)
        run = offline(text, {"i": 1}, edition=1)
    assert run.answer().answer().status == "completed"
    assert run.lines() == (["after"] if sign else ["before"])
