"""Count the revisions of designs and task files in their front matter."""

from collections.abc import Iterable, Mapping

from squadron_gen.common.files import decode_text, write_file
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.documents import front_matter
from squadron_gen.lifecycle.documents.layout import find_documents
from squadron_gen.lifecycle.workspace import Workspace

# The kind of document that each built-in template reviews.
REVIEWED_KIND = {
    "slice": "slice",
    "judge.slice-vs-arch": "slice",
    "tasks": "tasks",
    "judge.tasks-vs-slice": "tasks",
}


def reviewed_texts(workspace: Workspace, template: str | None) -> dict[str, bytes]:
    """By path, every document of the kind that the template reviews."""
    kind = REVIEWED_KIND.get(template or "")
    paths = find_documents(workspace.folder, kind) if kind else []
    return {path: workspace.path(path).read_bytes() for path in paths}


def stamp_revised(
    workspace: Workspace, template: str | None, before: Mapping[str, bytes]
) -> list[str]:
    """Stamp those that differ from an earlier `reviewed_texts`. Returns warnings."""
    numbers = {
        # Counted from before, since an agent may drop or change the line.
        path: front_matter.revision(decode_text(before.get(path, b""))) + 1
        for path, content in reviewed_texts(workspace, template).items()
        if content != before.get(path)
    }
    return stamp(workspace, numbers.items())


def stamp(workspace: Workspace, numbers: Iterable[tuple[str, int]]) -> list[str]:
    """Give each path its `revision_number`, unless that is 0. Returns warnings."""
    warnings = []
    for path, number in (pair for pair in numbers if pair[1]):
        with git.locked(workspace):
            text = workspace.read(path)
            if not (stamped := front_matter.stamped(text, number)):
                warnings.append(
                    f"{path} has no front matter, so it has no revision_number"
                )
            elif stamped != text:
                write_file(workspace.path(path), stamped)
    return warnings
