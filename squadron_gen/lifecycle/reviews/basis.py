"""Settle which change a review is about, and so where its instructions come from."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from squadron_gen.common.errors import UserError
from squadron_gen.common.file_views import FileView
from squadron_gen.common.values import Json
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git.base_files import base_files
from squadron_gen.lifecycle.git.changes import ChangeRange, find_range
from squadron_gen.lifecycle.records import Review
from squadron_gen.lifecycle.reviews.subjects import (
    WantedChange,
    likely_change,
    subject_of,
    wanted_change,
)
from squadron_gen.lifecycle.templates import ReviewTemplate, review_template
from squadron_gen.lifecycle.workspace import Workspace


@dataclass(frozen=True)
class Basis:
    """`files` are the project's as they were before `change`, and before the run."""

    template: ReviewTemplate
    files: FileView
    change: ChangeRange | None


def find_basis(
    workspace: Workspace,
    name: str,
    inputs: Mapping[str, Json],
    *,
    since: str | None = None,
    has_worked: bool = False,
) -> Basis:
    """`since` is where the work under review began."""

    def basis_of(wanted: WantedChange | None) -> Basis:
        if not wanted:
            return _template_before(workspace, name)
        change = find_range(
            workspace,
            diff=wanted.diff,
            slice_index=wanted.slice_index,
            only=wanted.only,
            since=since,
            has_worked=has_worked,
        )
        return _template_before(workspace, name, change)

    # A template has a say in which change is meant, so the inputs alone come first.
    guess = likely_change(workspace, name, inputs)
    basis = None
    with suppress(UserError):
        basis = basis_of(guess)
    template = (basis or basis_of(None)).template
    wanted = wanted_change(template, subject_of(workspace, template, inputs))
    return basis if basis and wanted == guess else basis_of(wanted)


def basis_after(workspace: Workspace, name: str, review: Review) -> Basis:
    """For a judge of what has been done about a review, with the same base as that."""
    change = None
    # The base may be the empty tree, which has no instructions to prefer.
    if review.base and git.resolve(workspace, review.base):
        change = find_range(
            workspace,
            diff=review.base,
            slice_index=None,
            only=(),
            since=None,
            has_worked=True,
        )
    return _template_before(workspace, name, change)


def _template_before(
    workspace: Workspace, name: str, change: ChangeRange | None = None
) -> Basis:
    """A template that replaces no other may be as new as the start of the run."""
    files = base_files(workspace, change)
    with suppress(UserError):
        template = review_template(workspace.folder, name, files=files)
        return Basis(template, files, change)
    try:
        at_start = base_files(workspace)
        template = review_template(workspace.folder, name, files=at_start)
    except UserError as error:
        # If it is faulty on disk too, that is the thing to put right.
        review_template(workspace.folder, name)
        raise UserError(
            f"{error}. That is how it was when this run began; a new run takes the"
            " template as it is now"
        ) from None
    return Basis(template, files, change)
