"""Follow a run's journal as it grows, with few requests."""

import time

from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Records

# Prefect Cloud limits the requests of a whole account. This makes ten a minute.
_CLOUD_SECONDS_A_REQUEST = 6
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 2


class JournalTail:
    """With `batches`, it reads the transcripts too, and so keeps the meters current."""

    def __init__(self, journal: Journal, batches: Journal | None = None) -> None:
        self._store = journal.store
        self._journals = [journal, batches] if batches else [journal]
        self._prefix = "" if batches else journal.prefix
        self._ends = f"{journal.prefix}{Records.END}-"
        self._known = {key for each in self._journals for key in each.records}
        self._reads = self._store.reads
        self._pause: float = _FIRST_PAUSE

    def look(self) -> None:
        """Fetch all that is new. That takes one request, unless there is much."""
        found = self._store.read(self._prefix, without=self._known)
        for journal in self._journals:
            journal.take(found)
        self._known |= found.keys()
        # The run's state is about to change.
        if any(key.startswith(self._ends) for key in found):
            self._pause = _FIRST_PAUSE

    def wait(self, others: int = 0) -> None:
        """Until the next look. `others` counts the caller's own requests in a round."""
        requests = self._store.reads - self._reads + others
        if self._store.is_rate_limited:
            # A first look at a long journal takes many pages, and is no reason to stall.
            time.sleep(_CLOUD_SECONDS_A_REQUEST * min(max(requests, 1), others + 2))
        else:
            time.sleep(self._pause)
            self._pause = min(self._pause * 2, _LONGEST_PAUSE)
        self._reads = self._store.reads
