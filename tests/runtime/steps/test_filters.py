"""Filters in `${...}`, through the compiler and a real shell."""

import json

import pytest


def evaluate(offline, value, expression):
    steps = [{"id": "v", "transform": "$args.v"}, {"id": "r", "transform": expression}]
    text = json.dumps({"name": "main", "args": {"v": {}}, "steps": steps})
    return offline(text, {"v": value})


@pytest.mark.parametrize(
    ("value", "filters", "expected"),
    [
        ("a b\r\n\nc\n", "lines", ["a b", "c"]),
        ("", "lines | length", 0),
        ("a\nb", "lines | first", "a"),
        ("a\nb", "lines|last", "b"),
        ('{"a": [1]}', "json", {"a": [1]}),
        ([1, "x", True], 'join(" | ")', "1 | x | true"),
        (["a", "b"], "join('}')", "a}b"),
        ("", 'default("none")', "none"),
        (0, 'default("none")', 0),
        ([], "first | default(3)", 3),
        ("abcdefgh", "truncate(6)", "abc..."),
        ("abcdef", "truncate(6)", "abcdef"),
        ("1\n2\n3\n", "tail(2)", "2\n3"),
        ([1, 2, 3], "tail(2) | join('')", "23"),
        ([{"a": {"b": 1}}, None, {"a": {"b": None}}], 'map("a.b")', [1, None, None]),
        ([], 'map("a")', []),
        ([{"n": 5}, {"n": "5"}, {"n": 6}, {}], 'where("n", 5) | length', 2),
        ([{"n": 5}, {"m": 1}], 'where("n", null)', [{"m": 1}]),
        ([{"s": "a}", "n": 1}, {"s": "b"}], 'where("s", "a}") | map("n")', [1]),
    ],
)
def test_values(offline, value, filters, expected):
    run = evaluate(offline, value, f"${{v.json | {filters}}}")
    assert run.json["steps"]["r"]["output"] == expected and not run.warnings


def test_a_value_that_a_filter_cannot_take_fails_the_step(offline):
    run = evaluate(offline, "a", "<${v.json | first}>")
    assert 'put "lines" or "json" before it' in run.json["error"]


@pytest.mark.parametrize(
    ("value", "filters", "reason"),
    [
        ([{"a": 1}, {"b": 2}], 'map("a")', 'item 1 has no "a"'),
        (["x"], 'where("a", 1)', "item 0 is text, not a map"),
        ({"a": 1}, 'map("a")', "it cannot take a map"),
        ("[]x", 'where("a", 1)', 'put "json" before it'),
    ],
)
def test_items_that_lack_the_key_fail_the_step(offline, value, filters, reason):
    assert reason in evaluate(offline, value, f"${{v.json | {filters}}}").json["error"]


def test_lines_feed_a_loop_and_stay_text_in_its_commands(offline, tmp_path):
    run = offline("""
        name: main
        env: {COLOUR: '${env.UNSET_COLOUR | default("blue")}'}
        steps:
          - {id: files, run: "printf '%s\\\\n' 'a b' '$(touch made)'"}
          - id: all
            loop:
              over: ${files.stdout | lines}
              steps:
                - id: say
                  when: ${files.stdout | lines | length} > 1
                  run: printf %s ${item | truncate(20)} $COLOUR
    """)
    assert run.output == ["a bblue", "$(touch made)blue"]
    assert not (tmp_path / "made").exists()
