"""Three ways to take a prompt-only run as far as the end of its next step.

A step here is a task, or a group of them such as a phase. What is worked out before
the step is done, such as a review, is journaled as a choice and taken up again then.
"""

from collections.abc import Callable, Mapping

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json
from squadron_gen.lifecycle.git.commits import idle_warning
from squadron_gen.lifecycle.phases import PreparedPhase
from squadron_gen.lifecycle.records import Review
from squadron_gen.lifecycle.reviews.verdicts import Verdict
from squadron_gen.lifecycle.serialisation import from_json, to_json
from squadron_gen.project.programs import Program
from squadron_gen.runs.prompt_only import instructions
from squadron_gen.runs.prompt_only.instructions import Instruction
from squadron_gen.runtime import addresses
from squadron_gen.runtime.actions.bookkeeping import CommitWork
from squadron_gen.runtime.actions.dispatches import Phase
from squadron_gen.runtime.actions.project_action import judged
from squadron_gen.runtime.actions.reviews import Reviewing
from squadron_gen.runtime.control_flow import StepFailed, Waiting
from squadron_gen.runtime.gates.answers import Answer, Gate, decide
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import Record, Records
from squadron_gen.runtime.offline import OfflineSession
from squadron_gen.runtime.probing import action_of
from squadron_gen.runtime.replay import Changed
from squadron_gen.runtime.reporting import Reporter
from squadron_gen.runtime.result import (
    COMPLETED,
    Result,
    result_from_json,
    result_to_json,
)
from squadron_gen.runtime.session import Leaf
from squadron_gen.runtime.task_context import Action, TaskContext


class Handing(OfflineSession):
    """Subclasses say what becomes of each action of the step."""

    # Whether the pass counts. Otherwise only its choices are kept.
    records = False

    def __init__(
        self, run_id: str, journal: Journal, program: Program, reporter: Reporter
    ) -> None:
        launch = Launch.read(journal)
        parameters = program.bind(launch.args)
        used = journal if self.records else journal.copy()
        super().__init__(run_id, used, launch, parameters, reporter)
        # The address of the step. It stays None if the run has none left.
        self.step: str | None = None
        try:
            self.ended = self.play(program.entry.fn)
        finally:
            for choice in used.current("choice").values():
                journal.put(Records.CHOICE, choice["address"], **choice)

    def _step_of(self, address: str) -> str:
        parent = address.rpartition("/")[0]
        is_group = parent in self.rows and self.rows[parent].kind == "group"
        return parent if is_group else address

    def _claim(self, address: str) -> bool:
        """Whether this belongs to the step, which is the first that is met undone."""
        self.step = self.step or self._step_of(address)
        return self.step == self._step_of(address)

    def attempt(
        self, task: Leaf, context: TaskContext, arguments: Mapping[str, Json]
    ) -> Result:
        # Variables stay placeholders, so that no secret is printed.
        action = action_of(task.fn, context, arguments)

        def perform() -> Result:
            return OfflineSession.attempt(self, task, context, arguments)

        if action.kind is ActionKind.WORKTREE:
            raise UserError("only a full run can use `isolate: worktree`")
        if action.kind.has(Trait.INTERNAL) and not self.step:
            return self.once(context, perform)
        if not self._claim(context.address):
            raise Waiting
        return self.take(action, context, perform)

    def take(
        self, action: Action, context: TaskContext, perform: Callable[[], Result]
    ) -> Result:
        raise NotImplementedError

    def performed(self, context: TaskContext) -> Result | None:
        record = self.journal.get(
            Records.CHOICE, addresses.aside(context.address, "result")
        )
        return result_from_json(record["result"]) if record else None

    def once(self, context: TaskContext, perform: Callable[[], Result]) -> Result:
        """Carry an action out, unless that has been done. A failure can be tried again."""
        if not (result := self.performed(context)):
            try:
                result = perform()
            except StepFailed as failure:
                raise UserError(str(failure)) from None
            address = addresses.aside(context.address, "result")
            self.journal.put(Records.CHOICE, address, result=result_to_json(result))
        return result

    def prepared(self, phase: Phase, context: TaskContext) -> PreparedPhase:
        """How things stood when the phase was first handed out."""
        address = addresses.aside(context.address, "prepared")
        record = self.journal.get(Records.CHOICE, address) or self.journal.put(
            Records.CHOICE, address, value=to_json(phase.prepare(context))
        )
        return from_json(PreparedPhase, record["value"])

    def done_by_caller(self, action: Action, context: TaskContext) -> Result:
        if isinstance(action, Phase):
            prepared = self.prepared(action, context)
            return self.once(
                context, lambda: action.finish(context, prepared, Result())
            )
        return self.performed(context) or Result(COMPLETED, "")

    def decision(self, gate: Gate) -> Record | None:
        if addresses.is_aside(gate.address):
            raise UserError(f"only a full run can ask this: {gate.prompt}")
        is_asked = not super().decision(gate) and self._claim(gate.address)
        if is_asked and (answer := self.answer(gate)):
            decide(self.journal, gate, answer, None)
        return super().decision(gate)

    def answer(self, gate: Gate) -> Answer | None:
        """For a checkpoint of the step that pauses the run. With None, it waits."""
        return None

    def changed(self, kind: str, address: str, why: str) -> bool:
        raise Changed({address: why})

    def warn(self, message: str) -> None:
        if not self.step:
            super().warn(message)


class Looking(Handing):
    """Says what the step asks of the caller."""

    actions: tuple[Instruction, ...] = ()

    def take(
        self, action: Action, context: TaskContext, perform: Callable[[], Result]
    ) -> Result:
        result = Result(COMPLETED)
        if action.kind.has(Trait.JUDGES) and not isinstance(action, Reviewing):
            result = self.once(context, perform)
            found = [instructions.of_gate(result)]
        elif isinstance(action, Phase):
            prepared = self.prepared(action, context)
            found = instructions.of_phase(action, prepared, context, self.run_id)
        else:
            found = [instructions.of_action(action, context, self.run_id)]
        self.actions += tuple(found)
        return result

    def meets_checkpoint(self, address: str, trigger: str) -> None:
        if self.step == self._step_of(address):
            self.actions += (instructions.of_checkpoint(trigger),)

    def answer(self, gate: Gate) -> Answer:
        if not self.actions:
            self.actions = (instructions.of_checkpoint("always", gate.prompt),)
        # This pass does not count, and has to see the actions that follow.
        return Answer(True)


class Performing(Handing):
    """Calls the model for the step's first action."""

    result: Result | None = None

    def take(
        self, action: Action, context: TaskContext, perform: Callable[[], Result]
    ) -> Result:
        if action.kind.has(Trait.CALLS_MODEL):
            self.result = self.once(context, perform)
        raise Waiting


class Judging(Performing):
    """Calls the model for the step's review, once the caller has done the work."""

    def take(
        self, action: Action, context: TaskContext, perform: Callable[[], Result]
    ) -> Result:
        if isinstance(action, Reviewing):
            return super().take(action, context, perform)
        return self.done_by_caller(action, context)


class Finishing(Handing):
    """Records the step as done, and does the parts of it that need no model."""

    records = True
    checks_actions = True

    def __init__(
        self,
        run_id: str,
        journal: Journal,
        program: Program,
        reporter: Reporter,
        verdict: Verdict | None,
        approval: Answer | None,
    ) -> None:
        self._verdict, self.unused_approval = verdict, approval
        # The checkpoint that keeps the step from being done.
        self.unanswered: Gate | None = None
        super().__init__(run_id, journal, program, reporter)

    def take(
        self, action: Action, context: TaskContext, perform: Callable[[], Result]
    ) -> Result:
        if isinstance(action, Reviewing):
            return self._reviewed(action, context)
        if action.kind is ActionKind.RUN:
            return perform()
        if isinstance(action, CommitWork):
            # The caller has usually committed, so an empty round is no news.
            context.warned.add(idle_warning(action.loop or "", context.notes.iteration))
        if action.kind.has(Trait.JUDGES) or not action.kind.has(
            Trait.CALLS_MODEL | Trait.PURE | Trait.INTERNAL
        ):
            return self.once(context, perform)
        return self.done_by_caller(action, context)

    def answer(self, gate: Gate) -> Answer | None:
        approval, self.unused_approval = self.unused_approval, None
        self.unanswered = None if approval else gate
        return approval

    def objected(self, error: str) -> None:
        raise UserError(error)

    def _reviewed(self, action: Reviewing, context: TaskContext) -> Result:
        if not (result := self.performed(context)):
            verdict = self._verdict or Verdict.UNKNOWN
            return judged(verdict, Review(template=action.template, verdict=verdict))
        if self._verdict not in (None, result.verdict):
            raise UserError(
                f"the review's verdict is {result.verdict}, not {self._verdict};"
                " leave --verdict out"
            )
        return result
