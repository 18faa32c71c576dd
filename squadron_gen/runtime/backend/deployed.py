"""The session of a run that a worker has started, and will start again after a gate."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NoReturn
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import StateType
from prefect.exceptions import Abort, ObjectNotFound, Pause

from squadron_gen.common.errors import UserError
from squadron_gen.runtime.backend import wakeups
from squadron_gen.runtime.backend.consent import consent_for_next_pass
from squadron_gen.runtime.backend.deployed_setup import prepare
from squadron_gen.runtime.backend.flow_runs import (
    CurrentFlow,
    flow_context,
    is_cancelled,
    register_run,
)
from squadron_gen.runtime.backend.live import LiveSession
from squadron_gen.runtime.backend.workspace_sync import CloneSync, WorkspaceSync
from squadron_gen.runtime.gates import forms
from squadron_gen.runtime.gates.answers import Gate
from squadron_gen.runtime.gates.rejections import read_rejections
from squadron_gen.runtime.journal.driver_claims import (
    LAPSE_SECONDS,
    Busy,
    DriverClaim,
    look_for_driver,
)
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.journal.stores import InputStore, PrefectUnavailable, reaching
from squadron_gen.runtime.outcome import Outcome
from squadron_gen.runtime.place import Place

if TYPE_CHECKING:
    from squadron_gen.runtime.backend.hosting import Hosting

# Starts the idempotency key of a run whose launch the command line is about to record.
HANDED_OVER = "squadron-launch-"
_LAUNCH_SECONDS = 120


def is_deployed(journal: Journal) -> bool:
    return journal.get(Records.DEPLOYED, 1) is not None


class DeployedSession(LiveSession):
    sync: WorkspaceSync | None = None

    def conclude(self, outcome: Outcome) -> None:
        if outcome.status == "halted":
            self._before_suspending()
        else:
            self._put_away(has_completed=outcome.status == "completed", outcome=outcome)
        super().conclude(outcome)

    def _before_suspending(self) -> None:
        if self.sync:
            self.sync.save()
        if flow_context().flow_run.parent_task_run_id:
            raise UserError(
                "a gate is waiting, and Prefect cannot suspend a subflow; start this"
                " deployment with as_subflow=False"
            )

    def abandon(self, error: BaseException) -> None:
        super().abandon(error)
        self._put_away(has_completed=False)

    def _put_away(self, *, has_completed: bool, outcome: Outcome | None = None) -> None:
        """A failure here must not hide how the run ended."""
        if self.sync and not self._driver.superseded:
            try:
                is_rejected = outcome and outcome.rejected
                if (has_completed or self._is_cancelled()) and not is_rejected:
                    self.sync.finish(self._is_over)
                else:
                    self.sync.save()
            except UserError as failure:
                self.warn(str(failure))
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

    def _pause(self, waiting: list[Gate]) -> NoReturn:
        client, journal, turn = self._client, self.journal, self._driver.number
        if deadlines := [gate.deadline for gate in waiting if gate.deadline]:
            run = client.read_flow_run(self._id)
            wakeups.schedule_wakeup(client, run, journal, turn, min(deadlines))
        # All is put away first: the next pass may start the moment this one suspends.
        self.close()
        try:
            super()._pause(waiting)
        except Pause:
            # An answer that came while the run was still Running woke nothing.
            journal.refresh("decision")
            if any(
                journal.get(Records.DECISION, gate.address)
                or gate.has_expired(time.time())
                for gate in waiting
            ):
                wakeups.wake(client, self._id)
            raise

    def close(self) -> None:
        sync, self.sync = self.sync, None
        if sync:
            sync.close()
        super().close()


@contextmanager
def deployed_session(
    name: str | None,
    hosting: "Hosting",
    with_hosting: Callable[[Place, "Hosting", Journal], Place],
) -> Iterator[DeployedSession]:
    called = flow_context()
    client, run = called.client, called.flow_run
    with reaching(client.api_url):
        if paused_run := wakeups.run_to_wake(run):
            wakeups.ring(client, run, paused_run)
        journal = _open_journal(called, name)
        consent = consent_for_next_pass(journal)
        driver = _claim(client, run.id, journal, force=consent.force)
    session = None
    try:
        with reaching(client.api_url):
            wakeups.cancel_wakeup(client, journal)
            forms.take_form_answers(journal, Launch.read(journal).initiator)
            place = with_hosting(Place(os.getcwd()), hosting, journal)
            ready = prepare(called, driver, hosting, place, accept=consent.accept)
        session = DeployedSession(client, run.id, driver, called.parameters)
        session.sync = sync = ready.sync
        session.launch = replace(
            session.launch,
            cwd=str(sync.folder) if sync else os.getcwd(),
            source=ready.code.source(journal),
        )
        session.track(ready.code.version, is_own_clone=isinstance(sync, CloneSync))
        if ready.plan:
            session.announce_resume(ready.plan)
        yield session
    finally:
        with suppress(PrefectUnavailable):
            if session:
                session.close()
            else:
                driver.release()


def _open_journal(called: CurrentFlow, name: str | None) -> Journal:
    journal = Journal(InputStore(called.client, called.flow_run.id)).refresh()
    if (called.flow_run.idempotency_key or "").startswith(HANDED_OVER):
        give_up = time.monotonic() + _LAUNCH_SECONDS
        while not journal.get(Records.RUN, 1):
            if time.monotonic() > give_up:
                raise UserError("the command that made this run never finished")
            time.sleep(2)
            journal.refresh()
    journal.put(Records.DEPLOYED, 1)
    register_run(called, journal, name)
    return journal


def _claim(
    client: SyncPrefectClient, run_id: UUID, journal: Journal, *, force: bool
) -> DriverClaim:
    """A worker that has just died still seems to drive, until its heartbeat lapses."""
    give_up, waited = time.monotonic() + LAPSE_SECONDS + 30, False
    while not force and time.monotonic() < give_up and look_for_driver(journal):
        waited = True
        time.sleep(5)
    # Abort leaves the run's state to the driver that it belongs to.
    if waited and client.read_flow_run(run_id).state_type != StateType.RUNNING:
        raise Abort("another process has seen to this run")
    try:
        driver = DriverClaim(journal, force=force)
    except Busy as busy:
        raise Abort(str(busy)) from None
    # A clone and its set-up may take longer than a heartbeat lasts.
    driver.watch(lambda: False, threading.Event())
    if waited or force:
        journal.refresh()
    return driver
