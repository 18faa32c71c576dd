"""The actions that come to a verdict: a review, and a gate of either policy."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from squadron_gen.agents.protocol import AgentError
from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import ABSENT, Json
from squadron_gen.lifecycle.records import Review
from squadron_gen.lifecycle.reviews.addressed import finish_addressed, prepare_addressed
from squadron_gen.lifecycle.reviews.reducers import VerdictGate, most_severe_gate
from squadron_gen.lifecycle.reviews.reviewing import (
    combine_parts,
    finish_review,
    prepare_review,
    split_review,
)
from squadron_gen.lifecycle.reviews.verdicts import Verdict
from squadron_gen.lifecycle.templates import review_template
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.project.base import ProjectAction, judged, warn
from squadron_gen.runtime.values.fingerprints import Option
from squadron_gen.runtime.values.result import FAILED, Result


@dataclass(frozen=True, kw_only=True)
class ReviewAction(ProjectAction):
    kind = ActionKind.REVIEW

    template: str
    inputs: Mapping[str, Json]
    judge: Json = None
    prompt: str = ""
    model: str | None = None
    fallback: Sequence[str] | None = None

    def options(self) -> dict[str, Option]:
        return {
            "template": self.template,
            "inputs": self.inputs,
            "judge": self.judge,
            "prompt": self.prompt,
            "model": self.model,
        }

    def perform(self, context: TaskContext) -> Result:
        inputs, reviews = {**context.notes.undeclared, **self.inputs}, []
        for part, own in split_review(
            self.workspace(context), self.template, inputs
        ).items():
            if isinstance(review := self._review(context, part, own), Result):
                return review
            reviews.append(review)
        review = combine_parts(reviews)
        warn(context, review.warnings)
        return replace(judged(review.verdict, review), model=review.model or ABSENT)

    def _review(
        self, context: TaskContext, part: str, inputs: Mapping[str, Json]
    ) -> Review | Result:
        """The review of one part, or the failure of its agent."""
        workspace, notes = self.workspace(context), context.notes
        usual = review_template(workspace.folder, self.template).model
        question = replace(self.question("", self.model), fallback=self.fallback)
        route = question.route(context, otherwise=usual)
        # Whichever model answers is sent the same prompt.
        has_tools = all(each.tool_use for each in question.routes(context, route))
        prepared = prepare_review(
            workspace,
            self.template,
            inputs,
            judge=self.judge,
            addition=self.prompt,
            step=notes.step,
            step_index=notes.position,
            iteration=notes.iteration,
            since=notes.since,
            has_worked=bool(notes.context or notes.iteration),
            branch=notes.branch,
            part=part,
            reads_files=has_tools and question.granted(context) != "none",
        )
        prompt = _asking(context.mask(prepared.prompt), prepared.schema)
        question = replace(question, prompt=prompt)
        try:
            answer = question.answer(context, route, reply_format=prepared.schema)
        except AgentError as error:
            unknown = {"verdict": "UNKNOWN"} if prepared.blank.thresholds else {}
            return Result(FAILED, error=str(error), notes=unknown)
        return finish_review(
            workspace, prepared, context.mask(answer.text), answer.model
        )


@dataclass(frozen=True, kw_only=True)
class MostSevere(ProjectAction):
    kind = ActionKind.MOST_SEVERE

    judge: Review | Verdict | None
    review: Review | Verdict | None

    def options(self) -> dict[str, Option]:
        return {"judge": self.judge, "review": self.review}

    def perform(self, context: TaskContext) -> Result:
        return _decided(context, most_severe_gate(self.judge, self.review))


@dataclass(frozen=True, kw_only=True)
class FindingsAddressed(ProjectAction):
    kind = ActionKind.FINDINGS_ADDRESSED

    fresh: Review | None
    prior: Review | None
    # Only for the name of the evidence file, so it is not among the options.
    slice: str
    model: str | None

    def options(self) -> dict[str, Option]:
        return {"fresh": self.fresh, "prior": self.prior, "model": self.model}

    def perform(self, context: TaskContext) -> Result:
        workspace, notes = self.workspace(context), context.notes
        prepared = prepare_addressed(
            workspace,
            step=notes.step,
            fresh=self.fresh,
            prior=self.prior,
            iteration=notes.iteration,
            slice=self.slice,
        )
        reply = model = None
        if prepared.prompt:
            prompt = _asking(context.mask(prepared.prompt), prepared.schema)
            question = self.question(prompt, self.model)
            try:
                route = question.route(context, otherwise=prepared.default_model)
                model = route.model
                answer = question.answer(context, route, reply_format=prepared.schema)
                reply, model = context.mask(answer.text), answer.model
            except (AgentError, UserError) as error:
                warnings = (*prepared.warnings, f"the judge failed: {error}")
                prepared = replace(prepared, warnings=warnings)
        return _decided(context, finish_addressed(workspace, prepared, reply, model))


def _asking(prompt: str, schema: Json) -> str:
    """The schema is asked for and not enforced, since Markdown is understood too."""
    return f"{prompt}\n\nThe JSON schema for your reply:\n{json.dumps(schema)}"


def _decided(context: TaskContext, gate: VerdictGate) -> Result:
    warn(context, gate.warnings)
    evidence = {"evidence": gate.evidence_file} if gate.evidence_file else {}
    return judged(gate.verdict, gate.review, metadata=gate.metadata, **evidence)
