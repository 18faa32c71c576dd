"""Say which files a review has judged, and whether they have changed since."""

import re
from collections.abc import Sequence

from squadron_gen.common.files import decode_text
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.documents import front_matter, layout
from squadron_gen.lifecycle.git.changes import ChangeRange, blob
from squadron_gen.lifecycle.reviews.subjects import Subject
from squadron_gen.lifecycle.workspace import Workspace

_PROJECT_DOCUMENTS = (
    ":(exclude,glob)**/project-documents/**",
    f":(exclude,glob)**/{layout.DEVLOG}",
)
_BOX = re.compile(r"\[[ xX~-]\]")


def subject_specs(
    workspace: Workspace, subject: Subject, change: ChangeRange | None
) -> tuple[str, ...]:
    """Git's pathspecs, from the top of the checkout, for what a review judges."""
    root = git.root(workspace)

    def from_top(name: str) -> list[str]:
        path = workspace.path(name).resolve()
        return [path.relative_to(root).as_posix()] if path.is_relative_to(root) else []

    specs = [f":(literal){p}" for name in subject.documents for p in from_top(name)]
    if change and not change.ends_in_working_tree and change.new != git.head(workspace):
        # No edit here can alter what is on another branch, or in the past.
        return tuple(specs)
    specs += [f":(glob){p}" for name in subject.patterns for p in from_top(name)]
    if subject.documents or subject.patterns:
        return tuple(specs)
    return f":(literal){from_top('.')[0]}", *_PROJECT_DOCUMENTS


def changed_within(
    workspace: Workspace, subject: Sequence[str], old: str, new: str
) -> list[str]:
    """The files of a review's subject that differ, from the top of the checkout."""
    if not subject or old == new:
        return []
    root = git.at_root(workspace)
    return [
        path
        for path in git.changed_paths(root, old, new, *subject)
        if f"/{layout.USER}/" not in f"/{path}"
        or _substance(root, old, path) != _substance(root, new, path)
    ]


def _substance(root: Workspace, tree: str, path: str) -> str:
    """A project document without the marks of progress, which later phases make."""
    text = decode_text(blob(root, f"{tree}:{path}"))
    return _BOX.sub("[ ]", front_matter.body(text)).strip()
