"""A review: the prompt before the model call, and the verdict and file after it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.documents import slices
from squadron_gen.lifecycle.git import staging
from squadron_gen.lifecycle.markdown import sections
from squadron_gen.lifecycle.prompt_texts import prompt, quoted_material
from squadron_gen.lifecycle.records import JsonField, Review, numbered
from squadron_gen.lifecycle.reviews import review_files
from squadron_gen.lifecycle.reviews.replies import decide, read_reply, reply_schema
from squadron_gen.lifecycle.reviews.rules import rules_for
from squadron_gen.lifecycle.reviews.subjects import Subject, code_to_review, subject_of
from squadron_gen.lifecycle.reviews.verdicts import Thresholds, Verdict
from squadron_gen.lifecycle.templates import (
    ReviewTemplate,
    request_of,
    review_template,
    with_floors,
)
from squadron_gen.lifecycle.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class PreparedReview:
    """What to ask, read-only. `blank` is the result so far, with no verdict yet."""

    prompt: str
    schema: JsonField
    blank: Review
    project: str
    slice_name: str


def check_review(
    workspace: Workspace, template: str, inputs: Mapping[str, Json], judge: Json = None
) -> None:
    """Refuse an unknown template or slice, a missing input or a bad floor. Cheap."""
    found = review_template(workspace.folder, template)
    _thresholds(found, judge)
    subject_of(workspace, found, inputs, written=False)


def split_review(
    workspace: Workspace, template: str, inputs: Mapping[str, Json]
) -> dict[str, Mapping[str, Json]]:
    """The inputs of each review to make, by its name: one for each split task file."""
    found = review_template(workspace.folder, template)
    documents = subject_of(workspace, found, inputs).documents
    if len(documents) < 2:
        return {"": inputs}
    return {
        f"part-{number}": {**inputs, "input": path}
        for number, path in enumerate(documents, 1)
    }


def combine_parts(parts: Sequence[Review]) -> Review:
    """The worst part's review, with the findings and documents of them all."""
    worst = max(parts, key=lambda part: (part.verdict.rank, -(part.score or 0)))
    if len(parts) == 1:
        return worst
    return replace(
        worst,
        findings=numbered(finding for part in parts for finding in part.findings),
        documents=tuple(path for part in parts for path in part.documents),
        warnings=tuple(warning for part in parts for warning in part.warnings),
    )


def prepare_review(
    workspace: Workspace,
    template: str,
    inputs: Mapping[str, Json],
    *,
    judge: Json = None,
    addition: str = "",
    step: str = "review",
    step_index: int = 0,
    iteration: int = 0,
    since: str | None = None,
    has_worked: bool = False,
    branch: str = "",
    part: str = "",
    reads_files: bool = False,
) -> PreparedReview:
    """`inputs` are the pipeline's params under the step's own fields.

    `addition` follows the template's prompt.
    `since` is where the work under review began, `branch` keeps the files of a
    fan-out's branches apart, and `iteration` is 0 outside a loop. `files` are named
    rather than quoted for a model that `reads_files`.
    """
    found = review_template(workspace.folder, template)
    thresholds = _thresholds(found, judge)
    subject = subject_of(workspace, found, inputs)
    named = [*subject.documents, *subject.against]
    items = [
        (f"Under review: {p}", workspace.read_for_model(p)) for p in subject.documents
    ]
    extra = code_to_review(
        workspace, found, inputs, subject, since, has_worked, reads_files
    )
    items += extra.items
    items += [(f"Held to: {p}", workspace.read_for_model(p)) for p in subject.against]
    others = _other_parts(subject) if part else []
    items += [(f"Another part: {p}", workspace.read_for_model(p)) for p in others]
    if not reads_files and (unseen := quoted_material(workspace, items)[1]):
        raise UserError(
            f"the reviewer cannot read files, and would judge what it has not seen:"
            f" {unseen[0]}. Review less at once, use a model with tools, or raise"
            " review.max_file_size_bytes and review.max_total_injection_bytes"
        )
    material, cuts = quoted_material(workspace, items + _conventions(workspace))
    paths = (*subject.documents, *extra.paths)
    rules = [
        *rules_for(workspace, template, paths),
        subject.values.get("rules_content"),
    ]
    text = sections(
        found.system_prompt,
        prompt("review-conduct"),
        sections("## The project's rules", *rules) if any(rules) else "",
        "## This review",
        request_of(found, subject.values),
        addition,
        extra.note,
        prompt("review-part") if others else "",
        sections("## Material", material) if material else "",
        prompt("reply-judge" if thresholds else "reply-review"),
        prompt("reply-findings"),
    )
    index = subject.slice.index if subject.slice else step_index
    name = subject.slice.slug if subject.slice else step
    if subject.slice and subject.patterns:
        # Reviews of different files in one slice must not replace each other.
        branch = "-".join(filter(None, [step, branch]))
    file = review_files.review_path(index, template, name, branch, part)
    watched = iteration and git.is_repository(workspace)
    return PreparedReview(
        prompt=text,
        schema=reply_schema(judge=thresholds is not None),
        project=(
            subject.slice.project if subject.slice else slices.project_name(workspace)
        ),
        slice_name=name,
        blank=Review(
            template=template,
            verdict=Verdict.UNKNOWN,
            thresholds=thresholds,
            documents=paths,
            against=subject.against,
            file=file,
            index=index,
            revision=review_files.last_revision(workspace, file) + bool(iteration)
            or None,
            sha=git.head(workspace),
            tree=staging.tree_to_push(workspace, named) if watched else None,
            warnings=(*extra.warnings, *cuts),
        ),
    )


def finish_review(
    workspace: Workspace, prepared: PreparedReview, reply: str, model: str | None
) -> Review:
    """Read the reply and write the review file. `model` is the id that answered."""
    reading = read_reply(reply)
    verdict, doubt = decide(reading, prepared.blank.thresholds)
    warnings = [*prepared.blank.warnings, *([f"UNKNOWN: {doubt}"] if doubt else [])]
    for finding in reading.findings:
        if finding.path and not workspace.exists(finding.path):
            warnings.append(
                f"{finding.id} points at {finding.path}, which does not exist"
            )
    review = replace(
        prepared.blank,
        verdict=verdict,
        findings=reading.findings,
        summary=reading.summary,
        score=reading.score,
        criteria=reading.criteria,
        model=model,
        warnings=tuple(warnings),
    )
    # A person has to decide on an unreadable reply, so the file keeps it.
    unread = (doubt, reply) if doubt else None
    try:
        review_files.save(
            workspace, review, prepared.project, prepared.slice_name, unread
        )
    except UserError as error:
        # Later runs go by the file, which may still hold an earlier PASS.
        raise UserError(f"the verdict is {verdict}, but {error}") from None
    return review


def _other_parts(subject: Subject) -> list[str]:
    files = subject.slice.task_files if subject.slice else ()
    return [path for path in files if path not in subject.documents]


def _conventions(workspace: Workspace) -> list[tuple[str, str]]:
    for path in ("CLAUDE.md", ".claude/CLAUDE.md"):
        if workspace.exists(path) and not workspace.hides(path):
            return [(f"The project's conventions: {path}", workspace.read(path))]
    return []


def _thresholds(template: ReviewTemplate, judge: Json) -> Thresholds | None:
    if judge and not template.thresholds:
        raise UserError(
            f'"{template.name}" gives no score, so the floors under "judge" cannot hold;'
            " remove them, or use a judge's template"
        )
    return template.thresholds and with_floors(template.thresholds, judge or {})
