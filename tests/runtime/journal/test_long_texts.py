"""A very long text is written in pieces, and reads back whole."""

import json
import tracemalloc

import pytest

from squadron_gen.common.json_pieces import json_pieces
from squadron_gen.common.limits import MIB
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.journal.stores import MemoryStore

LONG = '\ufffd"\\\n\0\U0001f600\udc80a' * (MIB // 4 + 1)


@pytest.mark.parametrize("options", [{}, {"indent": 2, "ensure_ascii": False}])
@pytest.mark.parametrize(
    "value", [LONG, {"a": [LONG, 1, (LONG[1:], None)], "b": LONG[2:]}, {}], ids=type
)
def test_the_pieces_are_the_encoders_text(value, options):
    encoder = json.JSONEncoder(**options)
    is_same = "".join(json_pieces(value, encoder)) == encoder.encode(value)
    assert is_same


@pytest.mark.parametrize("size", [1_999_800, 2_000_000, 4_000_000, 4_500_000])
def test_a_record_in_parts_reads_back(size):
    text = ("abcdefg" * size)[:size]
    Journal(store := MemoryStore()).put(Records.CHOICE, "a", value=text)
    is_same = Journal(store).refresh().get(Records.CHOICE, "a")["value"] == text
    assert is_same
    assert max(len(each.value) for each in store.read("").values()) <= 2_000_000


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
