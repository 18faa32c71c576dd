"""Pass the command line's options on to a deployed run's next pass, and to it alone."""

from typing import NamedTuple

from squadron_gen.runtime.journal.drivers import last_driver
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Records


class Consent(NamedTuple):
    accept: bool
    force: bool
    flagged: bool


def record_consent(
    journal: Journal, *, accept_changes: bool, force: bool, flagged: bool = False
) -> None:
    journal.append(
        Records.CONSENT,
        turn=_turn(journal),
        accept=accept_changes,
        force=force,
        flagged=flagged,
    )


def consent_for_next_pass(journal: Journal) -> Consent:
    given = [r for r in journal.every(Records.CONSENT) if r["turn"] == _turn(journal)]
    return Consent(
        any(r["accept"] for r in given),
        any(r["force"] for r in given),
        any(r.get("flagged") for r in given),
    )


def _turn(journal: Journal) -> int:
    last = last_driver(journal)
    return int(last["address"]) + 1 if last else 1
