"""What a person approves is shown whole, with nothing that could hide a part of it."""

import pytest

from squadron_gen.cli.output.gate_prompt import describe_gate
from squadron_gen.common.invisible import visible
from squadron_gen.runtime.approvals.forms import form_description, form_schema
from squadron_gen.runtime.hosting import artifacts
from squadron_gen.runtime.hosting import events as event_publisher
from squadron_gen.runtime.values.gate import Field, Gate

HIDING = "pay \u202eevil\u200b"
SHOWN = r"pay \u202eevil\u200b"


@pytest.mark.parametrize(
    "text",
    [
        "Tabs\tand\r\nlines, déja\u0300 vu\u00a0!",
        "שלום مرحبا 日本語 한국어 Привет",
        "می\u200cخواهم",
        "क्\u200dष ශ්\u200dරී",
        "ภาษา\u200bไทย",
        "葛\U000e0100",
        "👨\u200d👩\u200d👧 👩🏽\u200d💻 ❤\ufe0f\u200d🔥 🏳\ufe0f\u200d🌈 1\ufe0f\u20e3 🇳🇿",
        "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
    ],
    ids=range(8),
)
def test_ordinary_writing_and_emoji_stay_readable(text):
    assert visible(text) == text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\u2066b\u2069\u200f\u061c", r"a\u2066b\u2069\u200f\u061c"),
        ("rm\u200d -\u200cf\ufeff\xad\u3164", r"rm\u200d -\u200cf\ufeff\xad\u3164"),
        ("ok\U000e0041", r"ok\U000e0041"),
        ("🏴\U000e0072\U000e007f", r"🏴\U000e0072\U000e007f"),
        ("❤\ufe0f\ufe0f\ufe01", "❤\ufe0f" + r"\ufe0f\ufe01"),
        ("می\u200c\u200c", "می\u200c" + r"\u200c"),
        ("rm x\rls\x08\u2028", r"rm x\rls\x08\u2028"),
    ],
    ids=range(7),
)
def test_what_cannot_be_seen_becomes_an_escape(text, shown):
    assert visible(text) == shown


def test_every_view_of_a_gate_shows_the_escapes():
    gate = Gate(
        address="ship",
        id="ship",
        prompt=HIDING,
        preview={"argument": HIDING},
        items=[HIDING],
        input_fields=[Field("why", label=HIDING, description=HIDING)],
    )
    for view in describe_gate(gate), form_description(gate, None):
        assert view.count(SHOWN) == 3
    field = form_schema(gate)["properties"]["why"]
    assert field["title"] == SHOWN and field["description"].startswith(SHOWN)
    assert "\u202e" not in artifacts.inline(HIDING)
    assert event_publisher._brief(HIDING) == SHOWN


def test_a_terminal_drops_a_gates_colours_but_shows_its_other_controls():
    gate = Gate(address="a", id="a", prompt="\x1b[31mrm x\x1b[0m\x1b[2K\rls")
    assert describe_gate(gate).endswith(r"rm x\x1b[2K\rls")
