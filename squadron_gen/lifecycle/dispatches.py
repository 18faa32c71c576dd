"""Compose what a dispatch is sent."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json, as_text
from squadron_gen.lifecycle import prompt_texts
from squadron_gen.lifecycle.documents import front_matter
from squadron_gen.lifecycle.documents.revisions import REVIEWED_KIND
from squadron_gen.lifecycle.markdown import sections
from squadron_gen.lifecycle.phases import prepare_phase
from squadron_gen.lifecycle.records import Review
from squadron_gen.lifecycle.reviews.review_files import finding_section
from squadron_gen.lifecycle.reviews.subjects import subject_of
from squadron_gen.lifecycle.templates import review_template
from squadron_gen.lifecycle.workspace import Workspace

# The phase that writes each kind of document.
_WRITTEN_BY = {"slice": 4, "tasks": 5}


@dataclass(frozen=True)
class PreparedDispatch:
    prompt: str
    warnings: tuple[str, ...] = ()


def prepare_dispatch(
    workspace: Workspace,
    *,
    prompt: str | None = None,
    context: str | None = None,
    feedback: Review | None = None,
    next_review: str | None = None,
    review_inputs: Mapping[str, Json] | None = None,
    instructions: str | None = None,
    fragment: str | None = None,
) -> PreparedDispatch:
    """The fragment, a person's instructions, the task, then the findings to fix.

    `context` is the latest phase prompt, which stands in for a missing `prompt`.
    `next_review` and `review_inputs` describe the review that follows in a loop.
    """
    task = prompt or context
    if feedback:
        work = _feedback(feedback)
    elif next_review and (prompt or not context):
        work = _first_round(workspace, next_review, review_inputs or {}, bool(prompt))
    else:
        work = ""
    if not task and not work:
        raise UserError(
            "this dispatch has nothing to send: give it a `prompt`, or put it after a "
            "phase step or in a loop with a review"
        )
    preface, warnings = _fragment(workspace, fragment) if fragment else ("", ())
    steer = instructions and prompt_texts.prompt(
        "instructions", instructions=instructions
    )
    return PreparedDispatch(sections(preface, steer, task, work), warnings)


def finish_dispatch(reply: str) -> str:
    """The reply, unless it is an error that the agent passed on as its answer."""
    if reply.startswith("API Error:"):
        raise UserError(reply.strip())
    return reply


def _listing(documents: tuple[str, ...], against: tuple[str, ...]) -> str:
    lines = [f"- Under review: {path}" for path in documents]
    return "\n".join(lines + [f"- Held to: {path}" for path in against])


def _feedback(review: Review) -> str:
    findings = [finding for finding in review.findings if finding.severity != "pass"]
    findings.sort(key=lambda finding: (finding.severity != "fail", not finding.blocks))
    criteria = ", ".join(f"{name} {score:g}" for name, score in review.criteria.items())
    score = "" if review.score is None else f", with a score of {review.score:g} of 100"
    return sections(
        "## The last review",
        f"Its verdict was {review.verdict}{score}.",
        f"By criterion: {criteria}." if criteria else "",
        review.summary,
        _listing(review.documents, review.against),
        prompt_texts.prompt("fix-findings" if findings else "improve"),
        *map(finding_section, findings),
    )


def _first_round(
    workspace: Workspace, name: str, inputs: Mapping[str, Json], prompted: bool
) -> str:
    template = review_template(workspace.folder, name)
    subject = subject_of(workspace, template, inputs, written=False)
    documents = (*subject.documents, *subject.patterns)
    if not documents and subject.slice and name in REVIEWED_KIND:
        # There is nothing to improve yet, so the first round writes it.
        index = str(subject.slice.index)
        return prepare_phase(workspace, _WRITTEN_BY[REVIEWED_KIND[name]], index).prompt
    listing = _listing(documents, subject.against)
    if prompted:
        return prompt_texts.prompt("first-round", listing=listing) if documents else ""
    return sections(
        "## A first improvement pass",
        f"A review follows this step. {template.description}",
        listing if documents else sections("It looks at the latest changes.", listing),
        prompt_texts.prompt("improve"),
    )


def _fragment(workspace: Workspace, name: str) -> tuple[str, tuple[str, ...]]:
    """A pre-emption fragment's body, or else a warning: it is only ever advice."""
    try:
        text = workspace.read(name)
        header = front_matter.fields(text)
        if not (header.get("audit_prompt_hash") and header.get("measured_at")):
            raise ValueError("its header needs audit_prompt_hash and measured_at")
        datetime.fromisoformat(as_text(header["measured_at"]))
    except (UserError, ValueError) as error:
        return "", (f"the pre-emption fragment {name} was left out: {error}",)
    return front_matter.body(text).strip(), ()
