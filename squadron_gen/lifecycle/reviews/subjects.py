"""Settle what a review looks at, from its template, its inputs and the slice."""

import glob
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from squadron_gen.common.errors import UserError
from squadron_gen.common.files import plain_text, reading
from squadron_gen.common.values import Json, as_text
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.documents import layout, slices
from squadron_gen.lifecycle.git.changes import ChangeRange, read_change
from squadron_gen.lifecycle.git.file_kinds import decoded, is_binary
from squadron_gen.lifecycle.markdown import one_line, sections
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
    "judge.code": (None, "design"),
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
    found = _slice(workspace, template.name, inputs)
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
class WantedChange:
    diff: str | None
    slice_index: int | None
    only: tuple[str, ...]


def wanted_change(template: ReviewTemplate, subject: Subject) -> WantedChange | None:
    """None for a review of documents or of whole files."""
    diff = subject.values.get("diff") or None
    takes_change = template.name == "code" or "diff" in template.optional
    if not diff and (subject.patterns or subject.documents or not takes_change):
        return None
    index = subject.slice.index if subject.slice else None
    return WantedChange(diff, index, subject.patterns)


def likely_change(
    workspace: Workspace, name: str, inputs: Mapping[str, Json]
) -> WantedChange | None:
    """As `wanted_change`, before the template has been read."""
    diff = as_text(inputs.get("diff")) or None
    only = tuple(relative(workspace, each) for each in listed(inputs.get("files")))
    takes_document = name in _ROLES and _ROLES[name][0]
    if not diff and (only or inputs.get("input") or takes_document):
        return None
    found = None
    with suppress(UserError):
        found = _slice(workspace, name, inputs)
    return WantedChange(diff, found.index if found else None, only)


@dataclass(frozen=True)
class ReviewedCode:
    """The part of a review that comes from `diff` and `files`."""

    items: tuple[tuple[str, str], ...] = ()
    paths: tuple[str, ...] = ()
    note: str = ""
    warnings: tuple[str, ...] = ()
    left_out: dict[str, str] = field(default_factory=dict)


def code_to_review(
    workspace: Workspace,
    template: ReviewTemplate,
    inputs: Mapping[str, Json],
    subject: Subject,
    change: ChangeRange | None,
    reads_files: bool,
) -> ReviewedCode:
    if change:
        own = inputs.get("diff_exclude_patterns")
        exclude = template.diff_exclude_patterns if own is None else listed(own)
        return _changed(workspace, change, exclude)
    if not (wanted := wanted_change(template, subject)):
        return _whole_files(workspace, subject.patterns, reads_files)
    # With nothing to go by, a judge would score the project, and an idle attempt win.
    may_judge_all = subject.against or (reads_files and not template.thresholds)
    if wanted.diff or not may_judge_all:
        place = f'in "{wanted.diff}"' if wanted.diff else "since the last commit"
        raise UserError(
            f"there is nothing to review: no file changed {place}; name what to "
            "review with `diff` or `files`"
        )
    warning = "no changes were found, so the code is reviewed as it stands"
    return ReviewedCode(note=prompt("review-no-change"), warnings=(warning,))


def _whole_files(
    workspace: Workspace, patterns: tuple[str, ...], reads_files: bool
) -> ReviewedCode:
    items, warnings, left_out = [], [], {}
    matched = matching_files(workspace, patterns)
    paths = [path for path in matched if not workspace.hides(path)]
    if keys := sorted(set(matched).difference(paths)):
        names = ", ".join(keys)
        if not paths:
            raise UserError(f"there is nothing to review: {names} may hold keys")
        warnings.append(f"left out of the review, as they may hold keys: {names}")
    for path in [] if reads_files else paths:
        with reading(file := workspace.path(path)):
            content = file.read_bytes()
        if b"\0" in content and is_binary(path, content):
            left_out[path] = "binary"
        else:
            text = plain_text(decoded(content)).replace("\0", "\N{SYMBOL FOR NULL}")
            items.append((f"Under review: {path}", text))
    note = _listing("Review these files, whole:", paths) if paths else ""
    return ReviewedCode(
        tuple(items),
        tuple(paths),
        sections(note, _omissions(left_out)),
        (*warnings, *_warning_of(left_out)),
        left_out | dict.fromkeys(keys, "may hold keys"),
    )


def _changed(
    workspace: Workspace, change: ChangeRange, exclude: Sequence[str]
) -> ReviewedCode:
    shown = read_change(workspace, change, exclude)
    # Each file has a title, so that a piece of a long one still says where it is from.
    patches = filter(None, re.split(r"(?<![^\n])(?=diff --git )", shown.patch))
    items = []
    for patch in patches:
        header = patch.partition("\n")[0]
        items.append((f"Change: {header.removeprefix('diff --git ')}", patch))
    note = _listing(f"The change is {change.title}. It touches:", shown.paths)
    return ReviewedCode(
        tuple(items),
        shown.paths,
        sections(note, _omissions(shown.left_out)),
        _warning_of(shown.left_out),
        shown.left_out,
    )


def _with_reasons(left_out: Mapping[str, str]) -> list[str]:
    return [f"{path} ({reason})" for path, reason in left_out.items()]


def _omissions(left_out: Mapping[str, str]) -> str:
    lead = "These belong to it, but their content is not shown:"
    return _listing(lead, _with_reasons(left_out)) if left_out else ""


def _warning_of(left_out: Mapping[str, str]) -> tuple[str, ...]:
    names = ", ".join(_with_reasons(left_out))
    return (f"left out of the review: {names}",) if left_out else ()


def _listing(lead: str, paths: Sequence[str]) -> str:
    return "\n".join([lead, *(f"- {one_line(path)}" for path in paths)])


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
    workspace: Workspace, template: str, inputs: Mapping[str, Json]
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
        if aimed or template not in _ROLES:
            return None
        raise


def _documents(found: Slice, role: str) -> tuple[str, ...]:
    if role == "task file":
        return found.task_files
    path = found.design_file if role == "design" else found.architecture
    return (path,) if path else ()
