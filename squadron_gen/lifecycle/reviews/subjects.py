"""Settle what a review looks at, from its template, its inputs and the slice."""

import glob
import os
from collections.abc import Mapping
from dataclasses import dataclass

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json, as_text
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.documents import layout, slices
from squadron_gen.lifecycle.git.changes import CodeChange, change_to_review
from squadron_gen.lifecycle.prompt_texts import prompt
from squadron_gen.lifecycle.records import Slice
from squadron_gen.lifecycle.templates import ReviewTemplate
from squadron_gen.lifecycle.workspace import Workspace

# For the built-in names: the documents of a slice that are `input` and `against`.
_ROLES = {
    "arch": ("architecture", None),
    "slice": ("design", "architecture"),
    "tasks": ("task file", "design"),
    "code": (None, "design"),
    "judge.slice-vs-arch": ("design", "architecture"),
    "judge.tasks-vs-slice": ("task file", "design"),
}


@dataclass(frozen=True)
class Subject:
    """`values` are the template's inputs. Paths are relative to the project folder."""

    values: dict[str, str]
    slice: Slice | None
    documents: tuple[str, ...]
    against: tuple[str, ...]
    patterns: tuple[str, ...]


def listed(value: Json) -> list[str]:
    """The items of a list, or of text with commas between them."""
    items = value if isinstance(value, list | tuple) else as_text(value).split(",")
    return [text for item in items if (text := as_text(item).strip())]


def subject_of(
    workspace: Workspace,
    template: ReviewTemplate,
    inputs: Mapping[str, Json],
    *,
    written: bool = True,
) -> Subject:
    """With `written` false, documents that an earlier step will write may be missing."""
    given = {key: text for key, value in inputs.items() if (text := as_text(value))}
    values = {**template.optional, **given, "cwd": str(workspace.folder)}
    found = _slice(workspace, template, inputs)
    paths: dict[str, tuple[str, ...]] = {}
    roles = _ROLES.get(template.name, (None, None))
    for key, role in zip(("input", "against"), roles, strict=True):
        if values.get(key):
            paths[key] = (relative(workspace, values[key]),)
        else:
            paths[key] = _documents(found, role) if found and role else ()
        if paths[key]:
            values[key] = paths[key][0]
        elif found and role and key in template.required:
            if written:
                raise UserError(f"slice {found.index} has no {role} to review with")
            values[key] = role
    if missing := [name for name in template.required if not values.get(name)]:
        other = ", or a `slice`" if template.name in _ROLES else ""
        needs = " and ".join(f"`{name}`" for name in missing)
        raise UserError(f'the "{template.name}" review needs {needs}{other}')
    if found:
        values["slice"] = str(found.index)
    patterns = listed(inputs.get("files") or values.get("files"))
    relatives = tuple(relative(workspace, pattern) for pattern in patterns)
    return Subject(values, found, paths["input"], paths["against"], relatives)


@dataclass(frozen=True)
class ReviewedCode:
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
) -> ReviewedCode:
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
        return ReviewedCode(note=prompt("review-no-change"), warnings=(warning,))
    items, warnings = [], []
    matched = matching_files(workspace, subject.patterns)
    paths = [path for path in matched if not workspace.hides(path)]
    if keys := ", ".join(sorted(set(matched).difference(paths))):
        if not paths:
            raise UserError(f"there is nothing to review: {keys} may hold keys")
        warnings.append(f"left out of the review, as they may hold keys: {keys}")
    for path in [] if reads_files else paths:
        try:
            items.append((f"Under review: {path}", workspace.read(path)))
        except UserError as error:
            warnings.append(f"left out of the review: {error}")
    note = _listing("Review these files, whole:", paths) if paths else ""
    return ReviewedCode(tuple(items), tuple(paths), note, tuple(warnings))


def _changed(change: CodeChange) -> ReviewedCode:
    # One section a file, so that one huge file cannot crowd out the others.
    first, *others = change.patch.split("\ndiff --git ")
    pieces = [first, *(f"diff --git {piece}" for piece in others)]
    items = [(f"Change {n} of {len(pieces)}", text) for n, text in enumerate(pieces, 1)]
    note = _listing(f"The change is {change.title}. It touches:", list(change.paths))
    return ReviewedCode(tuple(items), change.paths, note)


def _listing(lead: str, paths: list[str]) -> str:
    return "\n".join([lead, *(f"- {path}" for path in paths)])


def relative(workspace: Workspace, name: str) -> str:
    """A path as seen from the project folder, or in full if it is outside."""
    path = workspace.path(name)
    inside = path.is_relative_to(workspace.folder)
    return os.path.normpath(path.relative_to(workspace.folder) if inside else path)


def matching_files(workspace: Workspace, patterns: tuple[str, ...]) -> list[str]:
    """The files that globs and names stand for. One that git ignores must be named."""
    found: set[str] = set()
    for pattern in patterns:
        path = workspace.path(pattern)
        wide = os.path.join(glob.escape(pattern), "**") if path.is_dir() else pattern
        names = glob.glob(wide, root_dir=workspace.folder, recursive=True)
        names = list(map(os.path.normpath, names))
        names = list(set(names) - git.ignored(workspace, names))
        names = [pattern] if path.is_file() else names
        if not (files := [name for name in names if workspace.path(name).is_file()]):
            raise UserError(f'files: nothing in {workspace.folder} matches "{pattern}"')
        found.update(files)
    return sorted(name for name in found if not name.startswith(layout.REVIEWS))


def _slice(
    workspace: Workspace, template: ReviewTemplate, inputs: Mapping[str, Json]
) -> Slice | None:
    value = inputs.get("slice")
    # Inside `each ... as: slice`, the parameter is the item itself.
    wanted = as_text(value.get("index") if isinstance(value, dict) else value)
    if not wanted:
        return None
    try:
        return slices.find_slice(workspace, wanted)
    except UserError:
        # A slice that decides nothing about the review need not exist.
        aimed = any(inputs.get(key) for key in ("input", "diff", "files"))
        if aimed or template.name not in _ROLES:
            return None
        raise


def _documents(found: Slice, role: str) -> tuple[str, ...]:
    if role == "task file":
        return found.task_files
    path = found.design_file if role == "design" else found.architecture
    return (path,) if path else ()
