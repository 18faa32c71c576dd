"""A journal is read whole, however small the server's pages are."""

import uuid
from types import SimpleNamespace

import pytest

from squadron_gen.runtime.journal import prefect_store as input_store

KEYS = [f"sq-{kind}-{n:x}" for kind in ("step", "gate") for n in range(225)]


@pytest.mark.parametrize("cap", [2, 200, 225, 10**9])
@pytest.mark.parametrize("most_excluded", [60, 20_000])
def test_every_record_arrives(monkeypatch, cap, most_excluded):
    def serve(run, prefix, limit, excluded):
        assert len(excluded) <= most_excluded
        keys = [k for k in KEYS if k.startswith(prefix) and k not in excluded]
        page = keys[: min(limit, cap)]
        return [SimpleNamespace(key=key, value="", created=None) for key in page]

    monkeypatch.setattr(input_store, "_MOST_EXCLUDED", most_excluded)
    client = SimpleNamespace(api_url="", filter_flow_run_input=serve)
    store = input_store.InputStore(client, uuid.uuid4())
    assert store.read("sq-").keys() == set(KEYS)
    assert store.read("sq-", without=set(KEYS[:300])).keys() == set(KEYS[300:])
