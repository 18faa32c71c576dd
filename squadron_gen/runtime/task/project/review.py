"""The actions that come to a verdict: a review, and a gate of either policy."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from squadron_gen.agents.protocol import MESSAGE, AgentError, OutOfBudget
from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.common.hashing import fingerprint
from squadron_gen.common.values import ABSENT, Json, JsonMap, as_map, map_at, text_at
from squadron_gen.lifecycle.git.changes import ChangeRange
from squadron_gen.lifecycle.records import Review
from squadron_gen.lifecycle.reviews.addressed import (
    TEMPLATE,
    finish_addressed,
    prepare_addressed,
)
from squadron_gen.lifecycle.reviews.basis import Basis, basis_after, find_basis
from squadron_gen.lifecycle.reviews.parts import combine_parts
from squadron_gen.lifecycle.reviews.reducers import VerdictGate, most_severe_gate
from squadron_gen.lifecycle.reviews.reviewing import (
    Reply,
    finish_review,
    prepare_review,
    split_review,
)
from squadron_gen.lifecycle.reviews.verdicts import Verdict
from squadron_gen.runtime.journal.records import with_message
from squadron_gen.runtime.task.agent import Question, failure_of
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.project.base import ProjectAction, judged, warn
from squadron_gen.runtime.values.fingerprints import Option
from squadron_gen.runtime.values.result import Result

if TYPE_CHECKING:
    from squadron_gen.agents.models.routing import Route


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
        workspace, notes = self.workspace(context), context.notes
        inputs = {**notes.undeclared, **self.inputs}
        is_isolated = bool(context.step_env.moves)
        basis = find_basis(
            workspace,
            self.template,
            inputs,
            since=notes.since,
            has_worked=bool(notes.context or notes.iteration or is_isolated),
        )
        is_attempt = is_isolated and notes.branch and basis.template.thresholds
        if is_attempt and not inputs.get("diff"):
            _require_own_work(basis.change, notes.since)
        replies, reviews = _Replies(context), []
        for part, own in split_review(workspace, basis.template, inputs).items():
            try:
                reviews.append(self._review(context, basis, part, own, replies))
            except AgentError as error:
                unknown = {"verdict": "UNKNOWN"} if basis.template.thresholds else {}
                failure = failure_of(error)
                return replace(failure, notes={**failure.notes, **unknown})
        review = combine_parts(reviews)
        warn(context, review.warnings)
        return replace(judged(review.verdict, review), model=review.model or ABSENT)

    def _review(
        self,
        context: TaskContext,
        basis: Basis,
        part: str,
        inputs: Mapping[str, Json],
        replies: "_Replies",
    ) -> Review:
        """That of one task file, or else the only one."""
        workspace, notes = self.workspace(context), context.notes
        question = replace(
            self.question("", self.model),
            fallback=self.fallback,
            project_files=basis.files,
            wants_conventions=False,
        )
        route = question.route(context, otherwise=basis.template.model)
        # Whichever model answers is sent the same prompt.
        has_tools = all(each.tool_use for each in question.routes(context, route))
        prepared = prepare_review(
            workspace,
            basis,
            inputs,
            judge=self.judge,
            addition=self.prompt,
            step=notes.step,
            step_index=notes.position,
            iteration=notes.iteration,
            branch=notes.branch,
            part=part,
            reads_files=has_tools and question.granted(context) != "none",
        )
        answers = []
        for text in prepared.prompts:
            prompt = _asking(context.mask(text), prepared.schema)
            asked = replace(question, prompt=prompt)
            answers.append(replies.get(asked, route, prepared.schema))
        return finish_review(workspace, prepared, answers)


class _Replies:
    """Ask for each part's reply, and keep those that came before a pause or a failure.

    All is kept by the hash of its prompt, so no reply counts for text that it did not see.
    """

    def __init__(self, context: TaskContext) -> None:
        self._context = context
        self._given: JsonMap = map_at(context.progress, "replies")
        self._begun: JsonMap = map_at(context.progress, "begun")
        self._message = text_at(context.progress, MESSAGE)

    def get(self, question: Question, route: "Route", schema: Json) -> Reply:
        context, key = self._context, fingerprint(question.prompt)
        if key not in self._given:
            context.progress = with_message(self._begun.get(key), self._message)
            try:
                answer = question.answer(context, route, reply_format=schema)
            except (OutOfBudget, AgentError) as stop:
                if stop.progress:
                    begun = {key: stop.progress}
                    stop.progress = {"replies": self._given, "begun": begun}
                raise
            text = context.mask(answer.text)
            self._given[key] = {"text": text, "model": answer.model}
        given = as_map(self._given[key])
        return Reply(text_at(given, "text"), text_at(given, "model") or None)


def _require_own_work(change: ChangeRange | None, since: str | None) -> None:
    """An idle attempt must not be given the score of the work that it started from."""
    if change and not (change.ends_in_working_tree and change.old == since):
        raise UserError("there is nothing to score: this attempt has changed no file")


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
        if prepared.prompt and self.fresh:
            prompt = _asking(context.mask(prepared.prompt), prepared.schema)
            files = basis_after(workspace, TEMPLATE, self.fresh).files
            question = replace(
                self.question(prompt, self.model),
                project_files=files,
                wants_conventions=False,
            )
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
