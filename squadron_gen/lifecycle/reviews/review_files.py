"""Write a review to `project-documents/user/reviews/`."""

from squadron_gen.common.files import read_file, write_file
from squadron_gen.common.values import JsonMap, as_map, plain
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.documents import front_matter, layout
from squadron_gen.lifecycle.markdown import (
    contained,
    fenced,
    inline,
    own_lines,
    sections,
)
from squadron_gen.lifecycle.records import Finding, Review
from squadron_gen.lifecycle.workspace import Workspace

_FINDING_KEYS = ("id", "severity", "category", "summary", "location")


def has_documents(workspace: Workspace) -> bool:
    """Only a project with Squadron's documents keeps its reviews as files."""
    folders = (layout.GUIDES, layout.ARCHITECTURE, layout.SLICES, layout.TASKS)
    return any(workspace.path(folder).is_dir() for folder in folders)


def review_path(index: int, template: str, name: str, *more: str) -> str:
    parts = [layout.file_part(part) for part in (template, name, *more) if part]
    return f"{layout.REVIEWS}/{index}-review.{'.'.join(parts)}.md"


def last_revision(workspace: Workspace, file: str) -> int:
    if not workspace.exists(file):
        return 0
    return front_matter.revision(workspace.read(file))


def replace_archiving(workspace: Workspace, file: str, text: str) -> None:
    """Write a file, first copying a different one of that name to `archive/`."""
    path = workspace.path(file)
    with git.locked(workspace):
        if path.is_file() and (old := read_file(path)) != text:
            write_file(path.parent / "archive" / path.name, old)
        write_file(path, text)


def save(
    workspace: Workspace,
    review: Review,
    project: str,
    slice_name: str,
    unread: tuple[str, str] | None,
) -> None:
    """`unread` is why the reply gave no verdict, and the reply."""
    known: JsonMap = {
        "reviewedSha": review.sha,
        "revision_number": review.revision,
        "score": review.score,
        "criteria": review.criteria or None,
        "leftOut": review.left_out or None,
        "findings": [{k: getattr(f, k) for k in _FINDING_KEYS} for f in review.findings]
        or None,
    }
    header: JsonMap = {
        "docType": "review",
        "layer": "project",
        "reviewType": review.template,
        "slice": slice_name,
        "project": project,
        "verdict": review.verdict.value,
        "sourceDocument": next(iter(review.documents), ""),
        "aiModel": review.model or "unknown",
        "status": "complete",
        "dateCreated": front_matter.today(),
        "dateUpdated": front_matter.today(),
        **{key: value for key, value in known.items() if value is not None},
    }
    body = sections(
        f"# Review: {inline(review.template)} — slice {review.index}",
        f"**Verdict:** {review.verdict}\n**Model:** {inline(review.model or 'unknown')}",
        contained(review.summary, 3),
        "## Findings",
        sections(*map(finding_section, review.findings)) or "None.",
        unread
        and sections("## Reply", f"Kept because {unread[0]}.", fenced(unread[1])),
    )
    assert review.file
    replace_archiving(
        workspace, review.file, front_matter.document(as_map(plain(header)), body)
    )


def add_resolution(workspace: Workspace, review: Review, reply: str) -> None:
    """End the review's file with what was done about it, in place of an earlier try."""
    if review.file and workspace.exists(review.file):
        path, heading = workspace.path(review.file), "## Resolution"
        with git.locked(workspace):
            text = read_file(path)
            lines = own_lines(text)
            if heading in lines:
                text = "\n".join(text.split("\n")[: lines.index(heading)])
            write_file(path, sections(text, heading, contained(reply, 3)) + "\n")


def finding_section(finding: Finding) -> str:
    return sections(
        f"### [{finding.severity.upper()}] {inline(finding.summary)}",
        f"category: {inline(finding.category)}\nlocation: {inline(finding.location)}",
        contained(finding.description, 4),
    )
