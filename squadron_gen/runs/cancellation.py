"""Cancel a run for good, whether or not a process is driving it."""

import math
import time
from collections.abc import Callable
from contextlib import suppress

from prefect.states import Cancelled, Cancelling

from squadron_gen.common.errors import UserError
from squadron_gen.runs.lookup import RunHandle
from squadron_gen.runtime.journal.choices import finally_addresses
from squadron_gen.runtime.journal.drivers import Busy, DriverClaim, live_driver
from squadron_gen.runtime.journal.finally_records import (
    REQUESTED,
    SETTLED,
    owes_finally,
)
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import DriverRecord, Records
from squadron_gen.runtime.journal.tail import JournalTail

_TIMEOUT_SECONDS = 30
_QUIET_SECONDS = 10


def cancel(run: RunHandle, say: Callable[[str], None], *, skip_finally: bool) -> bool:
    """Returns once no process drives it: True if its `finally` has yet to run."""
    journal = run.blank_journal().refresh()
    has_finally = bool(finally_addresses(journal))
    while True:
        run.flow_run = run.client.read_flow_run(run.id)
        if run.flow_run.state_name == "Completed":
            raise UserError(f"run {run.id} has already completed")
        if has_finally:
            journal.put(Records.CANCEL, REQUESTED)
        if has_finally and skip_finally:
            journal.put(Records.CANCEL, SETTLED)
        if not live_driver(journal):
            # Holding the claim keeps a resume from starting at this very moment.
            with suppress(Busy):
                claim = DriverClaim(journal)
                if run.flow_run.state_name != "Cancelled":
                    run.client.set_flow_run_state(run.id, Cancelled(), force=True)
                claim.release()
                return has_finally and owes_finally(journal.refresh())
        elif has_finally and not skip_finally:
            # The driver watches for the record. The state would have a worker kill it.
            _await_finally(run, journal, say)
        else:
            _stop_driver(run, journal)


def _await_finally(
    run: RunHandle, journal: Journal, say: Callable[[str], None]
) -> None:
    try:
        if driver := _await_release(journal, _QUIET_SECONDS):
            say(
                f"Waiting for process {driver['pid']} on {driver['host']} to finish"
                ' "finally". To stop that too, cancel with --skip-finally.'
            )
            _await_release(journal, math.inf)
    except KeyboardInterrupt:
        raise UserError(
            f'run {run.id} is being cancelled, and its "finally" may not have run yet; to'
            f" finish cancelling it: squadron runs cancel {run.id}"
        ) from None


def _stop_driver(run: RunHandle, journal: Journal) -> None:
    if run.flow_run.state_name not in ("Cancelling", "Cancelled"):
        # The driver watches the state, ends its commands and lets go.
        run.client.set_flow_run_state(run.id, Cancelling(), force=True)
    if driver := _await_release(journal, _TIMEOUT_SECONDS):
        raise UserError(
            f"process {driver['pid']} on {driver['host']} was asked to stop, but has not yet"
        )


def _await_release(journal: Journal, seconds: float) -> DriverRecord | None:
    """The driver that the run still has after that time."""
    give_up, tail = time.monotonic() + seconds, JournalTail(journal)
    while live_driver(journal) and time.monotonic() < give_up:
        tail.wait()
        tail.look()
    return live_driver(journal)
