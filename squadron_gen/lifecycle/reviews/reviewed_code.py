"""Gather the code that a review is about: a change, or whole files."""

from collections.abc import Mapping
from dataclasses import dataclass

from squadron_gen.common.errors import UserError
from squadron_gen.common.files import read_file
from squadron_gen.common.values import Json
from squadron_gen.lifecycle.git.changes import CodeChange, change_to_review
from squadron_gen.lifecycle.prompt_texts import prompt
from squadron_gen.lifecycle.reviews.subjects import Subject, listed, matching_files
from squadron_gen.lifecycle.templates import ReviewTemplate
from squadron_gen.lifecycle.workspace import Workspace


@dataclass(frozen=True)
class Code:
    """The part of a review that comes from `diff` and `files`."""

    items: tuple[tuple[str, str], ...] = ()
    paths: tuple[str, ...] = ()
    note: str = ""
    warnings: tuple[str, ...] = ()


def code_to_review(
    workspace: Workspace,
    template: ReviewTemplate,
    inputs: Mapping[str, Json],
    subject: Subject,
    since: str | None,
    has_worked: bool,
    reads_files: bool,
) -> Code:
    diff = subject.values.get("diff")
    aimed = subject.patterns or subject.documents
    if diff or (not aimed and (template.name == "code" or "diff" in template.optional)):
        own = inputs.get("diff_exclude_patterns")
        change = change_to_review(
            workspace,
            diff=diff,
            slice_index=subject.slice.index if subject.slice else None,
            since=since,
            has_worked=has_worked,
            only=subject.patterns,
            exclude=template.diff_exclude_patterns if own is None else listed(own),
        )
        if change:
            return _changed(change)
        if diff or not (subject.against or reads_files):
            place = f'in "{diff}"' if diff else "since the last commit"
            raise UserError(
                f"there is nothing to review: no file changed {place}; name what to "
                "review with `diff` or `files`"
            )
        warning = "no changes were found, so the code is reviewed as it stands"
        return Code(note=prompt("review-no-change"), warnings=(warning,))
    items, warnings = [], []
    paths = matching_files(workspace, subject.patterns)
    for path in [] if reads_files else paths:
        try:
            items.append((f"Under review: {path}", read_file(workspace.path(path))))
        except UserError as error:
            warnings.append(f"left out of the review: {error}")
    note = _listing("Review these files, whole:", paths) if paths else ""
    return Code(tuple(items), tuple(paths), note, tuple(warnings))


def _changed(change: CodeChange) -> Code:
    # One section a file, so that one huge file cannot crowd out the others.
    first, *others = change.patch.split("\ndiff --git ")
    pieces = [first, *(f"diff --git {piece}" for piece in others)]
    items = [(f"Change {n} of {len(pieces)}", text) for n, text in enumerate(pieces, 1)]
    note = _listing(f"The change is {change.title}. It touches:", list(change.paths))
    return Code(tuple(items), change.paths, note)


def _listing(lead: str, paths: list[str]) -> str:
    return "\n".join([lead, *(f"- {path}" for path in paths)])
