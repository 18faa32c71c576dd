"""Mark the steps that may have been running when a run was cut off.

A step writes nothing as it starts. The pass that follows a crash knows which steps were
next, and writes a `start` record for each.
"""

import itertools
from collections.abc import Iterable

from squadron_gen.runtime import addresses
from squadron_gen.runtime.journal.driver_claims import last_driver
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import GateRecord, Records


def mark_cut_off(journal: Journal, steps: Iterable[str], driver: int) -> None:
    """`driver` is the number of the pass that follows the crash."""
    if journal.get(Records.CHOICE, _consent(driver)):
        return
    for step in steps:
        marks = (addresses.aside(step, str(n)) for n in itertools.count(1))
        free = next(mark for mark in marks if not journal.get(Records.START, mark))
        journal.put(Records.START, free)


def allow_rerun(journal: Journal) -> None:
    """Let the next pass repeat what the last one may have left half done."""
    last = last_driver(journal)
    journal.put(Records.CHOICE, _consent(last["address"] + 1 if last else 1))


def unanswered_reruns(journal: Journal) -> list[GateRecord]:
    """The gates that ask whether to repeat a step. Each has the address of its mark."""
    return [
        gate
        for gate in journal.current(Records.GATE).values()
        if journal.get(Records.START, gate["address"])
        and not journal.get(Records.DECISION, gate["address"])
    ]


def _consent(driver: int) -> str:
    return addresses.aside("", f"rerun-{driver}")
