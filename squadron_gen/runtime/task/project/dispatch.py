"""The actions that set an agent to work: a dispatch, a phase, and the answer to a review."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from squadron_gen.agents.protocol import Permissions
from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import ABSENT, Json
from squadron_gen.lifecycle.dispatches import finish_dispatch, prepare_dispatch
from squadron_gen.lifecycle.documents.revisions import reviewed_texts, stamp_revised
from squadron_gen.lifecycle.documents.slices import select_plan
from squadron_gen.lifecycle.git import commits
from squadron_gen.lifecycle.markdown import sections
from squadron_gen.lifecycle.phases import (
    PreparedPhase,
    finish_phase,
    prepare_phase,
    require_change,
)
from squadron_gen.lifecycle.records import Review
from squadron_gen.lifecycle.reviews import review_files
from squadron_gen.lifecycle.summaries import restore_text
from squadron_gen.runtime.task.agent import Question
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.project.base import ProjectAction, warn
from squadron_gen.runtime.values.fingerprints import Option, record_data
from squadron_gen.runtime.values.result import COMPLETED, Result


@dataclass(frozen=True, kw_only=True)
class DispatchContext:
    """What a dispatch is told besides its own prompt."""

    context: str | None = None
    feedback: Review | None = None
    next_review: str | None = None
    review_inputs: Mapping[str, Json] = field(default_factory=dict)
    instructions: str | None = None
    fragment: str | None = None
    seeds: tuple[str, ...] = ()

    def fingerprint_data(self) -> Json:
        return {
            "context": self.context,
            "feedback": record_data(self.feedback),
            "next_review": self.next_review,
            "review_inputs": self.review_inputs,
            "instructions": self.instructions,
            "fragment": self.fragment,
            "seeds": self.seeds,
        }


@dataclass(frozen=True, kw_only=True)
class Dispatch(Question):
    brief: DispatchContext

    def fingerprint_data(self) -> list[Json]:
        return [*super().fingerprint_data(), self.brief.fingerprint_data()]

    def message(self, task_context: TaskContext) -> str:
        """All that the agent is sent."""
        brief = self.brief
        prepared = prepare_dispatch(
            task_context.workspace(self.cwd, self.env),
            prompt=self.task,
            context=brief.context,
            feedback=brief.feedback,
            next_review=brief.next_review,
            review_inputs={**task_context.notes.undeclared, **brief.review_inputs},
            instructions=brief.instructions,
            fragment=brief.fragment,
        )
        warn(task_context, prepared.warnings)
        return sections(*map(restore_text, brief.seeds), prepared.prompt)

    def perform(self, task_context: TaskContext) -> Result:
        question = replace(self, prompt=self.message(task_context), input=ABSENT)
        workspace, brief = task_context.workspace(self.cwd, self.env), self.brief
        answered = brief.feedback.template if brief.feedback else None
        template = (
            (brief.next_review or answered) if task_context.notes.iteration else None
        )
        before = reviewed_texts(workspace, template)
        result = Question.perform(question, task_context)
        assert result.turn
        finish_dispatch(result.turn.reply)
        warn(task_context, stamp_revised(workspace, template, before))
        return replace(result, notes={"seeds": [], "model": self.model})


@dataclass(frozen=True, kw_only=True)
class Phase(ProjectAction):
    kind = ActionKind.PHASE

    phase: int
    slice: str
    model: str | None
    permissions: Permissions | None
    brief: DispatchContext
    plan: str | None = None
    existing: str | None = None
    writes: Sequence[str] | None = None
    network: Sequence[str] = ()

    def options(self) -> dict[str, Option]:
        return {
            "phase": self.phase,
            "slice": self.slice,
            "model": self.model,
            "permissions": self.permissions,
            "plan": self.plan,
            "existing": self.existing,
            # A list that is empty allows nothing, and must not read as one left out.
            "writes": None if self.writes is None else [*self.writes] or "nothing",
            "network": [*self.network],
        }

    def fingerprint_data(self) -> Json:
        return [
            self.kind,
            {**self._stored_settings(), "brief": self.brief.fingerprint_data()},
        ]

    def prepare(self, task_context: TaskContext) -> PreparedPhase:
        workspace, keep = self.workspace(task_context), self.existing == "keep"
        # The first phases write the plan, so it need not exist yet.
        select_plan(workspace, self.plan, self.slice if self.phase > 3 else "")
        return prepare_phase(workspace, self.phase, self.slice, keep=keep)

    def dispatch(self, prepared: PreparedPhase) -> Dispatch:
        asked = replace(self.question("", self.model), permissions=self.permissions)
        asked = replace(asked, writes=self.writes, network=self.network)
        brief = replace(self.brief, context=prepared.prompt)
        return Dispatch(**vars(asked), brief=brief)

    def finish(
        self,
        task_context: TaskContext,
        prepared: PreparedPhase,
        reply: Result,
        *,
        was_paused: bool = False,
    ) -> Result:
        notes = task_context.notes
        # In a later round an agent may hold that the findings need no change.
        if notes.iteration <= 1:
            is_again = (
                was_paused or task_context.attempts > 1 or task_context.generation
            )
            since = notes.started if is_again else None
            require_change(self.workspace(task_context), prepared, since)
        done = finish_phase(
            self.workspace(task_context), prepared, notes.started, notes.iteration
        )
        warn(task_context, done.warnings)
        left = {**reply.notes, "context": prepared.prompt}
        # A later round is reviewed together with the rounds before it.
        left |= {"since": prepared.start} if notes.iteration <= 1 else {}
        output: Json = {
            "reply": reply.turn.reply if reply.turn else "",
            "documents": list(done.documents),
            **({"kept": True} if prepared.kept else {}),
        }
        return replace(reply, status=COMPLETED, output=output, notes=left)

    def perform(self, task_context: TaskContext) -> Result:
        prepared = self.prepare(task_context)
        if prepared.kept:
            return self.finish(task_context, prepared, Result())
        was_paused = bool(task_context.progress)
        reply = self.dispatch(prepared).perform(task_context)
        return self.finish(task_context, prepared, reply, was_paused=was_paused)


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
