"""Tell the terminal how far agents are that work on other machines."""

import threading
import time
from contextlib import suppress

from squadron_gen.runtime.backend.input_store import InputStore
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import MeterRecord, Records
from squadron_gen.runtime.journal.stores import PrefectUnavailable
from squadron_gen.runtime.reporting import Reporter
from squadron_gen.runtime.result import usage_from_json

_LOOK_SECONDS, _CLOUD_LOOK_SECONDS = 2, 8


class MeterWatch:
    """However many threads ask, it makes one request for all of them."""

    def __init__(self, store: InputStore, reporter: Reporter) -> None:
        self._store, self._reporter = store, reporter
        self._pause = _CLOUD_LOOK_SECONDS if store.is_rate_limited else _LOOK_SECONDS
        self._latest: dict[str, MeterRecord] = {}
        self._lock, self._due = threading.Lock(), 0.0

    def readings(self) -> dict[str, MeterRecord]:
        """By execution. Empty unless a person is watching."""
        with self._lock, suppress(PrefectUnavailable):
            if self._reporter.is_live and time.monotonic() >= self._due:
                self._due = time.monotonic() + self._pause
                fresh = Journal(self._store).refresh(Records.METER)
                self._store.known |= fresh.records.keys()
                self._latest = self._latest | {
                    meter["execution"]: meter for meter in fresh.every(Records.METER)
                }
        return self._latest

    def report(self, execution: str) -> None:
        if meter := self.readings().get(execution):
            usage = usage_from_json(meter["usage"])
            self._reporter.working(meter["step"], meter["tool"], usage)
