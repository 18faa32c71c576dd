"""Run a task once: replay its record, or carry it out and write one."""

import itertools
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from squadron_gen.agents.protocol import Usage
from squadron_gen.common.action_kinds import Trait
from squadron_gen.common.values import Json
from squadron_gen.runtime import addresses
from squadron_gen.runtime.actions.questions import Question
from squadron_gen.runtime.control_flow import Interrupted, StepFailed, Waiting
from squadron_gen.runtime.fingerprints import fingerprint
from squadron_gen.runtime.gates.answers import Gate
from squadron_gen.runtime.gates.decisions import await_decision
from squadron_gen.runtime.journal.journal import R
from squadron_gen.runtime.journal.records import Kind, Records, StepRecord
from squadron_gen.runtime.post_actions import objection
from squadron_gen.runtime.probing import action_of
from squadron_gen.runtime.result import (
    FAILED,
    SKIPPED,
    Result,
    result_from_json,
    result_to_json,
    usage_from_json,
)
from squadron_gen.runtime.scope import Scope
from squadron_gen.runtime.session_parts import Leaf
from squadron_gen.runtime.step import Unfinished
from squadron_gen.runtime.task_context import Action, TaskContext


class LeafCall:
    def __init__(
        self,
        scope: Scope,
        name: str,
        task: Leaf,
        arguments: Mapping[str, Any],
        *,
        ask_before_rerun: bool,
    ) -> None:
        self.scope = scope
        self.session = scope.session
        self.journal = scope.session.journal
        self.name, self.task = name, task
        self.arguments = arguments
        self.ask_before_rerun = ask_before_rerun
        probe = TaskContext(
            "", scope.place, self.session.link, notes=scope.sequence.notes
        )
        self.action: Action = action_of(task.fn, probe, arguments)
        # One of a step's several actions is named after both.
        self.step_id: str = name.removesuffix(f" {self.action.kind}")
        turns = (
            scope.sequence.conversation if self.action.kind.has(Trait.CONVERSES) else ()
        )
        said = [[turn.prompt, turn.reply] for turn in turns]
        self._calls_model = self.action.kind.has(Trait.CALLS_MODEL)
        self.digest = fingerprint(
            [self.action.fingerprint_data(), scope.place.given, said]
        )

    def __call__(self, address: str) -> Result:
        self.session.host.name_task_run(self.scope.task_run(address), self.task)
        record = self.session.backlog.meet(Records.STEP, address)
        if record and record["fingerprint"] != self.digest:
            why = "has changed since it ran"
            record = None if self.session.changed("step", address, why) else record
        record = record or self._carry_out(address)
        self.scope.prior_work.add_step(record)
        result = result_from_json(record["result"])
        self.scope.sequence.remember(self.step_id, self.action.kind, result)
        if result.status == FAILED:
            raise StepFailed(result, [address])
        is_free = isinstance(self.action, Question) and self.action.schema is None
        return replace(result, lacks_schema=True) if is_free else result

    def _carry_out(self, address: str) -> StepRecord:
        if self.scope.was_left_waiting(address):
            raise Waiting
        if self.session.version:
            self.session.rejections.check_new_work(self.session.version)
        self.scope.begin_new_work(address)
        self.session.events.works_on(address)
        result = None
        while result is None:
            if refusal := self._refusal_to_rerun(address):
                result = Result(FAILED, error=refusal)
            elif self._calls_model and not self._budget_allows():
                result = Result(
                    FAILED, error="The budget is spent, and more was refused"
                )
            elif self.ask_before_rerun and not self._may_start(address):
                result = Result(SKIPPED, error="Cut off midway, and not run again")
            else:
                result = self._execute(address)
        record = self.journal.put(
            Records.STEP,
            address,
            id=self.name,
            type=self.action.kind,
            fingerprint=self.digest,
            result=result_to_json(result),
            task_run=next(iter(self.session.task_runs.get(address, ())), None),
            **self.session.checkout.for_record(),
        )
        self.session.reporter.finished(address, self.action.kind, result)
        return record

    def _execute(self, address: str) -> Result | None:
        """None if the budget, or a check that wants a person, has stopped the step."""
        session, ledger = self.session, self.session.link.ledger
        stops = self._asides(Records.SPEND, address)
        progress = (
            stops[-1]["progress"]
            if stops and stops[-1]["fingerprint"] == self.digest
            else None
        )
        history = tuple(self.scope.sequence.conversation) if self._calls_model else ()
        notes = replace(
            self.scope.sequence.notes, step=self.step_id, position=self.scope.position
        )
        context = TaskContext(
            address, self.scope.place, session.link, history, progress, notes
        )
        # Read first, so that an error in the manifest costs no work.
        checks = session.post_actions
        session.checkout.check(self.action, context.place)
        session.reporter.started(address, self.action.kind)
        try:
            with session.checkout.used_by(self.action, context.place):
                result = self._attempts(context)
        except StepFailed as failure:
            result = failure.result
        except Unfinished as stop:
            self._note_spend(address, stop.usage, stop.progress, is_known=True)
            return None
        except Interrupted:
            if context.usage != Usage():
                self._note_spend(address, context.usage, None, is_known=False)
            raise
        if found := objection(checks, self.action, context, result):
            session.host.objected(str(found.error))
            if found.awaits_human:
                self._note_spend(address, result.usage, None, is_known=True)
                number = str(len(self._asides(Records.HOLD, address)) + 1)
                self.journal.put(
                    Records.HOLD, addresses.aside(address, number), error=found.error
                )
                return None
            errors = [str(error) for error in (result.error, found.error) if error]
            result = Result(FAILED, error="\n".join(errors), usage=result.usage)
        ledger.settle(address, result.usage)
        return result

    def _attempts(self, context: TaskContext) -> Result:
        if not self._calls_model:
            return self.session.performer(self.task, context, self.arguments)
        self.session.events.asks_model(context.address, True)
        try:
            return self.session.performer(self.task, context, self.arguments)
        finally:
            self.session.events.asks_model(context.address, False)

    def _refusal_to_rerun(self, address: str) -> str | None:
        """After a check has asked for a person, the step runs again only if one agrees."""
        if not (holds := self._asides(Records.HOLD, address)):
            return None
        error = holds[-1]["error"]
        question = Gate(
            address=addresses.aside(address, f"hold-{len(holds)}"),
            id=self.name,
            prompt=f'{error}\nApprove to run "{self.name}" again; reject to fail it.',
        )
        return None if await_decision(self.scope, question)["approved"] else error

    def _asides(self, kind: Kind[R], address: str) -> list[R]:
        found = (
            self.journal.get(kind, addresses.aside(address, str(n)))
            for n in itertools.count(1)
        )
        return [
            record
            for record in itertools.takewhile(lambda each: each is not None, found)
            if record
        ]

    def _note_spend(
        self, address: str, usage: Usage, progress: Json, *, is_known: bool
    ) -> None:
        self.session.link.ledger.settle(address, usage)
        self.journal.put(
            Records.SPEND,
            addresses.aside(
                address, str(len(self._asides(Records.SPEND, address)) + 1)
            ),
            fingerprint=self.digest,
            result=result_to_json(Result(usage=usage)),
            progress=progress,
            # The start that this stop accounts for, so that nobody is asked about it.
            start=len(self._asides(Records.START, address)) if is_known else None,
        )

    def _may_start(self, address: str) -> bool:
        """Journal the start. If an earlier one never ended, a person decides first."""
        starts = len(self._asides(Records.START, address))
        if starts and all(
            stop["start"] != starts for stop in self._asides(Records.SPEND, address)
        ):
            prompt = (
                f'"{self.name}" was cut off and may have done part or all of its work.'
                " Approve to run it again; reject to go on without it."
            )
            question = Gate(
                address=addresses.aside(address, str(starts)),
                id=self.name,
                prompt=prompt,
            )
            if not await_decision(self.scope, question)["approved"]:
                return False
        self.journal.put(Records.START, addresses.aside(address, str(starts + 1)))
        return True

    def _budget_allows(self) -> bool:
        """While the budget is spent, every branch waits at the same gate."""
        ledger = self.session.link.ledger
        while True:
            grants = ledger.grants
            if not ledger.allowance().spent:
                return True
            spent = ledger.total
            prompt = (
                f"The budget is spent: ${spent.cost_usd:.4f} and"
                f" {spent.input_tokens + spent.output_tokens:,} tokens so far."
                f" Approve to allow another {ledger.budget}."
            )
            address = addresses.aside("", f"budget-{grants + 1}")
            question = Gate(address=address, id=self.name, prompt=prompt)
            if not await_decision(self.scope, question)["approved"]:
                return False
            # Counted from here, or an overshoot could use it up before it began.
            choice = self.journal.put(Records.CHOICE, address, spent=asdict(spent))
            ledger.grant(grants + 1, usage_from_json(choice["spent"]))
