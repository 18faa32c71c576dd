"""Take steps again: the rounds of a `loop`, and a `restart`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle.reviews import verdicts
from squadron_gen.lifecycle.reviews.verdicts import Verdict
from squadron_gen.runtime.approvals.problems import Problem
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.records import Records, result_from_json
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.steps.container import Attempt
from squadron_gen.runtime.steps.gate import ask_to_go_on
from squadron_gen.runtime.steps.pull_request_gate import NOTHING_TO_ASK
from squadron_gen.runtime.task.project.base import judged
from squadron_gen.runtime.values.control_flow import StepFailed, Waiting
from squadron_gen.runtime.values.result import COMPLETED, FAILED, SKIPPED, Result


class Rounds:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self.scope = attempt, attempt.scope()
        self.scope.sequence = attempt.outer.sequence
        # A failed step ends neither its round nor the loop.
        self.scope.on_error, self.scope.warns_of_failures = "continue", True
        self._round = self._most = 0
        self._earlier: set[str] = set()
        self._status = COMPLETED
        self._until: str | None = None
        self._accept_if: str | None = None
        self._accepted = self._keeps_failures = False
        self.goal = ""

    def count(
        self,
        most: int | str,
        until: str | None,
        accept_if: str | None,
        *,
        skip_if_met: bool,
        reads_verdict: bool = True,
    ) -> Iterator[int]:
        scope, self._until, self._accept_if = self.scope, until, accept_if
        try:
            self._most = verdicts.check_rounds(most, until, accept_if)
        except UserError as error:
            raise StepFailed.because(f'"{self._attempt.id}": {error}') from None
        # A dry run shows one round, as if the review before had not passed.
        is_real = not scope.session.mode.dry_values.verdict
        if skip_if_met:
            scope.problems.read_last_verdict(scope.sequence.history.last_verdict)
        if until or self.goal:
            goals = (until or "", accept_if or "")
            reads_verdict = any(each.startswith("review.") for each in goals)
        if skip_if_met and is_real and self.is_met(scope.sequence.history.last_verdict):
            return
        for number in range(1, self._most + 1):
            self._round, self._earlier = number, set(self._addresses())
            scope.forget_inner()
            scope.problems.round_ends(self._attempt.address)
            scope.go_back()
            scope.sequence.restarts.subtract(
                {name: scope.sequence.restarts[name] for name in scope.own}
            )
            scope.sequence.notes = replace(
                scope.sequence.notes, iteration=number, subjects=self._subjects()
            )
            yield number
            if reads_verdict:
                scope.problems.read_verdicts(self._attempt.address)

    def once(self) -> Iterator[int]:
        """With no `until`, no later round makes up for a step that fails."""
        self._keeps_failures = True
        return self.count(1, None, None, skip_if_met=False, reads_verdict=False)

    def _subjects(self) -> frozenset[str]:
        """Voided records count, since redoing a round does not undo its commit."""
        journal = self.scope.session.journal
        commits = [
            record
            for record in journal.every(Records.STEP)
            if record["type"] == ActionKind.COMMIT
            and record["address"].startswith(self.scope.path)
        ]
        if all(
            journal.get(Records.STEP, record["address"]) is record for record in commits
        ):
            return frozenset()
        outputs = (result_from_json(record["result"]).output for record in commits)
        return frozenset(
            each["message"]
            for each in outputs
            if isinstance(each, dict) and "sha" in each
        )

    def _addresses(self) -> list[str]:
        rows = list(self.scope.session.rows)
        return [address for address in rows if address.startswith(self.scope.path)]

    @property
    def succeeded(self) -> bool:
        commit, own = f"{self._attempt.id} commit", self.scope.own.items()
        statuses = [result.status for name, result in own if name != commit]
        return COMPLETED in statuses and FAILED not in statuses

    def _meets(self, condition: str | None, verdict: Verdict | None) -> bool:
        return bool(
            condition and verdicts.until_met(condition, verdict, [self.succeeded])
        )

    def is_met(self, verdict: Verdict | None) -> bool:
        return self._meets(self._until, verdict)

    def accepts(self, verdict: Verdict | None, *, holds: bool) -> bool:
        holds = holds or self._meets(self._accept_if, verdict)
        self._accepted = bool(self._round) and holds
        return self._accepted or not self._round

    @property
    def shortfall(self) -> str:
        return verdicts.unmet_message(self._until or self.goal, self._most)

    @property
    def completed(self) -> bool:
        return self._status == COMPLETED

    def give_up(self, reason: str, *, skip: bool) -> None:
        if skip:
            self._status = SKIPPED
            return
        results = self.scope.own.values()
        last = self._judged()
        details = [f"The last verdict was {last.verdict}."] if last.verdict else []
        details += [str(r.error) for r in results if r.status == FAILED][:1]
        error = " ".join([f'"{self._attempt.id}": {reason}', *details])
        # A resume takes the last round again, and never one more.
        redo = [a for a in self._addresses() if a not in self._earlier]
        raise StepFailed(Result(FAILED, error=error), redo)

    def _judged(self) -> Result:
        results = reversed(self.scope.own.values())
        return next((result for result in results if result.verdict), Result())

    @contextmanager
    def running(self) -> Iterator[Scope]:
        scope, outer, step_id = self.scope, self._attempt.outer, self._attempt.id
        around = scope.sequence.notes
        # An earlier go at this loop must not pass for this one.
        outer.adopt(step_id, {})
        try:
            yield scope
        except Waiting as waiting:
            if waiting.gates:
                scope.session.warn(
                    f'{scope.sequence.notes.pipeline}: "{step_id}" waits in round'
                    f" {self._round}, with {self._most - self._round} more not yet run"
                )
            raise
        finally:
            if not self._keeps_failures:
                scope.problems.round_ends(self._attempt.address)
            scope.sequence.notes = replace(
                scope.sequence.notes,
                iteration=around.iteration,
                subjects=around.subjects,
            )
            # A default name inside must not hide the same one outside.
            inner = {n: r for n, r in scope.results.items() if n not in outer.own}
            outer.adopt(step_id, inner)
        last = self._judged()
        history = scope.sequence.history
        if not self._round and history.last_verdict:
            last = judged(history.last_verdict, history.last_review)
        accepted = {"accepted": True} if self._accepted else {}
        found = last.output if isinstance(last.output, dict) else {}
        output = {**found, "rounds": self._round, **accepted}
        self._attempt.result = Result(
            self._status, output, notes={**last.notes, **accepted}
        )


OnExhaust = Literal["report", "continue", "fail", "ask"]


def restart(
    scope: Scope, step_id: str, limit: int, on_exhaust: OnExhaust | None
) -> bool:
    sequence = scope.sequence
    if scope.passes_over(step_id):
        return False
    # No answer has said what another round should do.
    is_unasked = NOTHING_TO_ASK in scope.find(step_id).notes
    if is_unasked and on_exhaust not in ("fail", "ask"):
        return False
    if sequence.restarts[step_id] < limit and not is_unasked:
        sequence.restarts[step_id] += 1
        sequence.restarted_at[step_id] = len(scope.session.rows)
        sequence.restarting = step_id
        scope.go_back()
        return True
    reason = (
        f'"{step_id}" has used up its maxRestarts of {limit}, and its condition to'
        " restart still holds"
    )
    if is_unasked:
        reason = f'"{step_id}" has no pull request to ask on'
    if on_exhaust == "fail":
        error = reason + _last_error(scope, step_id)
        raise StepFailed(Result(FAILED, error=error), _last_pass(scope, step_id))
    if on_exhaust == "ask":
        ask_to_go_on(scope, step_id, "checkpoint", f"{reason}. Go on anyway?")
    elif on_exhaust == "report":
        address = scope.own[step_id].address
        scope.problems.add(Problem("restart", step_id, address, reason))
    return False


def _last_error(scope: Scope, step_id: str) -> str:
    """A sentence with the step's own error, if it has one."""
    last, journal = scope.own[step_id], scope.session.journal
    if not last.error:
        return ""
    if not choices.is_error_quoted(journal, last.address):
        # An earlier release left it out, and later steps have stored that text.
        if scope.replaying:
            return ""
        choices.mark_error_quoted(journal, last.address)
    return f". Its last error: {last.error}"


def _last_pass(scope: Scope, step_id: str) -> list[str]:
    """The addresses since the step's last restart, which a resume takes again."""
    rows, own = list(scope.session.rows), scope.own[step_id].address
    first = scope.sequence.restarted_at.get(step_id) or rows.index(own)
    # From a branch's arm, the restart may have gone back into the list around it.
    while scope.outer and scope.outer.sequence is scope.sequence:
        scope = scope.outer
    return [address for address in rows[first:] if address.startswith(scope.path)]
