"""A review: the prompt before the model call, and the verdict and file after it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.documents import slices
from squadron_gen.lifecycle.git import staging
from squadron_gen.lifecycle.git.changes import ChangeRange
from squadron_gen.lifecycle.git.run_change import start_of, tree_now
from squadron_gen.lifecycle.git.secret_scan import masked
from squadron_gen.lifecycle.git.snapshots import snapshot
from squadron_gen.lifecycle.markdown import sections
from squadron_gen.lifecycle.prompt_texts import prompt, quoted_material, quoting_limits
from squadron_gen.lifecycle.records import JsonField, Review
from squadron_gen.lifecycle.reviews import review_files
from squadron_gen.lifecycle.reviews.basis import Basis
from squadron_gen.lifecycle.reviews.outdating import subject_specs
from squadron_gen.lifecycle.reviews.parts import Item, combine_parts, divide, size_of
from squadron_gen.lifecycle.reviews.replies import decide, read_reply, reply_schema
from squadron_gen.lifecycle.reviews.rules import (
    changed_instructions,
    conventions,
    rules_for,
)
from squadron_gen.lifecycle.reviews.subjects import (
    Subject,
    code_to_review,
    relative,
    subject_of,
)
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

    # One for each part of a long change, and otherwise just one.
    prompts: tuple[str, ...]
    schema: JsonField
    blank: Review
    project: str
    slice_name: str


class Reply(NamedTuple):
    text: str
    # The id of the model that answered.
    model: str | None


def check_review(
    workspace: Workspace, template: str, inputs: Mapping[str, Json], judge: Json = None
) -> None:
    """Refuse an unknown template or slice, a missing input or a bad floor. Cheap."""
    found = review_template(workspace.folder, template)
    _thresholds(found, judge)
    subject_of(workspace, found, inputs, written=False)


def split_review(
    workspace: Workspace, template: ReviewTemplate, inputs: Mapping[str, Json]
) -> dict[str, Mapping[str, Json]]:
    """The inputs of each review to make, by its name: one for each split task file."""
    documents = subject_of(workspace, template, inputs).documents
    if len(documents) < 2:
        return {"": inputs}
    return {
        f"part-{number}": {**inputs, "input": path}
        for number, path in enumerate(documents, 1)
    }


def prepare_review(
    workspace: Workspace,
    basis: Basis,
    inputs: Mapping[str, Json],
    *,
    judge: Json = None,
    addition: str = "",
    step: str = "review",
    step_index: int = 0,
    iteration: int = 0,
    branch: str = "",
    part: str = "",
    reads_files: bool = False,
) -> PreparedReview:
    """`inputs` are the pipeline's params under the step's own fields.

    `addition` follows the template's prompt. `branch` keeps the files of a fan-out's
    branches apart, and `iteration` is 0 outside a loop. `files` are named rather than
    quoted for a model that `reads_files`.
    """
    template, change = basis.template, basis.change
    thresholds = _thresholds(template, judge)
    subject = subject_of(workspace, template, inputs)
    code = code_to_review(workspace, template, inputs, subject, change, reads_files)
    others = _other_parts(subject) if part else []
    titled = (
        ("Under review", subject.documents),
        ("Held to", subject.against),
        ("Another part", others),
    )
    documents = [
        (f"{title}: {path}", workspace.read_for_model(path))
        for title, paths in titled
        for path in paths
    ]
    materials, cuts = _materials(workspace, basis, code.items, documents, reads_files)
    paths = (*subject.documents, *code.paths)
    rules = [
        *rules_for(workspace, basis.files, template.name, paths),
        subject.values.get("rules_content"),
    ]
    opening = sections(
        template.system_prompt,
        prompt("review-conduct"),
        sections("## The project's rules", *rules) if any(rules) else "",
        "## This review",
        request_of(template, subject.values),
        addition,
        code.note,
        prompt("review-part") if others else "",
    )
    count = len(materials)
    prompts = tuple(
        sections(
            opening,
            prompt("review-long-change", number=n, count=count) if count > 1 else "",
            sections("## Material", material) if material else "",
            prompt("reply-judge" if thresholds else "reply-review"),
            prompt("reply-findings"),
        )
        for n, material in enumerate(materials, 1)
    )
    index = subject.slice.index if subject.slice else step_index
    name = subject.slice.slug if subject.slice else step
    if subject.slice and subject.patterns:
        # Reviews of different files in one slice must not replace each other.
        branch = "-".join(filter(None, [step, branch]))
    file, revision = None, iteration
    if subject.slice or review_files.has_documents(workspace):
        file = review_files.review_path(index, template.name, name, branch, part)
        revision = review_files.last_revision(workspace, file) + bool(iteration)
    named = [*subject.documents, *subject.against]
    is_in_git = git.is_repository(workspace)
    watched = iteration and is_in_git
    return PreparedReview(
        prompts=prompts,
        schema=reply_schema(judge=thresholds is not None),
        project=(
            subject.slice.project if subject.slice else slices.project_name(workspace)
        ),
        slice_name=name,
        blank=Review(
            template=template.name,
            verdict=Verdict.UNKNOWN,
            thresholds=thresholds,
            documents=paths,
            against=subject.against,
            file=file,
            index=index,
            revision=revision or None,
            sha=git.head(workspace),
            tree=staging.tree_to_push(workspace, named) if watched else None,
            subject=subject_specs(workspace, subject, change) if is_in_git else (),
            seen=_tree_seen(workspace, change) if is_in_git else None,
            base=change.old if change else None,
            left_out=code.left_out,
            warnings=(*code.warnings, *_passed_over(workspace, basis), *cuts),
        ),
    )


def _materials(
    workspace: Workspace,
    basis: Basis,
    code: Sequence[Item],
    documents: list[Item],
    reads_files: bool,
) -> tuple[list[str], list[str]]:
    """What each part quotes, and a warning for each cut. Code is never cut."""
    background = [*documents, *conventions(workspace, basis.files)]
    each, total = quoting_limits(workspace)
    spare = total - sum(min(each, size_of(text)) for _, text in background)
    room = min(each, max(spare, total // 5, 1))
    # Masked first, since a secret that two parts share would be found in neither.
    parts = divide([(title, masked(workspace, text)) for title, text in code], room)
    materials, cuts = list[str](), dict[str, None]()
    for part in parts:
        unseen = quoted_material(workspace, [*part, *documents])[1]
        if unseen and not reads_files:
            raise UserError(
                f"the reviewer cannot read files, and would judge what it has not seen:"
                f" {unseen[0]}. Review less at once, use a model with tools, or raise"
                " review.max_file_size_bytes and review.max_total_injection_bytes"
            )
        material, warnings = quoted_material(workspace, [*part, *background])
        materials.append(material)
        cuts |= dict.fromkeys(warnings)
    return materials, list(cuts)


def _tree_seen(workspace: Workspace, change: ChangeRange | None) -> str:
    if change:
        return git.git(workspace, "rev-parse", f"{change.new}^{{tree}}").strip()
    return tree_now(workspace) if start_of(workspace) else snapshot(workspace)


def _passed_over(workspace: Workspace, basis: Basis) -> list[str]:
    changed = changed_instructions(workspace, basis.files)
    names = ", ".join(
        relative(workspace, str(path))
        for path in changed
        if str(path) != basis.template.path or basis.files.is_file(path)
    )
    lead = "a change cannot instruct its own reviewer, so this review does not follow"
    return [f"{lead} what is new in {names}"] if names else []


def finish_review(
    workspace: Workspace, prepared: PreparedReview, replies: Sequence[Reply]
) -> Review:
    """Read the reply to each prompt, and write the review's file if it has one."""
    assert len(replies) == len(prepared.prompts)
    read = [_read(prepared.blank, reply) for reply in replies]
    review = combine_parts([part for part, _ in read])
    # A person has to decide on an unreadable reply, so it is kept.
    doubts = ((doubt, r.text) for (_, doubt), r in zip(read, replies, strict=True))
    unread = next(((doubt, text) for doubt, text in doubts if doubt), None)
    astray = (
        f"{finding.id} points at {finding.path}, which does not exist"
        for finding in review.findings
        if finding.path and not workspace.exists(finding.path)
    )
    review = replace(review, warnings=(*review.warnings, *astray))
    if not review.file:
        return replace(review, unread_reply=unread[1] if unread else "")
    try:
        review_files.save(
            workspace, review, prepared.project, prepared.slice_name, unread
        )
    except UserError as error:
        # Later runs go by the file, which may still hold an earlier PASS.
        raise UserError(f"the verdict is {review.verdict}, but {error}") from None
    return review


def _read(blank: Review, reply: Reply) -> tuple[Review, str | None]:
    """The review in one reply, and the reason if that gives no verdict."""
    reading = read_reply(reply.text)
    verdict, doubt = decide(reading, blank.thresholds)
    review = replace(
        blank,
        verdict=verdict,
        findings=reading.findings,
        summary=reading.summary,
        score=reading.score,
        criteria=reading.criteria,
        model=reply.model,
        warnings=(*blank.warnings, *([f"UNKNOWN: {doubt}"] if doubt else [])),
    )
    return review, doubt


def _other_parts(subject: Subject) -> list[str]:
    files = subject.slice.task_files if subject.slice else ()
    return [path for path in files if path not in subject.documents]


def _thresholds(template: ReviewTemplate, judge: Json) -> Thresholds | None:
    if judge and not template.thresholds:
        raise UserError(
            f'"{template.name}" gives no score, so the floors under "judge" cannot hold;'
            " remove them, or use a judge's template"
        )
    return template.thresholds and with_floors(template.thresholds, judge or {})
