"""Keep a run's patches beside its journal, under keys that a replay never reads."""

from squadron_gen.common.values import as_text
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Records

_PREFIX = "patch-"


class PatchStore:
    """Each is stored under the digest of its change, and only once."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._patches = journal, Journal(journal.store, _PREFIX)

    def write(self, digest: str, patch: str) -> None:
        # With `results:`, a choice's value goes to the pipeline's own storage.
        self._patches.result_storage = self._journal.result_storage
        self._patches.put(Records.CHOICE, digest, value=patch)

    def read(self, digest: str) -> str | None:
        record = self._patches.fetch(Records.CHOICE, digest)
        return as_text(record["value"]) if record else None
