"""Ask whether gates have been answered. A pass learns of an answer in no other way."""

import time
from collections.abc import Sequence

from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.values.gate import Gate

# Between looks. Prefect Cloud limits the requests of all of an account's runs together.
_PRIVATE_SECONDS, _SHARED_SECONDS, _CLOUD_SECONDS = 0.25, 1, 5


class AnswerWatch:
    def __init__(self, journal: Journal, *, is_private: bool) -> None:
        self._journal, self._due = journal, 0.0
        self._pause = _PRIVATE_SECONDS if is_private else _SHARED_SECONDS
        if journal.store.is_rate_limited:
            self._pause = _CLOUD_SECONDS

    def look(self, gates: Sequence[Gate]) -> None:
        """Bring their decisions into the journal, in one request however many they are."""
        journal = self._journal
        unanswered = [g for g in gates if not journal.get(Records.DECISION, g.address)]
        if len(unanswered) == 1:
            journal.fetch(Records.DECISION, unanswered[0].address)
        elif unanswered:
            prefix = f"{journal.prefix}{Records.DECISION}-"
            journal.take(journal.store.read(prefix, without=set(journal.records)))

    def look_if_due(self, gates: Sequence[Gate]) -> None:
        if time.monotonic() >= self._due:
            try:
                self.look(gates)
            finally:
                self._due = time.monotonic() + self._pause
