"""Keep transcripts beside a journal, under keys that a replay never reads."""

import hashlib
from dataclasses import dataclass

from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import BatchRecord, Kind
from squadron_gen.runtime.journal.stores import Store

_PREFIX = "log-"


@dataclass(frozen=True)
class TranscriptStore:
    """Where a pass's tasks write. It can be pickled, if its `store` can."""

    store: Store
    result_storage: str | None = None
    # The number of the driver whose pass this is.
    driver: int = 0

    def journal(self) -> Journal:
        """A way to add to the run's journal that has read none of it."""
        return Journal(self.store)

    def batches(self) -> Journal:
        batches = Journal(self.store, _PREFIX)
        batches.result_storage = self.result_storage
        return batches

    def read(self, address: str) -> list[BatchRecord]:
        """The batches of every execution at one address."""
        return in_order(self.batches().refresh(_digest(address)))


def batch_kind(address: str, execution: str) -> Kind[BatchRecord]:
    """Each execution numbers its own batches."""
    return Kind(f"{_digest(address)}-{execution}")


def batch_prefix(address: str, execution: str) -> str:
    """How the keys of an execution's batches start. The number of each follows."""
    return f"{_PREFIX}{batch_kind(address, execution)}-"


def in_order(batches: Journal) -> list[BatchRecord]:
    kinds = {Kind[BatchRecord](record["kind"]) for record in batches.records.values()}
    return sorted(
        batches.every(*kinds), key=lambda batch: (batch["began"], batch["address"])
    )


def _digest(address: str) -> str:
    return hashlib.sha256(address.encode(errors="replace")).hexdigest()[:16]
