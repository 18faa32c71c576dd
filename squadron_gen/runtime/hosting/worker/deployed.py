"""Leave a deployed run so that the next worker can take it up."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from uuid import UUID

from prefect.client.schemas.objects import StateType
from prefect.exceptions import ObjectNotFound, Pause

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json
from squadron_gen.lifecycle.git.secret_scan import SecretFound
from squadron_gen.runtime.approvals.rejections import read_rejections
from squadron_gen.runtime.approvals.versions import Version
from squadron_gen.runtime.hosting.flow_runs import (
    CurrentFlow,
    has_been_cancelled,
    is_cancelled,
)
from squadron_gen.runtime.hosting.reminders import next_reminder
from squadron_gen.runtime.hosting.worker import wakeups
from squadron_gen.runtime.hosting.worker.caps import CapWatch
from squadron_gen.runtime.hosting.worker.workspace import WorkspaceSync
from squadron_gen.runtime.journal.drivers import DriverClaim
from squadron_gen.runtime.journal.finally_records import owes_finally
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.prefect_store import InputStore
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.journal.stores import PrefectUnavailable
from squadron_gen.runtime.session.outcome import Outcome, last_ending
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.values.result import Result

_WORKER_SECONDS = 10


class DeployedPass:
    def __init__(
        self,
        called: CurrentFlow,
        driver: DriverClaim,
        sync: WorkspaceSync | None,
        launch: Launch,
        version: Version,
    ) -> None:
        self._client, self._run = called.client, called.flow_run
        self._driver, self.sync = driver, sync
        # With this worker's folder, and the code that it has fetched.
        self.launch, self.version = launch, version
        self.can_suspend = not self._run.parent_task_run_id
        # It is given one when its session has been made.
        self.caps: CapWatch | None = None
        self._unsaved: set[str] = set()

    def watch(self, context: TaskContext) -> None:
        if self.sync:
            self.sync.watch(context)

    def save_step(
        self, kind: ActionKind, result: Result, warn: Callable[[str], None]
    ) -> dict[str, Json]:
        if self.caps and (result.usage.cost_usd or result.usage.unpriced):
            self.caps.report()
        if not self.sync:
            return {}
        may_write = kind.has(Trait.WRITES | Trait.COMMAND)
        try:
            return {"is_saved": self.sync.after_step(result, may_write=may_write)}
        except (PrefectUnavailable, SecretFound):
            raise
        except UserError as error:
            if (cause := str(error)) not in self._unsaved:
                self._unsaved.add(cause)
                warn(f"{cause}. The run goes on, but a lost worker loses that work")
            return {}

    def save_work(
        self, outcome: Outcome | None, warn: Callable[[str], None], *, is_last: bool
    ) -> None:
        """`is_last`: this pass has run the `finally` of a cancelled run."""
        if outcome and outcome.status == "halted":
            if self.sync:
                self.sync.save()
            if not self.can_suspend:
                raise UserError(
                    "a gate is waiting, and Prefect cannot suspend a subflow; call it"
                    " with squadron_gen.calling.run_pipeline"
                )
        elif self.sync and not self._driver.superseded:
            try:
                is_over = outcome and outcome.status == "completed"
                is_over = is_over or is_last or self._has_ended_for_good()
                if is_over and not (outcome and outcome.note):
                    self.sync.finish(self._is_over)
                else:
                    self.sync.save()
            except UserError as failure:
                # It must not hide how the run ended.
                warn(str(failure))
            if outcome and outcome.note:
                outcome.saved_work = self.sync.saved_ref

    def _has_ended_for_good(self) -> bool:
        is_owed = owes_finally(self._driver.journal)
        return not is_owed and has_been_cancelled(self._client, self._run.id)

    def _is_over(self, run: str) -> bool:
        try:
            other = self._client.read_flow_run(UUID(run))
        except (ValueError, ObjectNotFound):
            # It may be another server's.
            return False
        has_ended = other.state_type == StateType.COMPLETED or is_cancelled(other)
        return has_ended and not _keeps_its_work(InputStore(self._client, other.id))

    @contextmanager
    def suspending(self, outcome: Outcome) -> Iterator[None]:
        """See that the run is woken when it is due, or for news that is there already."""
        client, journal, turn = self._client, self._driver.journal, self._driver.number
        waiting = outcome.waiting
        # A run that was told to stop stays so, though a `wait` of its runs out.
        times = [gate.deadline for gate in waiting]
        if not outcome.stopped_after:
            times += [outcome.wakes_at, *(next_reminder(journal, g) for g in waiting)]
        if deadlines := [each for each in times if each]:
            run = client.read_flow_run(self._run.id)
            wakeups.schedule_wakeup(client, run, journal, turn, min(deadlines))
        caps = None if outcome.stopped_after else self.caps
        if caps:
            caps.before_suspending()
        try:
            yield
        except Pause:
            # An answer or a deploy that came while the run was still Running woke nothing.
            journal.refresh("decision")
            is_answered = any(journal.get(Records.DECISION, g.address) for g in waiting)
            is_due = any(each <= time.time() for each in deadlines)
            if is_answered or is_due or (caps and caps.has_been_changed()):
                wakeups.wake(client, self._run.id)
            raise

    def close(self, *, is_last: bool) -> None:
        if self.caps:
            self.caps.close()
        sync, self.sync = self.sync, None
        if not sync:
            return
        sync.close()
        client, journal = self._client, self._driver.journal
        if is_last or not owes_finally(journal):
            return
        if is_cancelled(run := client.read_flow_run(self._run.id)):
            # The worker is ending this process, and sets the run's state when it has.
            at = time.time() + _WORKER_SECONDS
            wakeups.schedule_wakeup(client, run, journal, self._driver.number, at)


def _keeps_its_work(store: InputStore) -> bool:
    """After a no or an open problem, the saved work stays until someone removes it."""
    ending = last_ending(Journal(store).refresh("end"))
    return bool(ending and ending.get("problems")) or bool(read_rejections(store))
