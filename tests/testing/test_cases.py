"""A test's `cases`, `-k` and `--json`, with no agent."""

import json

import pytest

PIPELINE = """\
name: main
args: {a: {type: number, default: 0}, b: {default: none}}
steps:
  - {id: ask, spawn: Say}
  - {id: out, when: $args.a < 9, transform: '${args.a} ${args.b} ${ask.stdout}'}
"""
TESTS = """\
pipeline: ../main.yaml
tests:
  - name: joins
    cases: data/all.jsonl
    args: {b: shared}
    mocks: {spawn: {ask: {output: hi}}}
    assert: {steps: {ask: {runs: 1}, out: completed}}
  - {name: real, live: true, cases: data/all.jsonl}
"""
FILE = "tests/data/all.jsonl"
CASES = [
    {"name": "One", "args": {"a": 1}, "assert": {"output": "1 shared hi"}},
    {"args": {"b": "é\u2028"}, "assert": {"output": "0 é\u2028 hi"}},
    {
        "mocks": {"spawn": {"ask": {"output": "ho"}}},
        "assert": {"output": "0 shared ho"},
    },
    {"name": "wrong", "assert": {"output": "other"}},
    {"name": "breaks the test's own", "args": {"a": 9}, "assert": {"output": "hi"}},
]


@pytest.fixture(autouse=True)
def files(here):
    here.write(PIPELINE)
    here.write(TESTS, "tests/main.test.yaml")
    here.write("\n".join(json.dumps(each, ensure_ascii=False) for each in CASES), FILE)


@pytest.mark.parametrize("start, end", [("", "\n"), ("\ufeff", " \r\n")])
def test_each_line_is_a_test(here, start, end):
    lines = (here / FILE).read_text().split("\n")
    (here / FILE).write_bytes((start + end.join([*lines, "", ""])).encode())
    done = here.sq("test", "--json", "--junit", "out.xml", code=1)
    assert [(each["name"], each["status"]) for each in done.json["tests"]] == [
        ("joins: One", "passed"),
        ("joins: line 2", "passed"),
        ("joins: line 3", "passed"),
        ("joins: wrong", "failed"),
        ("joins: breaks the test's own", "failed"),
        ("real", "skipped"),
    ]
    assert f"({FILE}:4)" in done.stderr and "against" not in done.json
    assert done.stderr.endswith("2 failed, 1 skipped, 3 passed\n")
    assert (here / "out.xml").read_text().count("<skipped ") == 1


def test_k_chooses_tests_and_cases(here):
    done = here.sq("test", "--json", "-k", "joins: one", "-k", "S: LINE 3")
    assert [each["name"] for each in done.json["tests"]] == [
        "joins: One",
        "joins: line 3",
    ]
    assert 'no test or case has "zz"' in here.sq("test", "-k", "zz", code=1).stderr


GOOD = '{"name": "x", "assert": {"output": 1}}\n'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("\n", "has no cases"),
        ('[\n{"assert": {}}\n]', ":1:1: error: this line is not one JSON object"),
        (GOOD + "{'args': 1}", ":2:2: error: invalid JSON"),
        (GOOD + '{"args": {"a": NaN}}', ":2:16: error: JSON has no NaN"),
        ('{"assert": {"output": [-Infinity]}}', "JSON has no -Infinity"),
        (GOOD + GOOD, 'the name "x" is already used on line 1'),
        (GOOD + '{"expected": 1}', ':2:2: error: unknown key "expected" in a case'),
        (GOOD + '{"args": {"a": 1}}', ":2:1: error: this case asserts nothing"),
        (GOOD + '{"args": {"aa": 1}}', ':2:11: error: nothing reads the argument "aa"'),
        ('{"assert": {"steps": {"uot": "failed"}}}', 'no step is called "uot"'),
        ('{"assert": {"outpt": 1}}', 'did you mean "output"?'),
    ],
)
def test_a_fault_is_named_at_its_line(here, text, said):
    here.write(text, FILE)
    assert said in here.sq("test", code=1).stderr


def test_a_test_needs_cases_or_an_assertion(here):
    here.write("pipeline: ../main.yaml\ntests: [{name: a}]", "tests/main.test.yaml")
    assert 'needs "assert"' in here.sq("test", code=1).stderr
