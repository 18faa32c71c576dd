"""Turn what a pass does into lifecycle events, leaving out what an earlier pass told."""

import hashlib
import secrets
import time
from collections.abc import Mapping

from squadron_gen import events
from squadron_gen.common.credentials import masked_arguments
from squadron_gen.common.values import Json, int_at
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import WORK, Decision, Records
from squadron_gen.runtime.session.announcements import (
    Announcement,
    GateAsked,
    GateDecided,
    ModelAsked,
    Retried,
    StepLeft,
    WorkBegan,
    WorkedOut,
)
from squadron_gen.runtime.session.outcome import Row, last_ending
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.runtime.values.result import WAITING, Result


class EventEmitter:
    """With no `mode` it is silent, as a replay has to be."""

    def __init__(
        self,
        run_id: str,
        launch: Launch,
        journal: Journal,
        rows: Mapping[str, Row],
        mode: str | None,
    ) -> None:
        self._run_id, self._launch, self._rows, self._mode = run_id, launch, rows, mode
        self._span = hashlib.sha256(run_id.encode()).hexdigest()[:16]
        ending = last_ending(journal)
        self._journal = journal
        self._is_first = not ending and len(journal.every(Records.DRIVER)) <= 1
        statuses = (
            {row[0]: row[3]["status"] for row in ending["rows"]} if ending else {}
        )
        entered = {
            scope[:-1]
            for record in journal.current(*WORK).values()
            for scope in addresses.scopes_around(record["address"] + "/")
        }
        # Steps whose start has been told, and whose end has not.
        self._open = {
            address
            for address in (*entered, *statuses)
            if statuses.get(address, WAITING) == WAITING
        }
        # Steps that this pass has worked on, so that their end is news.
        self._fresh: set[str] = set()
        self._asking: set[str] = set()
        self._answered: set[str] = set()

    def _emit(
        self, type: str, address: str | None = None, gate: str = "", /, **data: Json
    ) -> None:
        if not (self._mode and events.is_heard()):
            return
        row = self._rows.get(address or "")
        kind = row.kind if row else "gate" if gate else None
        event = events.Event(
            type=type,
            timestamp=round(time.time() * 1000),
            pipeline_id=self._launch.pipeline,
            run_id=self._run_id,
            span_id=secrets.token_hex(8),
            parent_span_id=self._span,
            data={key: value for key, value in data.items() if value is not None},
            step_id=row.id if row else gate or None,
            step_type=None if kind == "skip" else kind,
            address=address,
            duration=int_at(data, "duration") if "duration" in data else None,
        )
        events.publish(event)

    def run_begins(self) -> None:
        if self._is_first:
            args = masked_arguments(self._launch.args)
            self._emit("pipeline:start", args=args, mode=self._mode)

    def run_ends(self, status: str, error: str | None, duration: int) -> None:
        if status == "failed":
            self._emit("pipeline:error", error=error)
        self._emit("pipeline:complete", status=status, duration=duration)

    def hear(self, announcement: Announcement) -> None:
        match announcement:
            case WorkBegan(address):
                self._work_began(address)
            case Retried(address, attempt):
                self._retried(address, attempt)
            case ModelAsked(address, begins):
                self._model_asked(address, begins)
            case WorkedOut(address, kind, result):
                self._worked_out(address, kind, result)
            case GateAsked(gate=gate):
                self._gate_asked(gate)
            case GateDecided(gate=gate, decision=decision):
                self._gate_decided(gate, decision)
            case StepLeft(address, result):
                self._step_left(address, result)

    def _work_began(self, address: str) -> None:
        self._fresh.add(address)
        if address not in self._open:
            self._open.add(address)
            self._emit("step:start", address)

    def _retried(self, address: str, attempt: int) -> None:
        if addresses.of_attempt(address, attempt) in self._open:
            return
        if was_asking := address in self._asking:
            self._model_asked(address, False)
        self._emit("step:retry", address, attempt=attempt)
        if was_asking:
            self._model_asked(address, True)

    def _model_asked(self, address: str, begins: bool) -> None:
        (self._asking.add if begins else self._asking.discard)(address)
        self._emit("spawn:start" if begins else "spawn:complete", address)

    def _worked_out(self, address: str, kind: str, result: Result) -> None:
        if kind == "skip":
            is_passed_over = address in self._launch.passed_over
            reason = "passed_over" if is_passed_over else "condition_false"
            self._emit("step:skip", address, reason=reason)
            return
        if address in self._answered:
            return
        self._work_began(address)
        if result.is_approval:
            self._emit("gate:approved", address, autoApproved=True)

    def _step_left(self, address: str, result: Result) -> None:
        if address not in self._fresh or result.status == WAITING:
            return
        if result.error:
            self._emit("step:error", address, error=result.error)
        duration = result.duration or 0
        self._emit("step:complete", address, status=result.status, duration=duration)

    def _gate_asked(self, gate: Gate) -> None:
        self._emit(
            "gate:waiting",
            gate.address,
            gate.id,
            prompt=gate.prompt,
            shortId=gate.short_id,
            hasInput=bool(gate.input_fields),
        )

    def _gate_decided(self, gate: Gate, decision: Decision) -> None:
        """Every later pass meets the decision again; only the first tells of it."""
        self._answered.add(gate.address)
        if not (self._mode and choices.claim_decision_event(self._journal, gate.token)):
            return
        self._fresh.add(gate.address)
        self._emit(
            "gate:approved" if decision["approved"] else "gate:rejected",
            gate.address,
            gate.id,
            approvedBy=decision["by"],
            hasInput=bool(decision.get("input")),
        )
