"""What each prompt-only command does to a run, and the JSON that it gives."""

import logging
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json
from squadron_gen.compiler import model
from squadron_gen.lifecycle.reviews.verdicts import Verdict
from squadron_gen.project.programs import Program
from squadron_gen.runs.edited_pipelines import check_edits, source_hash
from squadron_gen.runs.prompt_only.next_step import NextStep
from squadron_gen.runs.prompt_only.store import (
    create_run,
    is_noted_as_ended,
    note_ending,
    open_journal,
)
from squadron_gen.runtime.approvals.gate import Answer
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.session.replay import Invocation, Replay
from squadron_gen.runtime.task.output import Reporter
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.runtime.values.result import Result


class Unanswered(UserError):
    """A step's work is recorded, and its checkpoint waits for the user."""


def _check(program: Program) -> Program:
    for step in model.family_steps(program.pipeline):
        if isinstance(step.action, model.GateNode):
            raise UserError(
                f'"{step.id}" needs a recorded approval, which --prompt-only cannot'
                " give; run the pipeline without it"
            )
        for grant in step.action.tools if isinstance(step.action, model.Ask) else ():
            if not grant.tool or grant.tool.confirm is not None:
                raise UserError(
                    f'the tool "{grant.name}" of "{step.id}" waits for a person, which'
                    " --prompt-only cannot do; run the pipeline without it"
                )
        if step.kind in ("wait", "finally"):
            raise UserError(
                f'--prompt-only cannot run "{step.kind}", since no process stays'
                " with the run; run the pipeline without it"
            )
        if isinstance(step.action, model.Call) and not model.child_of(step):
            raise UserError(
                f'--prompt-only needs "{step.id}" to name its file with no reference'
            )
    return program


def start(program: Program, launch: Launch) -> str:
    _check(program)
    return create_run(replace(launch, source_hash=source_hash(program.pipeline)))


def has_ended(run_id: str) -> bool:
    """Whether it is known to have no step left. Nothing is carried out or written."""
    if is_noted_as_ended(run_id):
        return True
    launch = Launch.read(journal := open_journal(run_id))
    with suppress(UserError):
        program = Program(Path(launch.source or ""))
        call = Invocation(program.entry.fn, program.bind(launch.args))
        return Replay(journal, call).outcome.status == "completed"
    return False


class PromptedRun:
    def __init__(self, run_id: str, reporter: Reporter) -> None:
        journal = open_journal(run_id)
        self._program = _check(Program(Path(Launch.read(journal).source or "")))
        check_edits(self._program.pipeline, journal)
        self._id, self._reporter = run_id, reporter
        self._next = partial(NextStep, run_id, journal, self._program, reporter)

    def next_step(self) -> dict[str, Json]:
        """The first step that is not done, or else how the run ended."""
        ended = (found := self._next()).describe()
        if not found.address:
            message = ended.error or "All steps complete"
            return {"status": ended.status, "message": message, "run_id": self._id}
        name, top = (
            _name(found, a) for a in (found.address, found.address.split("/")[0])
        )
        ids = [step.id for step in self._program.pipeline.steps]
        every = model.family_steps(self._program.pipeline)
        kinds = {step.id: step.kind for step in every}
        return {
            "run_id": self._id,
            "step_name": name,
            "step_type": kinds[name],
            "step_index": ids.index(top),
            "total_steps": len(ids),
            "actions": [asdict(each) for each in found.instructions],
        }

    def step_done(
        self,
        verdict: Verdict | None,
        *,
        approve: bool | None = None,
        instructions: str | None = None,
    ) -> str | None:
        """Returns the step's name, or None if none was left.

        `approve` is the user's answer to the step's checkpoint. Only a yes is recorded,
        so that a run which was stopped asks again.
        """
        given = {"instructions": instructions}
        approval = Answer(True, input=given, via="--step-done") if approve else None
        gate: Gate | None = None

        def answer(asking: Gate) -> Answer | None:
            """The approval is for one checkpoint. Any other keeps the step from being done."""
            nonlocal approval, gate
            used, approval, gate = approval, None, None if approval else asking
            return used

        outcome = (step := self._next()).finish(verdict, answer)
        note_ending(self._id, has_ended=outcome.status != "halted")
        if gate and approve is None:
            raise Unanswered(
                f"{gate.prompt}\nThe run waits at this checkpoint. Ask the user, then run"
                f" `squadron run --step-done {self._id} --approve yes` (or no)."
            )
        if gate:
            raise UserError(f'Stopped at the checkpoint of "{gate.id}"')
        if approve is False or approval:
            message = "no checkpoint paused this step, so --approve was not used"
            self._reporter.note(logging.WARNING, message)
        return _name(step, step.address) if step.address else None

    def perform(self, *, review: bool) -> Result:
        """Call a model for the step: for its review, or else for its own work."""
        if not (result := self._next().call_model(review=review)):
            what = "review" if review else "work for a model"
            raise UserError(f"the next step of {self._id} has no {what}")
        return result


def _name(step: NextStep, address: str) -> str:
    """The id of the step. A loop's commit and checkpoint go by the loop's."""
    row = step.session.rows[
        address.partition("@")[0] if "/" not in address else address
    ]
    return row.id.removesuffix(f" {row.kind}")
