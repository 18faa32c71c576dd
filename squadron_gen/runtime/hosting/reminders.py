"""Work out when people are told again of a gate with `remind`."""

import time

from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.values.gate import Gate


def _asked_at(journal: Journal, gate: Gate) -> float:
    record = journal.get(Records.GATE, gate.address)
    return record["at"] if record else time.time()


def reminders_due(journal: Journal, gate: Gate) -> int:
    """How many there should have been by now. Of those that were missed, one is sent."""
    if not gate.remind:
        return 0
    return int(max(0, time.time() - _asked_at(journal, gate)) // gate.remind)


def next_reminder(journal: Journal, gate: Gate) -> float | None:
    if not gate.remind:
        return None
    return _asked_at(journal, gate) + (reminders_due(journal, gate) + 1) * gate.remind
