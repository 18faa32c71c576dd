"""A journal only grows, grows in line with the work, and is followed with few requests."""

import json
import random
import threading

import pytest

from squadron_gen.runtime.journal import drivers, tail
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.progress import progress_fields, with_whole_progress
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.journal.stores import MemoryStore
from tests.support.model_server import call
from tests.support.project import eventually

CONFIRMED = """
    name: main
    tools:
      show: {description: Show, args: {n: {type: number}}, run: seq 400, confirm: true}
    steps:
      - id: fix
        spawn: {agent: anthropic, model: sonnet, task: Go, permissions: none, tools: [show]}
"""


class WorkersStore(MemoryStore):
    """Counts its reads, and cannot delete."""

    delete = None

    def read(self, prefix, without=()):
        self.reads += 1
        return super().read(prefix, without)


def test_a_pause_stores_only_what_is_new(offline, model):
    def stored_by(calls):
        model.queue(*(call("show", n=n) for n in range(calls)), "Done.")
        run = offline(CONFIRMED)
        while run.status == "halted":
            run.answer()
        results = json.dumps(model.requests[-1].messages).count("399\\n400")
        assert (run.status, results) == ("completed", calls)
        return sum(len(each.value) for each in run.store.read("").values())

    assert stored_by(40) <= 12 * stored_by(4)


def some_value(chance, depth=0):
    kind, inner = chance.randrange(3 if depth < 3 else 1), range(chance.randrange(4))
    if kind == 0:
        return chance.choice([None, 0, 1, 1.0, True, False, "", "a"])
    if kind == 1:
        return [some_value(chance, depth + 1) for _ in inner]
    keys = "keys", "keep", "add", "value"
    return {chance.choice(keys): some_value(chance, depth + 1) for _ in inner}


def test_any_progress_comes_back_exactly():
    chance = random.Random(1)
    for _ in range(200):
        stops = []
        for number in range(6):
            progress = some_value(chance)
            fields = json.loads(json.dumps(progress_fields(stops, progress)))
            stops.append({"nonce": str(number), **fields})
            restored = with_whole_progress(stops[-1], stops)["progress"]
            assert json.dumps(restored) == json.dumps(progress)


def test_a_withdrawn_decision_makes_way_for_exactly_one_other():
    store = WorkersStore()
    worker, stale, late = Journal(store), Journal(store), Journal(store)
    for name in "forged", "forged again":
        assert Journal(store).claim(Records.DECISION, "ok", by=name)
        assert worker.fetch(Records.DECISION, "ok")["by"] == name
        late.refresh()
        worker.forget(Records.DECISION, "ok")
        assert not Journal(store).refresh("decision").every(Records.DECISION)
    assert stale.claim(Records.DECISION, "ok", by="true")
    assert not worker.claim(Records.DECISION, "ok", by="second")
    # It withdraws the one that it saw, and not the one that has followed.
    late.forget(Records.DECISION, "ok")
    for journal in worker, late.refresh(), Journal(store).refresh():
        assert [each["by"] for each in journal.every(Records.DECISION)] == ["true"]


def test_heartbeats_keep_a_claim_alive_and_delete_nothing(monkeypatch):
    monkeypatch.setattr(drivers, "_LOOK_SECONDS", 0.01)
    monkeypatch.setattr(drivers, "_BEAT_SECONDS", 0)
    store = WorkersStore()
    claim = drivers.DriverClaim(Journal(store))
    claim.watch(lambda: False, threading.Event())
    eventually(lambda: len(store.read("sq-beat-")) > 2)
    claim.stop_watching()

    elsewhere = Journal(WorkersStore())
    elsewhere.put(Records.DRIVER, 1, host="another", pid=1, started=0, at=0)
    assert not drivers.look_for_driver(Journal(elsewhere.store))
    elsewhere.put(Records.BEAT, "!1", driver=1)
    assert drivers.look_for_driver(Journal(elsewhere.store))


@pytest.mark.parametrize("others", [0, 1])
def test_a_follower_makes_ten_requests_a_minute_on_cloud(monkeypatch, others):
    store, waited = WorkersStore(), []
    store.is_rate_limited = True
    monkeypatch.setattr(tail.time, "sleep", waited.append)
    follower = tail.JournalTail(journal := Journal(store))
    while sum(waited) < 60:
        Journal(store).put(Records.CHOICE, str(len(waited)), value=1)
        follower.look()
        follower.wait(others)
    assert store.reads + others * len(waited) == 10
    assert len(journal.records) == len(waited)
