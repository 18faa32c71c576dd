"""Take a person's answer to a gate, whoever drives the run."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

from squadron_gen.common.identity import user_identity
from squadron_gen.runs.lookup import RunHandle
from squadron_gen.runs.signer_names import key_in, names_of
from squadron_gen.runtime.approvals.forms import take_form_answers
from squadron_gen.runtime.approvals.gate import (
    Answer,
    Refused,
    decide,
    is_superseded,
    needs_name,
)
from squadron_gen.runtime.approvals.trust import Trust
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.task.output import Reporter
from squadron_gen.runtime.values.gate import Gate

# Puts a gate to the person at the terminal, and is told whether a yes needs a name.
# None from it leaves the gate waiting.
Ask = Callable[[Gate, bool], Answer | None]


@dataclass(frozen=True)
class AnswerRecorder:
    run: RunHandle
    reporter: Reporter
    # Signs each answer.
    key: Path | None
    # Raises Refused if a yes could not be acted on.
    check_approval: Callable[[Gate], None] = lambda gate: None

    def take_form_answers(self) -> None:
        take_form_answers(self.run.journal, self._initiator)

    def record(self, gate: Gate, answer: Answer) -> None:
        if answer.approved and not gate.has_expired(answer.at):
            self.check_approval(gate)
        key = self._key_for([answer.by] if answer.by else gate.allowed_names)
        signed = replace(answer, by=answer.by or self._default_name(gate, key), key=key)
        if not decide(self.run.journal, gate, signed, self._initiator):
            raise already_answered(gate, self.run)
        if gate.has_expired(answer.at):
            late = f'the deadline of "{gate.id}" has passed'
            self.reporter.note(
                logging.WARNING, f"{late}, so the answer counts as a rejection"
            )

    def ask_until_decided(self, gate: Gate, ask: Ask | None) -> bool:
        """False if this question is left waiting."""
        while ask and (answer := ask(gate, needs_name(gate, self._initiator))):
            self.run.refresh()
            self.take_form_answers()
            try:
                self.record(gate, answer)
            except Refused as error:
                self.reporter.note(logging.WARNING, str(error))
            if self.run.is_decided(gate) or is_superseded(self.run.journal, gate):
                return True
        return False

    def _key_for(self, names: Collection[str]) -> Path | None:
        if not (self.key and self.key.is_dir()):
            return self.key
        signers = Trust.read(self.run.journal).signers
        return key_in(self.key, signers, names) if signers else None

    def _default_name(self, gate: Gate, key: Path | None) -> str | None:
        """None if it could hide that this user started the run under another name."""
        signers = Trust.read(self.run.journal).signers
        if key and (names := names_of(key, signers)):
            return next(
                (each for each in names if each in gate.allowed_names), names[0]
            )
        identity = user_identity()
        if needs_name(gate, self._initiator) and identity != self._initiator:
            is_someone_else = self.run.launch.identity not in (None, identity)
            return identity if is_someone_else else None
        return identity

    @property
    def _initiator(self) -> str | None:
        # A run whose pull steps failed has no journal yet, and can still be tried again.
        return (
            self.run.launch.initiator if self.run.journal.get(Records.RUN, 1) else None
        )


def already_answered(gate: Gate, run: RunHandle) -> Refused:
    decision = run.journal.get(Records.DECISION, gate.address)
    how = "approved" if decision and decision.get("approved") else "rejected"
    by = f" by {decision['by']}" if decision and decision.get("by") else ""
    when = " when its deadline passed" if decision and decision.get("reason") else ""
    return Refused(
        f'the gate "{gate.id}" was already {how}{by}{when}; a token works once'
    )
