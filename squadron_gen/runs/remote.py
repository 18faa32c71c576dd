"""Start, answer and follow a deployed run. A worker drives it, so no pipeline is needed."""

import json
import logging
import uuid
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentFlowRunCreate
from prefect.client.schemas.objects import State, StateType
from prefect.states import Cancelled, Scheduled, to_state_create

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json, maps_at
from squadron_gen.runs.answers import AnswerRecorder, Ask
from squadron_gen.runs.causes import cause_of_failure
from squadron_gen.runs.lookup import RunHandle, announced_gates
from squadron_gen.runs.questions import Questions, Show
from squadron_gen.runs.resuming import choose_among, unanswered_gate, unseen_question
from squadron_gen.runtime.approvals.gate import Answer, unchecked_rule
from squadron_gen.runtime.approvals.trust import Trust, sign_start
from squadron_gen.runtime.hosting.flow_runs import SKIPPED, TAG
from squadron_gen.runtime.hosting.sessions import HANDED_OVER
from squadron_gen.runtime.hosting.worker import wakeups
from squadron_gen.runtime.hosting.worker.caps import budget_note
from squadron_gen.runtime.hosting.worker.consent import record_consent
from squadron_gen.runtime.hosting.worker.pinning import (
    clone_step,
    pinned_commit,
    pinned_warning,
)
from squadron_gen.runtime.journal.drivers import (
    Busy,
    last_driver,
    live_driver,
    look_for_driver,
)
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import (
    Records,
    result_from_json,
    usage_from_json,
)
from squadron_gen.runtime.journal.tail import JournalTail
from squadron_gen.runtime.journal.transcripts import TranscriptStore
from squadron_gen.runtime.session.flagged_items import NONE_FLAGGED
from squadron_gen.runtime.session.outcome import (
    Outcome,
    has_completed,
    last_ending,
    logs_command,
    open_meters,
    outcome_from,
    usage_by_step,
    usage_in,
)
from squadron_gen.runtime.task.output import Reporter
from squadron_gen.runtime.values.gate import Gate

_PARAMETER_BYTES = 500_000
_ACTIVE = (
    StateType.SCHEDULED,
    StateType.PENDING,
    StateType.RUNNING,
    StateType.CANCELLING,
)


def create_deployed_run(
    client: SyncPrefectClient,
    deployment: uuid.UUID,
    parameters: Mapping[str, Json],
    launch: Launch,
    key: Path | None,
) -> RunHandle:
    if len(json.dumps(parameters)) > _PARAMETER_BYTES:
        raise UserError(
            f"a deployed run takes at most {_PARAMETER_BYTES:,} bytes of arguments;"
            " have a step fetch large data"
        )
    wanted = DeploymentFlowRunCreate(
        parameters=dict(parameters),
        tags=[TAG],
        idempotency_key=f"{HANDED_OVER}{uuid.uuid4()}",
        state=to_state_create(Scheduled()),
    )
    run = RunHandle(client, wakeups.create_run(client, deployment, wanted))
    try:
        if key and launch.initiator:
            sign_start(run.journal, str(run.id), launch.initiator, key)
        launch.record(run.journal)
    except BaseException:
        client.set_flow_run_state(run.id, Cancelled(), force=True)
        raise
    return run


@dataclass
class Follower:
    run: RunHandle
    reporter: Reporter
    ask: Ask | None = None
    key: Path | None = None
    accept_changes: bool = False
    force: bool = False
    flagged: bool = False
    show: Show | None = None

    @property
    def answers(self) -> AnswerRecorder:
        return AnswerRecorder(self.run, self.reporter, self.key)

    def resume(self, token: str | None, answer: Answer | None) -> Outcome:
        run = self.run
        if run.is_cancelled():
            raise UserError(f"run {run.id} was cancelled")
        self.answers.take_form_answers()
        named = unanswered_gate(run, token, answer)
        if self.flagged:
            self._check_flagged()
        elif run.flow_run.state_type == StateType.COMPLETED:
            if answer:
                raise UserError(f"run {run.id} has already completed")
            return self.follow()
        gate = choose_among(run, self._undecided(), named) if answer else None
        is_blind_yes = answer and answer.approved and not named
        if gate and is_blind_yes and (question := unseen_question(run, gate)):
            self.reporter.note(logging.WARNING, question)
            answer = None
        if gate and answer:
            self._warn_of_unchecked_rule(gate)
            self.answers.record(gate, answer)
        self._say_if_pinned()
        self._reschedule(has_answered=bool(answer))
        return self.follow()

    def _check_flagged(self) -> None:
        """Here, since a worker's refusal would fail the run."""
        journal = self.run.journal
        steps = journal.current(Records.STEP).values()
        reports = [r["result"] for r in steps if r["type"] == ActionKind.REPORT]
        items = [item for r in reports for item in maps_at(r.get("output"), "items")]
        is_known = all("output" in report for report in reports)
        if is_known and not any(item["outcome"] == "flagged" for item in items):
            raise UserError(NONE_FLAGGED)
        if has_completed(journal) and journal.every(Records.CLONE):
            raise UserError(
                f"run {self.run.id} has completed, and its clone is gone; start a new run"
            )

    def _warn_of_unchecked_rule(self, gate: Gate) -> None:
        trust = Trust.read(self.run.journal)
        if warning := unchecked_rule(gate, self.run.launch.initiator, trust):
            self.reporter.note(logging.WARNING, warning)

    def _say_if_pinned(self) -> None:
        run, pin = self.run, pinned_commit(self.run.journal)
        if pin and run.flow_run.deployment_id and not self.accept_changes:
            clone = clone_step(run.client.read_deployment(run.flow_run.deployment_id))
            if note := pinned_warning(
                pin, (clone or {}).get("commit_sha"), str(run.id)
            ):
                self.reporter.note(logging.WARNING, note)

    def _warn_of_gates(self, outcome: Outcome) -> None:
        asked = Counter(g["address"] for g in self.run.journal.every(Records.GATE))
        for gate in outcome.waiting:
            self._warn_of_unchecked_rule(gate)
            if asked[gate.address] > 1:
                self.reporter.note(
                    logging.WARNING,
                    f'"{gate.address}" asks again, since what it covered has changed;'
                    " no earlier answer counts",
                )

    def _undecided(self) -> list[Gate]:
        journal, ending = self.run.journal, last_ending(self.run.journal)
        # A gate that an edit took away still has its record.
        last = last_driver(journal)
        is_current = ending and last and ending["address"] == last["address"]
        return [
            Gate.from_record(record)
            for record in journal.current(Records.GATE).values()
            if not journal.get(Records.DECISION, record["address"])
            and not (
                ending and is_current and record["address"] not in ending["waiting"]
            )
        ]

    def _reschedule(self, *, has_answered: bool) -> None:
        """Hand the run to a worker, unless one has it or is about to."""
        run, journal = self.run, self.run.journal
        if self.accept_changes or self.force or self.flagged:
            record_consent(
                journal,
                accept_changes=self.accept_changes,
                force=self.force,
                flagged=self.flagged,
            )
        driver = look_for_driver(journal)
        state = run.client.read_flow_run(run.id).state
        assert state
        if state.is_paused():
            wakeups.wake(run.client, run.id)
            return
        if driver and not (self.force or has_answered or state.is_crashed()):
            raise Busy(driver)
        # Prefect goes on saying Running after a worker has been killed.
        last = last_driver(journal)
        is_orphan = (
            state.is_running()
            and not driver
            and last
            and last["at"] > state.timestamp.timestamp()
            and not journal.get(Records.END, last["address"])
        )
        if state.is_final() or is_orphan or (self.force and not state.is_scheduled()):
            again: State[object] = Scheduled(name="AwaitingRetry")
            run.client.set_flow_run_state(
                run.id, again, force=state.is_completed() or not state.is_final()
            )

    def follow(self) -> Outcome:
        """Until the run ends, or pauses for anything but an answer from here."""
        with Questions(self.answers, self.ask, self.show) as questions:
            return self._follow(questions)

    def _follow(self, questions: Questions) -> Outcome:
        while True:
            outcome = self._await_rest(questions)
            if outcome.status == "halted" and (why := budget_note(self.run.flow_run)):
                self.reporter.note(logging.WARNING, why)
            ending = last_ending(self.run.journal)
            if (
                outcome.status != "halted"
                or outcome.stopped_after
                or not (ending and ending["waiting"])
            ):
                return outcome
            self._warn_of_gates(outcome)
            if outcome.waiting and not questions.ask_in_pause(outcome.waiting):
                return outcome
            wakeups.wake(self.run.client, self.run.id)

    def _await_rest(self, questions: Questions) -> Outcome:
        run, journal, has_said = self.run, self.run.journal, False
        batches = TranscriptStore(journal.store).batches()
        batches.lenient = True
        # A running agent's cost is in its transcript, which is read only to be shown.
        tail = JournalTail(journal, batches if self.reporter.is_live else None)
        # What happened before is not told again.
        told = {record["nonce"] for record in journal.every(Records.STEP)}
        told |= {meter["nonce"] for meter in journal.every(Records.METER)}
        while True:
            # While a worker has the run, its state has nothing to add.
            reads_state = not live_driver(journal)
            if reads_state:
                run.flow_run = run.client.read_flow_run(run.id)
            tail.look()
            self._tell_news(told)
            if reads_state and run.flow_run.state_type not in _ACTIVE:
                return self.outcome()
            questions.attend(announced_gates(journal) if live_driver(journal) else [])
            if run.flow_run.state_type == StateType.SCHEDULED and not has_said:
                has_said = True
                note = f"Waiting for a worker to take run {run.id}"
                self.reporter.note(logging.INFO, note)
            tail.wait(others=reads_state)

    def _tell_news(self, told: set[str]) -> None:
        """`told` has the nonces of the records that need no word."""
        for step in self.run.journal.every(Records.STEP):
            if step["nonce"] not in told:
                told.add(step["nonce"])
                result = result_from_json(step["result"])
                self.reporter.finished(step["address"], step["type"], result)
        for meter in open_meters(self.run.journal):
            if self.reporter.is_live and meter["nonce"] not in told:
                usage = usage_from_json(meter["usage"])
                self.reporter.working(meter["step"], meter["tool"], usage)

    def outcome(self) -> Outcome:
        """As of the state that `run.flow_run` has."""
        run, state = self.run, self.run.flow_run.state
        journal = run.journal.refresh()
        name = run.client.read_flow(run.flow_run.flow_id).name
        name = run.launch.pipeline if journal.get(Records.RUN, 1) else name
        outcome = Outcome(pipeline=name, run_id=str(run.id), status="unknown")
        if ending := last_ending(journal):
            outcome = outcome_from(ending, journal, name, str(run.id))
        # A pass that came to no outcome has spent all the same.
        outcome.usage, outcome.spent = usage_in(journal), usage_by_step(journal)
        assert state
        if state.is_paused() and outcome.status == "halted":
            if any(map(run.is_decided, outcome.waiting)):
                outcome.waiting = ()
        elif state.is_cancelled():
            outcome.status, outcome.waiting = "cancelled", ()
            outcome.wakes_at = outcome.stopped_after = None
            if state.name == SKIPPED:
                outcome.error = state.message
        elif not (state.is_completed() and outcome.status == "completed"):
            # It may have failed around its steps: in a pull step, or saving its work.
            cause = cause_of_failure(run) or state.message or f"it is {state.name}"
            is_steps = outcome.error and outcome.error in cause
            outcome.error = outcome.error if is_steps else cause
            outcome.status, outcome.waiting = "failed", ()
            outcome.logs = outcome.logs or logs_command(str(run.id))
        return outcome
