"""A phase step: the prompt before its dispatch, and the check and stamp after it."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from squadron_gen.common.errors import UserError
from squadron_gen.common.files import read_file
from squadron_gen.common.values import JsonMap
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.documents import context_forge, front_matter, layout, slices
from squadron_gen.lifecycle.documents.layout import document_path, find_documents
from squadron_gen.lifecycle.documents.project import NotInProject
from squadron_gen.lifecycle.documents.revisions import stamp
from squadron_gen.lifecycle.git import staging, submodules
from squadron_gen.lifecycle.git.slice_branches import is_ahead
from squadron_gen.lifecycle.git.snapshots import snapshot
from squadron_gen.lifecycle.markdown import fenced, sections
from squadron_gen.lifecycle.prompt_texts import prompt
from squadron_gen.lifecycle.records import Slice
from squadron_gen.lifecycle.workspace import Workspace


@dataclass(frozen=True)
class _Phase:
    title: str
    # The kind in the name of the file that it writes, and that file's `docType`.
    writes: str | None = None
    doc_type: str = ""


PHASES = {
    0: _Phase("concept", "concept", "concept"),
    1: _Phase("initiative plan", "initiative-plan", "initiative-plan"),
    2: _Phase("architecture", "arch", "architecture"),
    3: _Phase("slice plan", "slices", "slice-plan"),
    4: _Phase("slice design", "slice", "slice-design"),
    5: _Phase("task breakdown", "tasks", "tasks"),
    6: _Phase("implementation"),
    7: _Phase("integration"),
}
_FIRST_SLICE_PHASE = 4
_IMPLEMENTATION = 6


@dataclass(frozen=True, kw_only=True)
class PreparedPhase:
    """What to dispatch, and how things stood before it."""

    prompt: str
    phase: int
    index: int
    start: str | None
    # Whether the work exists and is to be kept, so that nothing is dispatched.
    kept: bool = False
    # Of the phase's documents that exist already, by path.
    modified: dict[str, float] = field(default_factory=dict)
    revisions: dict[str, int] = field(default_factory=dict)
    # A snapshot, for a phase that has to change some file.
    files: str | None = None


@dataclass(frozen=True)
class FinishedPhase:
    documents: tuple[str, ...]
    warnings: tuple[str, ...] = ()


def check_phase(workspace: Workspace, phase: int, slice: str) -> None:
    """Refuse an unknown phase or slice. Cheap, so it can precede the first step."""
    _subject(workspace, phase, slice)


def prepare_phase(
    workspace: Workspace, phase: int, slice: str, *, keep: bool = False
) -> PreparedPhase:
    index, subject = _subject(workspace, phase, slice)
    existing = _documents(workspace, phase, index)
    if slices.uses_cf(workspace):
        active = subject.index if subject else None
        text = context_forge.build_context(workspace, phase, active)
    else:
        text = _prompt(workspace, phase, index, subject, existing)
    paths = {path: workspace.folder / path for path in existing}
    if keep and not PHASES[phase].writes:
        kept = bool(subject and is_ahead(workspace, subject))
    else:
        kept = keep and bool(existing)
    start = git.baseline(workspace)
    must_change = start and phase == _IMPLEMENTATION and not keep
    return PreparedPhase(
        kept=kept,
        prompt=text,
        phase=phase,
        index=index,
        start=start,
        files=snapshot(git.at_root(workspace), is_kept=False) if must_change else None,
        modified={name: path.stat().st_mtime for name, path in paths.items()},
        revisions={n: front_matter.revision(read_file(p)) for n, p in paths.items()},
    )


def finish_phase(
    workspace: Workspace,
    prepared: PreparedPhase,
    run_started: float,
    iteration: int = 0,
) -> FinishedPhase:
    """Make sure that this run wrote the phase's document, and in a loop stamp it.

    `run_started` is in seconds since the epoch; `iteration` is 0 outside a loop.
    """
    phase = PHASES[prepared.phase]
    documents = _documents(workspace, prepared.phase, prepared.index)
    if prepared.kept:
        return FinishedPhase(tuple(documents))
    times = {path: (workspace.folder / path).stat().st_mtime for path in documents}
    if phase.writes and not any(
        time != prepared.modified.get(path) or time >= run_started
        for path, time in times.items()
    ):
        expected = document_path(phase.writes, prepared.index, "<name>")
        problem = f"left {documents[0]} as it was" if times else f"wrote no {expected}"
        raise UserError(
            f"the {phase.title} is missing: the agent {problem}. The step needs a model "
            "that can edit files"
        )
    if prepared.phase < _FIRST_SLICE_PHASE:
        return FinishedPhase(tuple(documents))
    # Counted from before the dispatch, since an agent may drop or change the line.
    numbers = ((p, prepared.revisions.get(p, 0) + bool(iteration)) for p in documents)
    return FinishedPhase(tuple(documents), tuple(stamp(workspace, numbers)))


def require_change(
    workspace: Workspace, prepared: PreparedPhase, since: float | None
) -> None:
    """Fail an implementation that left every file as it was.

    If an earlier attempt may have done the work, `since` is when the run began.
    """
    if not prepared.files or git.baseline(workspace) != prepared.start:
        return
    root = git.at_root(workspace)
    if snapshot(root, is_kept=False) != prepared.files or submodules.edited(root):
        return
    if since is None or not _has_work_since(root, since):
        raise UserError(
            f"the implementation of slice {prepared.index} is missing: the agent changed"
            " no file. If the work is there already, give the step `existing: keep`"
        )


def _has_work_since(root: Workspace, time: float) -> bool:
    """Whether code is uncommitted, or an agent has made the latest commit itself."""
    for name in staging.uncommitted(root):
        path = root.folder / name
        is_new = not os.path.lexists(path) or path.lstat().st_ctime >= time
        if is_new and f"{layout.USER}/" not in name:
            return True
    latest = git.query(root, "log", "-1", f"--since=@{math.ceil(time)}", "--format=%B")
    return bool(latest and "Squadron-Run: " not in latest)


def _subject(workspace: Workspace, phase: int, wanted: str) -> tuple[int, Slice | None]:
    """The index of the phase's document, and the slice that `wanted` names, if any."""
    if phase not in PHASES:
        choices = ", ".join(f"{n} ({each.title})" for n, each in PHASES.items())
        raise UserError(f"there is no phase {phase}; choose from: {choices}")
    if phase >= _FIRST_SLICE_PHASE:
        found = slices.find_slice(workspace, wanted)
        return found.index, found
    # The concept and the initiative plan are the project's own: 000 and 001.
    if phase < 2:
        return phase, None
    with suppress(UserError):
        found = slices.find_slice(workspace, wanted)
        if owner := found.architecture or found.plan:
            return layout.document_index(owner), found
    if not wanted.strip().isdecimal():
        raise UserError(
            f'phase {phase} needs the index of an initiative, such as 100, not "{wanted}"'
        )
    return int(wanted), None


def _documents(workspace: Workspace, phase: int, index: int) -> list[str]:
    kind = PHASES[phase].writes
    found = find_documents(workspace.folder, kind, index) if kind else []
    return found if kind == "tasks" else found[:1]


def _prompt(
    workspace: Workspace,
    number: int,
    index: int,
    subject: Slice | None,
    existing: list[str],
) -> str:
    phase, project = PHASES[number], slices.project_name(workspace)
    reading = _reading(workspace, number, index, subject)
    if number < _FIRST_SLICE_PHASE:
        about = f"Initiative: {index}" if number >= 2 else ""
        source = next(iter(reading.values()), "")
        names = {2: "<name>", 3: layout.document_name(source)}
        name = names.get(number) or layout.slug(project)
    else:
        assert subject
        about = f"Slice {index}: {subject.name}\n{subject.description}"
        name = subject.slug
    parts = [
        f"# Phase {number}: {phase.title}",
        f"Project: {project}\n{about}",
        prompt(f"phase-{number}", index=index),
    ]
    if reading:
        listed = "\n".join(f"- {role}: {path}" for role, path in reading.items())
        parts += ["## Read first", listed]
    if phase.writes:
        header: JsonMap = {
            "docType": phase.doc_type,
            "project": project,
            **_links(number, index, name, reading),
            "dateCreated": front_matter.today(),
            "dateUpdated": front_matter.today(),
            "status": "not_started",
        }
        block = fenced(front_matter.document(header, ""), "yaml")
        path = document_path(phase.writes, index, name)
        parts.append(
            prompt("document-again", paths="\n".join(existing))
            if existing
            else prompt("document-new", path=path, front_matter=block)
        )
    return sections(*parts, prompt("unattended"))


def _reading(
    workspace: Workspace, number: int, index: int, subject: Slice | None
) -> dict[str, str]:
    """The documents that a phase starts from, by role, the most important first."""
    first = partial(layout.first_document, workspace.folder)
    of = subject or Slice(index, "", "", "", "")
    if number < _FIRST_SLICE_PHASE:
        of = replace(of, architecture=first("arch", index))
    concept = {"Concept": first("concept")}
    architecture = {"Architecture": of.architecture}
    design = {"Slice design": of.design_file}
    tasks = {f"Tasks, file {n}": path for n, path in enumerate(of.task_files, 1)}
    roles: dict[int, dict[str, str | None]] = {
        0: {},
        1: concept,
        2: {"Initiative plan": first("initiative-plan"), **concept},
        3: architecture,
        4: {"Slice plan": of.plan, **architecture},
        5: {**design, **architecture},
    }
    needed = {3: of.architecture, 5: of.design_file, 6: of.design_file or tasks}
    if not needed.get(number, True):
        earlier = 2 if number == 3 else 4
        raise NotInProject(
            f"phase {number} works from the {PHASES[earlier].title} of {index}, which "
            f"does not exist yet; phase {earlier} writes it"
        )
    found = roles.get(number, {**tasks, **design, **architecture})
    return {role: path for role, path in found.items() if path}


def _links(number: int, index: int, name: str, reading: dict[str, str]) -> JsonMap:
    """The front matter that ties a new document to the ones before it."""
    source = next(iter(reading.values()), None)
    links: dict[int, JsonMap] = {
        1: {"source": source},
        2: {"archIndex": index, "component": name},
        3: {"parent": source},
        4: {"slice": name, "parent": source, "dependencies": [], "interfaces": []},
        5: {"slice": name, "lld": source, "dependencies": []},
    }
    return {key: v for key, v in links.get(number, {}).items() if v is not None}
