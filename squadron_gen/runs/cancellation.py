"""Cancel a run for good, whether or not a process is driving it."""

import time
from collections.abc import Callable
from contextlib import suppress

from prefect.states import Cancelled, Cancelling

from squadron_gen.common.errors import UserError
from squadron_gen.runs.lookup import RunHandle
from squadron_gen.runtime.journal.choices import finally_addresses
from squadron_gen.runtime.journal.drivers import Busy, DriverClaim, look_for_driver
from squadron_gen.runtime.journal.finally_records import (
    REQUESTED,
    SETTLED,
    owes_finally,
)
from squadron_gen.runtime.journal.records import Records

_TIMEOUT_SECONDS = 30
_QUIET_SECONDS = 10


def cancel(run: RunHandle, say: Callable[[str], None], *, skip_finally: bool) -> bool:
    """Returns once no process drives it: True if its `finally` has yet to run."""
    began, has_said = time.monotonic(), False
    journal = run.blank_journal().refresh("choice").refresh("void")
    has_finally = bool(finally_addresses(journal))
    while True:
        busy, waited = look_for_driver(journal), time.monotonic() - began
        run.flow_run = run.client.read_flow_run(run.id)
        if run.flow_run.state_name == "Completed":
            raise UserError(f"run {run.id} has already completed")
        if has_finally:
            journal.put(Records.CANCEL, REQUESTED)
        if has_finally and skip_finally:
            journal.put(Records.CANCEL, SETTLED)
        if not busy:
            # Holding the claim keeps a resume from starting at this very moment.
            with suppress(Busy):
                driver = DriverClaim(journal)
                run.client.set_flow_run_state(run.id, Cancelled(), force=True)
                driver.release()
                return has_finally and owes_finally(journal.refresh())
        elif has_finally and not skip_finally:
            # The driver watches for the record. The state would have a worker kill it.
            if waited > _QUIET_SECONDS and not has_said:
                has_said = True
                say(
                    f"Waiting for process {busy['pid']} on {busy['host']} to finish"
                    ' "finally". To stop that too, cancel with --skip-finally.'
                )
        elif waited > _TIMEOUT_SECONDS:
            raise UserError(
                f"process {busy['pid']} on {busy['host']} was asked to stop, but has not yet"
            )
        elif run.flow_run.state_name not in ("Cancelling", "Cancelled"):
            # The driver watches the state, ends its commands and lets go.
            run.client.set_flow_run_state(run.id, Cancelling(), force=True)
        time.sleep(0.5)
