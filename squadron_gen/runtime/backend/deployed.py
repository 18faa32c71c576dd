"""Leave a deployed run so that the next worker can take it up."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from uuid import UUID

from prefect.client.schemas.objects import StateType
from prefect.exceptions import ObjectNotFound, Pause

from squadron_gen.common.errors import UserError
from squadron_gen.runtime.backend import wakeups
from squadron_gen.runtime.backend.flow_runs import (
    CurrentFlow,
    has_been_cancelled,
    is_cancelled,
)
from squadron_gen.runtime.backend.input_store import InputStore
from squadron_gen.runtime.backend.workspace_sync import WorkspaceSync
from squadron_gen.runtime.gates.answers import Gate
from squadron_gen.runtime.gates.rejections import read_rejections
from squadron_gen.runtime.journal.driver_claims import (
    DriverClaim,
)
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.outcome import Outcome


class DeployedPass:
    def __init__(
        self, called: CurrentFlow, driver: DriverClaim, sync: WorkspaceSync | None
    ) -> None:
        self._client, self._run = called.client, called.flow_run
        self._driver, self.sync = driver, sync

    def save_work(self, outcome: Outcome | None, warn: Callable[[str], None]) -> None:
        if outcome and outcome.status == "halted":
            if self.sync:
                self.sync.save()
            if self._run.parent_task_run_id:
                raise UserError(
                    "a gate is waiting, and Prefect cannot suspend a subflow; start this"
                    " deployment with as_subflow=False"
                )
        elif self.sync and not self._driver.superseded:
            try:
                is_over = outcome and outcome.status == "completed"
                is_over = is_over or has_been_cancelled(self._client, self._run.id)
                if is_over and not (outcome and outcome.rejected):
                    self.sync.finish(self._is_over)
                else:
                    self.sync.save()
            except UserError as failure:
                # It must not hide how the run ended.
                warn(str(failure))
            if outcome and outcome.rejected:
                outcome.saved_work = self.sync.saved_ref

    def _is_over(self, run: str) -> bool:
        try:
            other = self._client.read_flow_run(UUID(run))
        except (ValueError, ObjectNotFound):
            # It may be another server's.
            return False
        has_ended = other.state_type == StateType.COMPLETED or is_cancelled(other)
        # Rejected work stays until someone removes it.
        return has_ended and not read_rejections(InputStore(self._client, other.id))

    @contextmanager
    def suspending(self, waiting: Sequence[Gate]) -> Iterator[None]:
        """See that the run is woken at a deadline, or for an answer that is there."""
        client, journal, turn = self._client, self._driver.journal, self._driver.number
        if deadlines := [gate.deadline for gate in waiting if gate.deadline]:
            run = client.read_flow_run(self._run.id)
            wakeups.schedule_wakeup(client, run, journal, turn, min(deadlines))
        try:
            yield
        except Pause:
            # An answer that came while the run was still Running woke nothing.
            journal.refresh("decision")
            if any(
                journal.get(Records.DECISION, gate.address)
                or gate.has_expired(time.time())
                for gate in waiting
            ):
                wakeups.wake(client, self._run.id)
            raise

    def close(self) -> None:
        sync, self.sync = self.sync, None
        if sync:
            sync.close()
