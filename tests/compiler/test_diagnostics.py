"""Each file under cases/diagnostics stands beside what `validate` says of it."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from jsonschema import Draft202012Validator

from squadron_gen.cli import squadron
from squadron_gen.compiler.loading import load_pipeline
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.syntax.schema import schema_text
from tests.support.oversized import bomb, nested

CASES = Path(__file__).parent.parent / "cases" / "diagnostics"


@pytest.mark.parametrize(
    "path", sorted(CASES.glob("*.yaml")), ids=lambda path: path.stem
)
def test_case(path, monkeypatch):
    monkeypatch.chdir(CASES)
    result = CliRunner().invoke(
        squadron, ["validate", path.name], standalone_mode=False, catch_exceptions=False
    )
    expected = path.with_suffix(".stderr").read_text()
    assert result.stderr == expected
    assert result.return_value == (1 if ": error: " in expected else 0)


def messages(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    load_pipeline(path, report := Report())
    return "\n".join(found.render() for found in report.sorted())


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.yaml", "", "the file must be a map, not empty"),
        (
            "a.yaml",
            "steps: [{id: a, run: ls}]",
            'a.yaml:1:1: error: the file needs "name"',
        ),
        ("a.yaml", "- 1", "the file must be a map, not a list"),
        ("a.yaml", "name: a\nsteps:\n\t- id: a", "a.yaml:3:1: error: a tab is used"),
        ("a.yaml", "name: é\x07\nsteps: []", "a.yaml:1:8: error: YAML does not allow"),
        ("a.yaml", "name: a\nsteps: []\n---\nname: b", "a second YAML document"),
        (
            "a.yaml",
            "name: é\nsteps: []".encode("latin-1"),
            "is not UTF-8 text (line 1)",
        ),
        ("a.yaml", "name: a\nsteps: []".encode("utf-16"), "is not UTF-8 text"),
        ("a.yaml", "name: &a [*a]", 'no finished anchor is called "a"'),
        ("a.yaml", bomb(), "more than 1,000,000 values"),
        ("a.yaml", "a: " + "[" * 200 + "]" * 200, "nested more than 150 levels"),
        ("a.yaml", "#" * (5 * 2**20 + 1), "larger than 5 MiB"),
        (
            "a.yaml",
            "name: a\nsteps:\n" + "- dispatch: {prompt: x}\n" * 10_001,
            "10,000 steps",
        ),
        ("a.json", nested(21), "more than 20 levels"),
        ("a.json", '{"name": "a",\n "steps": [],}', "a.json:2:1"),
        ("a.json", '{"name": "a",\n"name": "b", "steps": []}', "on line 1 and line 2"),
        ("a.json", "[" * 50_000, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_are_named(tmp_path, name, content, expected):
    assert expected in messages(tmp_path / name, content)


@pytest.mark.parametrize(
    ("wrap", "depth"),
    [
        (lambda step: {"parallel": {"branches": {"a": [step]}}}, 35),
        (lambda step: {"loop": {"over": 1, "steps": [step]}}, 47),
        (lambda step: {"fan_out": {"models": ["opus"], "inner": step}}, 72),
    ],
)
def test_steps_nested_as_deep_as_a_file_may_be_are_refused(tmp_path, wrap, depth):
    step = {"run": "true"}
    for _ in range(depth):
        step = wrap(step)
    text = json.dumps({"name": "a", "steps": [step]})
    assert "more than 20 levels" in messages(tmp_path / "a.json", text)


def test_twenty_levels_run(offline):
    assert offline(nested(20)).status == "completed"


def test_sub_pipelines_count_towards_the_step_limit(tmp_path):
    for level in range(5):
        action = {"pipeline": f"p{level - 1}.json"} if level else {"run": "echo"}
        steps = [{"id": f"s{n}", **action} for n in range(10)]
        found = messages(
            tmp_path / f"p{level}.json", json.dumps({"name": "p", "steps": steps})
        )
        assert ("10,000 steps" in found) == (level >= 3)


def test_the_schema_is_valid_and_describes_every_key():
    schema = json.loads(schema_text("pipeline"))
    Draft202012Validator.check_schema(schema)

    def undescribed(node):
        if isinstance(node, dict):
            keys = (
                node.get("properties", {})
                if node.get("additionalProperties") is False
                else {}
            )
            yield from (
                key for key, value in keys.items() if "description" not in value
            )
        for inner in (
            node.values()
            if isinstance(node, dict)
            else node if isinstance(node, list) else ()
        ):
            yield from undescribed(inner)

    assert list(undescribed(schema)) == []


def test_each_of_a_flood_of_mistakes_has_its_own_place(tmp_path):
    rows = "      echo ${env.A} ${biuld.json} ${biuld.json}\n" * 100
    (path := tmp_path / "a.yaml").write_text(
        f"name: a\nsteps:\n  - id: build\n    run: |\n{rows}"
    )
    load_pipeline(path, report := Report())
    found = report.sorted()
    assert [(each.span.line, each.span.column) for each in found] == [
        (line, column) for line in range(5, 105) for column in (21, 35)
    ]
    assert found[0].hint == 'did you mean "build"?'
    assert found[-1].hint.startswith("check the spelling")
