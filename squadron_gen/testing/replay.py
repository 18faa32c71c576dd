"""Play a pipeline against a real run's results and answers, carrying nothing out."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from squadron_gen.common.action_kinds import Trait
from squadron_gen.common.hashing import fingerprint
from squadron_gen.common.settings import get_setting
from squadron_gen.common.values import Json
from squadron_gen.lifecycle.reviews.verdicts import Thresholds
from squadron_gen.lifecycle.templates import review_template, with_floors
from squadron_gen.project.programs import Program
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import (
    Records,
    TimedDecision,
    result_from_json,
)
from squadron_gen.runtime.task.context import Action, TaskContext
from squadron_gen.runtime.task.project.base import judged
from squadron_gen.runtime.task.project.review import ReviewAction
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.control_flow import Interrupted
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.runtime.values.result import Result
from squadron_gen.syntax.document import Item
from squadron_gen.testing.case_runner import CaseRunner
from squadron_gen.testing.cases import Case

# In a part of an address: a step's id, without its action, turn, round or attempt.
_ID = re.compile(r"(?<![^/])[^/ #@!]+")


class RecordedRun(NamedTuple):
    id: str
    journal: Journal


class RecordedRunner(CaseRunner):
    """`folder` has this version's templates and settings.

    `former_ids` has, for each step that was renamed, the id that the run knew it by.
    """

    def __init__(
        self,
        program: Program,
        run: RecordedRun,
        folder: Path,
        former_ids: Mapping[str, str],
    ) -> None:
        source = str(program.pipeline.path.absolute())
        launch = replace(
            Launch.read(run.journal), source=source, cwd=str(Path.cwd()), until=None
        )
        case = Case(run.id, "sandbox", launch.args, choices.variables(run.journal), {})
        super().__init__(program, case, launch, run_id=run.id)
        self._real, self._folder, self._former_ids = run.journal, folder, former_ids
        # By recorded address: a hash of what each step or gate was given.
        self.digests: dict[str, str] = {}
        # The step or gate that the run has no answer for, at which the replay ended.
        self.ended_at: str | None = None
        self.status = ""

    def play(self) -> None:
        with suppress(Interrupted):
            self.status = self.run().status

    def recorded(self, address: str) -> str:
        return _ID.sub(lambda found: self._former_ids.get(found[0], found[0]), address)

    def _end_at(self, address: str) -> Interrupted:
        self.ended_at = self.ended_at or address
        return Interrupted()

    def answer(
        self,
        action: Action,
        context: TaskContext,
        given: Mapping[str, str],
        mock: Item | None,
    ) -> Result:
        address = self.recorded(context.address)
        if not (record := self._real.get(Records.STEP, address)):
            raise self._end_at(context.address)
        self.digests[address] = fingerprint(
            [dict(given), self._inputs(action, context)]
        )
        # With nothing spent, no budget asks.
        result = result_from_json({**record["result"], "usage": {}})
        if isinstance(action, ReviewAction) and (floors := self._floors(action)):
            return _held_to(floors, result)
        return result

    def _inputs(self, action: Action, context: TaskContext) -> Json:
        step_env = context.step_env
        inputs: list[Json] = [step_env.cwd, step_env.environment({})]
        if action.kind.has(Trait.CALLS_MODEL):
            usual = get_setting("model.default", self._folder, user_settings=False)
            has_own = getattr(action, "model", None)
            inputs += [step_env.agent, has_own or step_env.model or usual]
        if isinstance(action, ReviewAction):
            template = review_template(self._folder, action.template)
            inputs += [template.system_prompt, template.prompt_template, template.model]
            # A floor does not change the score, so the verdict can be worked out again.
            action = replace(action, judge=None)
        return [*inputs, action.fingerprint_data()]

    def _floors(self, action: ReviewAction) -> Thresholds | None:
        floors = review_template(self._folder, action.template).thresholds
        return floors and with_floors(floors, action.judge or {})

    def decision(self, gate: Gate) -> TimedDecision | None:
        address = self.recorded(gate.address)
        if not self._real.get(Records.GATE, address):
            raise self._end_at(gate.address)
        shown = [gate.prompt, gate.preview, gate.required_approvers]
        self.digests[address] = fingerprint(shown)
        return self._real.get(Records.DECISION, address)

    def statuses(self) -> dict[str, str]:
        """By recorded address, how each step that it got through ended."""
        return {
            self.recorded(address): str(row.result.status)
            for address, row in self.rows.items()
            if row.result.status and not addresses.is_sub_address(address)
        }


def _held_to(floors: Thresholds, result: Result) -> Result:
    review = result.review
    if not review or review.score is None or review.thresholds in (None, floors):
        return result
    review = replace(review, verdict=floors.verdict(review.score), thresholds=floors)
    return judged(review.verdict, review)
