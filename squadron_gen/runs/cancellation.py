"""Cancel a run for good, whether or not a process is driving it."""

import time
from contextlib import suppress

from prefect.states import Cancelled, Cancelling

from squadron_gen.common.errors import UserError
from squadron_gen.runs.lookup import RunHandle
from squadron_gen.runtime.journal.driver_claims import (
    Busy,
    DriverClaim,
    look_for_driver,
)

_TIMEOUT_SECONDS = 30


def cancel(run: RunHandle) -> None:
    give_up = time.monotonic() + _TIMEOUT_SECONDS
    journal = run.blank_journal()
    while True:
        busy = look_for_driver(journal)
        run.flow_run = run.client.read_flow_run(run.id)
        if run.flow_run.state_name == "Completed":
            raise UserError(f"run {run.id} has already completed")
        if not busy:
            # Holding the claim keeps a resume from starting at this very moment.
            with suppress(Busy):
                driver = DriverClaim(journal)
                run.client.set_flow_run_state(run.id, Cancelled(), force=True)
                driver.release()
                return
        elif time.monotonic() > give_up:
            raise UserError(
                f"process {busy['pid']} on {busy['host']} was asked to stop, but has not yet"
            )
        elif run.flow_run.state_name not in ("Cancelling", "Cancelled"):
            # The driver watches the state, ends its commands and lets go.
            run.client.set_flow_run_state(run.id, Cancelling(), force=True)
        time.sleep(0.5)
