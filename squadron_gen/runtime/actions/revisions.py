"""The dispatches that answer a review: a checked revision, and a loop's last fixes."""

from dataclasses import dataclass

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json
from squadron_gen.lifecycle.git import commits
from squadron_gen.lifecycle.phases import finish_phase, prepare_phase
from squadron_gen.lifecycle.reviews import review_files
from squadron_gen.runtime.actions.dispatches import Dispatch
from squadron_gen.runtime.actions.project_action import warn
from squadron_gen.runtime.result import Result
from squadron_gen.runtime.task_context import TaskContext

_PHASES = {"design": 4, "tasks": 5}


@dataclass(frozen=True, kw_only=True)
class Revision(Dispatch):
    needs_review: bool = False
    # The document that it has to write, and that document's slice.
    artifact: str | None = None
    slice: str = ""
    # Whether the reply goes into the review's file, and the commit that follows.
    resolves: bool = False
    commit: str | None = None

    @property
    def finishes_itself(self) -> bool:
        """Whether work follows the reply, so that no caller can stand in for the agent."""
        return bool(self.artifact or self.resolves)

    def fingerprint_data(self) -> list[Json]:
        own = [self.needs_review, self.artifact, self.slice, self.resolves, self.commit]
        return [*super().fingerprint_data(), own]

    def message(self, context: TaskContext) -> str:
        if self.needs_review and not self.brief.feedback:
            raise UserError(
                "`feedback: review` needs a review before it, and none has run"
            )
        return super().message(context)

    def perform(self, context: TaskContext) -> Result:
        workspace = context.workspace(self.cwd, self.env)
        notes, review, prepared = context.notes, self.brief.feedback, None
        if self.artifact:
            wanted = self.slice or (str(review.index) if review else "")
            prepared = prepare_phase(workspace, _PHASES[self.artifact], wanted)
        result = super().perform(context)
        if prepared:
            done = finish_phase(workspace, prepared, notes.started, notes.iteration)
            warn(context, done.warnings)
        if self.resolves and review and result.turn:
            reply = context.mask(result.turn.reply)
            review_files.add_resolution(workspace, review, reply)
        if self.commit:
            commits.commit_all(workspace, self.commit)
        return result
