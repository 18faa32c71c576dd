"""Secrets reach steps, and nothing that is written."""

import html
import json
from urllib.parse import quote, quote_plus

import pytest

from squadron_gen.project.programs import Invalid
from squadron_gen.runtime.masking import Masker
from squadron_gen.runtime.output_stream import OutputStream

CHILD = "name: child\nsteps: [{id: a, run: 'printf %s \"$TOKEN\" > seen; cat seen'}]"


@pytest.mark.parametrize(
    "secret", ['{"password": "48291736"}', "48291736", '[\n  "48291736"\n]']
)
def test_a_secret_that_is_json_is_masked_all_the_same(offline, monkeypatch, secret):
    monkeypatch.setenv("TOKEN", secret)
    run = offline("""
        name: main
        secrets: [TOKEN]
        steps:
          - {id: whole, run: printenv TOKEN}
          - id: inside
            run: printf '{"a":%s}' "$TOKEN"
    """)
    assert run.json["steps"]["whole"]["output"] == "***"
    assert "48291736" not in str(run.store.read(""))


def test_parsed_replies_are_masked():
    mask = Masker(['{"a": 1}', "48291736"])
    assert mask({"x": {"a": 1}, "y": [48291736, 7]}) == {"x": "***", "y": ["***", 7]}


SECRET = "k/9+ é'<\"=😀"


@pytest.mark.parametrize(
    "printed",
    [
        json.dumps(SECRET).replace("/", "\\/"),
        json.dumps(SECRET, ensure_ascii=False).replace("<", "\\u003C"),
        json.dumps(json.dumps(SECRET).replace("/", "\\/")[1:-1]),
        f'"{quote(SECRET, safe="")}"',
        f'"{quote_plus(SECRET)}"',
        f'"{html.escape(SECRET)}"',
    ],
)
def test_an_escaped_secret_is_masked_in_the_log(printed):
    lines = []
    transcript = OutputStream(0, Masker([SECRET]), lines.append)
    for byte in b"x" * 30_000, *(bytes([each]) for each in printed.encode()):
        transcript.feed(byte)
    transcript.close()
    assert "".join(lines).lstrip("x") == '"***"'


def test_a_secret_split_between_reads_is_masked():
    lines = []
    transcript = OutputStream(0, Masker(["swordfish"]), lines.append)
    for data in b"x" * 30_000 + b"sword", b"fish\n":
        transcript.feed(data)
    transcript.close()
    assert "".join(lines) == "x" * 30_000 + "***"


def test_a_dotenv_secret_follows_a_step_into_another_folder(offline):
    text = "name: main\nsecrets: [TOKEN]\nsteps: [{id: a, pipeline: {file: sub/child.yaml, cwd: sub}}]"
    run = offline(text, files={".env": "TOKEN=swordfish", "sub/child.yaml": CHILD})
    assert (run.output, run.lines("sub/seen")) == ("***", ["swordfish"])


@pytest.mark.parametrize(
    "rest",
    [
        "secrets: [TOKEN]\nenv: {COPY: '${env.TOKEN}'}\nsteps: [{id: a, when: $env.COPY, run: echo}]",
        "steps: [{id: a, transform: $env.TOKEN}, {id: b, pipeline: child.yaml}]",
        "secrets: [TOKEN]\ncwd: ${env.TOKEN}\nsteps: []",
    ],
)
def test_a_secret_or_its_copy_cannot_be_read_outside_a_task(offline, rest):
    with pytest.raises(Invalid, match="would be stored"):
        offline(
            f"name: main\n{rest}", files={"child.yaml": f"secrets: [TOKEN]\n{CHILD}"}
        )
