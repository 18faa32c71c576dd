"""Drive one run from this process, for as long as there is something to do."""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import httpx
from prefect.client.schemas.objects import StateType
from prefect.states import Cancelled, Pending
from prefect.utilities.names import generate_slug

from squadron_gen.common.errors import UserError
from squadron_gen.runs.answers import AnswerRecorder, Ask
from squadron_gen.runs.edited_pipelines import check_edits, source_hash
from squadron_gen.runs.engine import run_once
from squadron_gen.runs.lookup import RunHandle
from squadron_gen.runs.planner import local_planner
from squadron_gen.runs.questions import Questions, Show
from squadron_gen.runs.runnables import Runnable
from squadron_gen.runtime.hosting.flow_runs import TAG, is_cancelled
from squadron_gen.runtime.hosting.sessions import begin_pass
from squadron_gen.runtime.journal.drivers import (
    Busy,
    DriverClaim,
    live_driver,
    look_for_driver,
    was_cut_off,
)
from squadron_gen.runtime.journal.finally_records import REQUESTED, owes_finally
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.journal.stores import PrefectUnavailable
from squadron_gen.runtime.journal.tail import JournalTail
from squadron_gen.runtime.session.outcome import Outcome, last_ending
from squadron_gen.runtime.session.replay import Plan, Planner
from squadron_gen.runtime.task.output import Reporter
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.server.connection import Connection

# Prefect refuses parameters over 512 KiB. They are only for show: the journal has them.
_PARAMETER_BYTES = 100_000


def create_run(connection: Connection, runnable: Runnable, launch: Launch) -> RunHandle:
    shown = {
        n: v
        for n, v in runnable.parameters.items()
        if len(json.dumps(v)) < _PARAMETER_BYTES
    }
    if len(json.dumps(shown)) > _PARAMETER_BYTES:
        shown = {}
    # With no name the client sends a null, which Prefect Cloud does not allow.
    flow_run = connection.client.create_flow_run(
        runnable.flow, name=generate_slug(2), parameters=shown, tags=[TAG]
    )
    run = RunHandle(connection.client, flow_run)
    run.journal = run.blank_journal()
    if runnable.pipeline:
        launch = replace(launch, source_hash=source_hash(runnable.pipeline))
    launch.record(run.journal)
    return run


@dataclass
class Driver:
    connection: Connection
    run: RunHandle
    runnable: Runnable
    reporter: Reporter
    ask: Ask | None = None
    accept_changes: bool = False
    force: bool = False
    # Signs each answer.
    key: Path | None = None
    flagged: bool = False
    show: Show | None = None

    @property
    def answers(self) -> AnswerRecorder:
        return AnswerRecorder(self.run, self.reporter, self.key, self._check_approval)

    def _check_approval(self, gate: Gate) -> None:
        self.planner.check_steps_behind(self.run.journal, gate)
        self.planner.check_approval(self.run.journal)

    @cached_property
    def _questions(self) -> Questions:
        return Questions(self.answers, self.ask, self.show)

    @cached_property
    def planner(self) -> Planner:
        return local_planner(
            str(self.run.id),
            self.runnable.invocation,
            self.reporter,
            accept_changes=self.accept_changes,
            flagged=self.flagged,
        )

    def _refuse_if_cancelled(self) -> None:
        if self.run.is_cancelled():
            raise UserError(
                f"run {self.run.id} was cancelled; `squadron runs fork` can reuse its work"
            )

    def _check_edits(self) -> None:
        if pipeline := self.runnable.pipeline:
            check_edits(pipeline, self.run.journal)

    def plan(self) -> Plan:
        self._refuse_if_cancelled()
        self._check_edits()
        return self.planner.plan(self.run.journal)

    def waiting(self) -> list[Gate]:
        self._refuse_if_cancelled()
        self._check_edits()
        return self.planner.waiting(self.run.journal)

    def start(self) -> Outcome:
        """Drive a run that has done nothing yet."""
        with self._questions:
            return self._see_through(self._drive(DriverClaim(self.run.journal), None))

    def resume(self) -> Outcome:
        """Of a cancelled run, only a `finally` that has yet to run goes on."""
        if self.run.is_cancelled() and owes_finally(self.run.journal):
            self.reporter.note(
                logging.INFO, 'This run was cancelled. Running "finally".'
            )
            return self.run_finally()
        with self._questions:
            return self._see_through(self._claim_and_drive())

    def resume_after_answer(self) -> Outcome:
        with self._questions:
            return self._see_through(self._catch_up())

    def run_finally(self) -> Outcome:
        """Drive a cancelled run one last time. Raises Busy if another process does."""
        run = self.run
        run.journal.put(Records.CANCEL, REQUESTED)
        run.refresh()
        self._check_edits()
        plan, claim = self.planner.plan(run.journal), DriverClaim(run.journal)
        self._reopen()
        try:
            return self._drive(claim, plan)
        finally:
            with suppress(PrefectUnavailable, httpx.HTTPError):
                if not is_cancelled(run.client.read_flow_run(run.id)):
                    run.client.set_flow_run_state(run.id, Cancelled(), force=True)

    def _reopen(self) -> None:
        """Prefect would not start a run that has ended."""
        self.run.client.set_flow_run_state(self.run.id, Pending(), force=True)
        self.run.flow_run = self.run.client.read_flow_run(self.run.id)

    def _claim_and_drive(self) -> Outcome:
        plan = self.plan()
        claim = DriverClaim(self.run.journal, force=self.force)
        if self.force:
            # The driver that was taken over may have finished more steps meanwhile.
            self.force = False
            self.run.refresh()
            plan = self.plan()
        return self._drive(claim, plan)

    def _drive(self, claim: DriverClaim, plan: Plan | None) -> Outcome:
        run, runnable = self.run, self.runnable

        def set_up() -> None:
            if plan:
                self.planner.flagged = False
            if run.flow_run.state_type == StateType.COMPLETED:
                self._reopen()

        call = runnable.invocation
        host = begin_pass(run.client, run.id, claim, call, plan, set_up, self.reporter)
        keep_up, attend = self.connection.keep_up, self._questions.attend
        try:
            outcome = run_once(host, runnable, run.flow_run, keep_up, attend)
        except PrefectUnavailable as error:
            claim.stop_watching()
            raise UserError(
                f"{error}\nWhen it is back, continue with: squadron resume {run.id}"
            ) from None
        except BaseException:
            with suppress(PrefectUnavailable):
                host.close()
            raise
        host.close()
        return outcome

    def _see_through(self, outcome: Outcome) -> Outcome:
        """Go on while answers keep coming: from the terminal, or just as the run paused."""
        while outcome.waiting and not outcome.stopped_after:
            self.run.journal.refresh("decision")
            if not (
                any(map(self.run.is_decided, outcome.waiting))
                or self._questions.ask_in_pause(outcome.waiting)
            ):
                break
            outcome = self._catch_up()
        if outcome.status == "cancelled" and owes_finally(self.run.journal):
            self.run.refresh()
            # Whoever cancelled it may be quicker.
            with suppress(Busy):
                if is_cancelled(self.run.flow_run) and owes_finally(self.run.journal):
                    return self.run_finally()
        return outcome

    def _catch_up(self) -> Outcome:
        """A decision has been written. See that some driver, perhaps ours, acts on it."""
        journal, before = self.run.journal, last_ending(self.run.journal)
        while True:
            if not self.force and (other := look_for_driver(journal)):
                self.reporter.note(
                    logging.INFO,
                    f"Answered. Waiting for process {other['pid']}, which is driving the run.",
                )
                tail = JournalTail(journal)
                while live_driver(journal):
                    tail.wait()
                    self.connection.keep_up()
                    tail.look()
            self.run.refresh()
            ending = last_ending(journal)
            if ending and ending is not before and not was_cut_off(journal):
                outcome = self.run.outcome(ending)
                if not any(map(self.run.is_decided, outcome.waiting)):
                    return outcome
            with suppress(Busy):
                return self._claim_and_drive()
