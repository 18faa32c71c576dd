"""Take a prompt-only run as far as the end of its next step.

A step here is a task, or a group of them such as a phase. What is worked out before
the step is done, such as a review, is journaled as a choice and taken up again then.
"""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle.git.commits import idle_warning
from squadron_gen.lifecycle.phases import PreparedPhase
from squadron_gen.lifecycle.records import Review
from squadron_gen.lifecycle.reviews.verdicts import Verdict
from squadron_gen.lifecycle.serialisation import from_json, to_json
from squadron_gen.project.programs import Program
from squadron_gen.runs.prompt_only import instructions
from squadron_gen.runs.prompt_only.instructions import Instruction
from squadron_gen.runtime.approvals.gate import Answer, decide
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import (
    TimedDecision,
)
from squadron_gen.runtime.session.announcements import (
    Announcement,
    CheckpointReached,
    Objected,
)
from squadron_gen.runtime.session.mode import (
    Leaf,
    Mode,
    Values,
    call_task,
    recorded_decision,
    with_retries,
)
from squadron_gen.runtime.session.outcome import Outcome
from squadron_gen.runtime.session.session import Session
from squadron_gen.runtime.task.context import Action, TaskContext
from squadron_gen.runtime.task.output import Reporter
from squadron_gen.runtime.task.project.base import judged
from squadron_gen.runtime.task.project.bookkeeping import CommitWork
from squadron_gen.runtime.task.project.dispatch import Phase
from squadron_gen.runtime.task.project.review import ReviewAction
from squadron_gen.runtime.task.step import action_of
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.control_flow import StepFailed, Waiting
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.runtime.values.result import COMPLETED, Result

Perform = Callable[[], Result]
# For a checkpoint of the step that pauses the run. With None from it, the run waits.
AnswerCheckpoint = Callable[[Gate], Answer | None]


class ActionHandler(Protocol):
    def __call__(
        self, action: Action, context: TaskContext, perform: Perform, /
    ) -> Result:
        """What becomes of one action of the step. `perform` would carry it out."""


class NextStep:
    """For one pass: `describe`, `call_model` or `finish`."""

    def __init__(
        self, run_id: str, journal: Journal, program: Program, reporter: Reporter
    ) -> None:
        self._run_id, self._journal = run_id, journal
        self._program, self._reporter = program, reporter
        # It stays None if the run has no step left.
        self.address: str | None = None
        self.instructions: list[Instruction] = []
        self._describing = False

    def describe(self) -> Outcome:
        """Fill `instructions` with what the step asks of the caller."""

        def handle(action: Action, context: TaskContext, perform: Perform) -> Result:
            result = Result(COMPLETED)
            if action.kind.has(Trait.JUDGES) and not isinstance(action, ReviewAction):
                result = self._once(context, perform)
                found = [instructions.of_gate(result)]
            elif isinstance(action, Phase):
                prepared = self._prepared(action, context)
                found = instructions.of_phase(action, prepared, context, self._run_id)
            else:
                found = [instructions.of_action(action, context, self._run_id)]
            self.instructions += found
            return result

        def answer(gate: Gate) -> Answer:
            if not self.instructions:
                self.instructions = [instructions.of_checkpoint("always", gate.prompt)]
            # This pass does not count, and has to see the actions that follow.
            return Answer(True)

        self._describing = True
        return self._play(handle, answer)

    def call_model(self, *, review: bool) -> Result | None:
        """For the step's first action, or for its review once the caller has done the work."""
        results = []

        def handle(action: Action, context: TaskContext, perform: Perform) -> Result:
            if review and not isinstance(action, ReviewAction):
                return self._done_by_caller(action, context)
            if action.kind.has(Trait.CALLS_MODEL):
                results.append(self._once(context, perform))
            raise Waiting

        self._play(handle, lambda _: None)
        return results[-1] if results else None

    def finish(self, verdict: Verdict | None, answer: AnswerCheckpoint) -> Outcome:
        """Record the step as done, and do the parts of it that need no model."""

        def handle(action: Action, context: TaskContext, perform: Perform) -> Result:
            if isinstance(action, ReviewAction):
                return self._reviewed(action, context, verdict)
            if action.kind.has(Trait.COMMAND):
                return perform()
            if isinstance(action, CommitWork):
                # The caller has usually committed, so an empty round is no news.
                context.warned.add(
                    idle_warning(action.loop or "", context.notes.iteration)
                )
            if action.kind.has(Trait.JUDGES) or not action.kind.has(
                Trait.CALLS_MODEL | Trait.PURE | Trait.INTERNAL
            ):
                return self._once(context, perform)
            return self._done_by_caller(action, context)

        return self._play(handle, answer, counts=True)

    def _play(
        self, handle: ActionHandler, answer: AnswerCheckpoint, *, counts: bool = False
    ) -> Outcome:
        """Unless the pass `counts`, only its choices are kept."""
        launch = Launch.read(self._journal)
        self.session = Session(
            self._run_id,
            self._journal if counts else self._journal.copy(),
            launch,
            self._program.bind(launch.args),
            Mode(
                reporter=self._reporter,
                performer=with_retries(partial(self._attempt, handle)),
                approver=partial(self._decision, answer),
                listeners=[self._hear],
                warn=self._warn,
                checks_actions=counts,
            ),
        )
        try:
            return self.session.play(self._program.entry.fn)
        finally:
            choices.copy_all(self.session.journal, self._journal)

    def _step_of(self, address: str) -> str:
        parent, rows = address.rpartition("/")[0], self.session.rows
        return parent if parent in rows and rows[parent].kind == "group" else address

    def _claim(self, address: str) -> bool:
        """Whether this belongs to the step, which is the first that is met undone."""
        self.address = self.address or self._step_of(address)
        return self.address == self._step_of(address)

    def _attempt(
        self, handle: ActionHandler, task: Leaf, context: TaskContext, values: Values
    ) -> Result:
        # Variables stay placeholders, so that no secret is printed.
        action = action_of(task.fn, context, values)
        perform = partial(call_task, task, context, values)
        if action.kind is ActionKind.WORKTREE:
            raise UserError("only a full run can use `isolate: worktree`")
        if action.kind.has(Trait.INTERNAL) and not self.address:
            return self._once(context, perform)
        if not self._claim(context.address):
            raise Waiting
        return handle(action, context, perform)

    def _decision(self, answer: AnswerCheckpoint, gate: Gate) -> TimedDecision | None:
        if addresses.is_sub_address(gate.address):
            raise UserError(f"only a full run can ask this: {gate.prompt}")
        journal = self.session.journal
        is_asked = not recorded_decision(journal, gate) and self._claim(gate.address)
        if is_asked and (given := answer(gate)):
            decide(journal, gate, given, None)
        return recorded_decision(journal, gate)

    def _warn(self, message: str) -> None:
        if not self.address:
            self.session.report_warning(message)

    def _hear(self, announcement: Announcement) -> None:
        match announcement:
            case CheckpointReached(address, trigger) if self._describing:
                if self.address == self._step_of(address):
                    self.instructions.append(instructions.of_checkpoint(trigger))
            case Objected(error=error):
                raise UserError(error)

    def _performed(self, context: TaskContext) -> Result | None:
        return choices.early_result(self.session.journal, context.address)

    def _once(self, context: TaskContext, perform: Perform) -> Result:
        """Carry an action out, unless that has been done. A failure can be tried again."""
        if not (result := self._performed(context)):
            try:
                result = perform()
            except StepFailed as failure:
                raise UserError(str(failure)) from None
            choices.record_early_result(self.session.journal, context.address, result)
        return result

    def _prepared(self, phase: Phase, context: TaskContext) -> PreparedPhase:
        stored = choices.prepared_phase(
            self.session.journal,
            context.address,
            lambda: to_json(phase.prepare(context)),
        )
        return from_json(PreparedPhase, stored)

    def _done_by_caller(self, action: Action, context: TaskContext) -> Result:
        if isinstance(action, Phase):
            finish = partial(action.finish, context, self._prepared(action, context))
            return self._once(context, lambda: finish(Result()))
        return self._performed(context) or Result(COMPLETED, "")

    def _reviewed(
        self, action: ReviewAction, context: TaskContext, verdict: Verdict | None
    ) -> Result:
        if not (result := self._performed(context)):
            verdict = verdict or Verdict.UNKNOWN
            return judged(verdict, Review(template=action.template, verdict=verdict))
        if verdict not in (None, result.verdict):
            raise UserError(
                f"the review's verdict is {result.verdict}, not {verdict};"
                " leave --verdict out"
            )
        return result
