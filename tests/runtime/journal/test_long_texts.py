"""A very long text is written in pieces, and reads back whole."""

import json
import tracemalloc

import pytest

from squadron_gen.common.json_pieces import json_pieces
from squadron_gen.common.limits import MIB
from squadron_gen.runtime.approvals.forms import form_description, form_schema
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.journal.stores import MemoryStore
from squadron_gen.runtime.values.gate import Field, Gate

LONG = '\ufffd"\\\n\0\U0001f600\udc80a' * (MIB // 4 + 1)


@pytest.mark.parametrize("options", [{}, {"indent": 2, "ensure_ascii": False}])
@pytest.mark.parametrize(
    "value", [LONG, {"a": [LONG, 1, (LONG[1:], None)], "b": LONG[2:]}, {}], ids=type
)
def test_the_pieces_are_the_encoders_text(value, options):
    encoder = json.JSONEncoder(**options)
    is_same = "".join(json_pieces(value, encoder)) == encoder.encode(value)
    assert is_same


@pytest.mark.parametrize("size", [74_980, 112_480, 449_850, 450_000, 570_000])
@pytest.mark.parametrize(
    "unit", ["abcdefg", '"', "\\a\n", "\U0001f600\udc80"], ids=ascii
)
def test_a_record_in_parts_reads_back(size, unit):
    text = (unit * size)[:size]
    Journal(store := MemoryStore()).put(Records.CHOICE, "a", value=text)
    is_same = Journal(store).refresh().get(Records.CHOICE, "a")["value"] == text
    assert is_same
    sent = [json.dumps(each.value)[1:-1] for each in store.read("").values()]
    assert max(map(len, sent)) <= 450_000


def test_the_larger_parts_of_an_earlier_release_read_back():
    store, journal = MemoryStore(), Journal()
    text = json.dumps(journal.put(Records.CHOICE, "a", value="x" * 3_000_000))
    store.create("sq-part-ab-0", text[:2_000_000])
    store.create("sq-part-ab-1", text[2_000_000:])
    head = {"format": 1, "parts": ["sq-part-ab-", 2]}
    store.create(journal.key(Records.CHOICE, "a"), json.dumps(head))
    assert len(Journal(store).fetch(Records.CHOICE, "a")["value"]) == 3_000_000


@pytest.mark.parametrize("unit", ["\U0001f600", "`", '"'], ids=ascii)
def test_a_form_is_cut_to_fit(unit):
    text = unit * 300_000
    fields = [Field("name", description=text, default=text), Field("other")]
    gate = Gate(address="a", id="a", prompt=text, preview=text, input_fields=fields)
    about, schema = form_description(gate, text), form_schema(gate)
    for value in about, schema:
        assert len(json.dumps(json.dumps(value))) <= 450_002
    assert about.count(unit * 1000) >= 3
    assert {"name", "other"} <= schema["properties"].keys()


def test_writing_a_record_holds_no_second_copy_of_its_text():
    class Forgetful(MemoryStore):
        def create(self, key, value):
            return True

    text = "\ufffd" * (10 * MIB)
    tracemalloc.start()
    try:
        Journal(Forgetful()).put(Records.CHOICE, "a", value=text)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    # Escaped, it is 60 MiB.
    assert peak < 40 * MIB
