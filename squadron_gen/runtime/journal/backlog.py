"""The work in a journal that the present pass has not met yet."""

import itertools
import threading
from collections import Counter
from collections.abc import Collection, Iterable
from typing import cast

from squadron_gen.runtime import addresses
from squadron_gen.runtime.journal.journal import Journal, R
from squadron_gen.runtime.journal.records import WORK, Kind, WorkRecord


class PendingRecords:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.provisional = journal.provisional()
        self.unmet = {
            key: record
            for key, record in journal.current(*WORK).items()
            if not addresses.is_aside(record["address"])
        }
        self._within = Counter(
            s for record in self.unmet.values() for s in _scopes(record)
        )
        self._lock = threading.Lock()

    def meet(self, kind: Kind[R], address: str) -> R | None:
        with self._lock:
            if record := self.unmet.pop(self._journal.key(kind, address), None):
                self._within.subtract(_scopes(record))
        return cast("R | None", record) or self._journal.get(kind, address)

    def void(self, doomed: Collection[str]) -> None:
        """Void these addresses in the middle of a pass, which will then not meet them."""
        for address, kind in itertools.product(doomed, WORK):
            self.meet(kind, address)
        self._journal.void(doomed)

    def has_within(self, scope: str) -> bool:
        return self._within[scope] > 0


def _scopes(record: WorkRecord) -> Iterable[str]:
    return addresses.scopes_around(record["address"] + "/")
