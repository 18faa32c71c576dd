"""Compare a project's working tree with one of its commits, file by file."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from squadron_gen.analysis.diff import settings_files as settings
from squadron_gen.analysis.diff.changes import (
    Change,
    Risk,
    changes_between,
    edits_between,
)
from squadron_gen.analysis.diff.facts import Facts, environment_of, facts_of
from squadron_gen.analysis.diff.revisions import checked_out, repository_root
from squadron_gen.analysis.diff.risks import risks_between
from squadron_gen.common.errors import UserError
from squadron_gen.compiler.loading import load_pipeline
from squadron_gen.compiler.model import Pipeline, family
from squadron_gen.project.discovery import find_pipelines, no_pipelines
from squadron_gen.project.programs import Invalid
from squadron_gen.syntax.diagnostics import Report

_UNREADABLE = Risk(
    "Not compared", "the earlier version has errors, so all of this one counts as new"
)


class FileChanges(NamedTuple):
    """`state` is added, removed or changed."""

    name: str
    state: str
    changes: list[Change]
    risks: list[Risk]
    # The environments that the changes reach. None if the pipeline has none.
    reaches: list[str] | None = None


def compare(ref: str, files: Sequence[Path], generated: Path) -> list[FileChanges]:
    """With no files, the whole project. Raises Invalid if a pipeline has errors now."""
    here = Path.cwd()
    root = repository_root(here)
    named = [Path(os.path.relpath(file)) for file in files]
    for file in named:
        if not (here / file).resolve().is_relative_to(root):
            raise UserError(f"{file} is outside the repository at {root}")
    also = [os.path.relpath(path, root) for path in (generated, *named)]
    with checked_out(root, ref, also) as tree:
        then = tree / here.relative_to(root)
        extras = {} if files else settings.settings_files(here, then)
        if not files:
            named = find_pipelines(Path(), generated) + _found_then(then, generated)
            if not named and not extras:
                raise no_pipelines()
        found = [*_of_pipelines(named, then), *_of_settings(extras)]
    return [each for each in found if each.changes or each.risks]


def _found_then(then: Path, generated: Path) -> list[Path]:
    """A pipeline cannot escape by leaving the project's list in the same change."""
    try:
        paths = find_pipelines(then, generated)
    except UserError:
        return []
    return [Path(os.path.relpath(path, then)) for path in paths]


def _load(paths: Iterable[Path], folder: Path, report: Report) -> dict[str, Pipeline]:
    """These pipelines and those that they call, by their paths from `folder`."""
    loaded: dict[str, Pipeline] = {}
    for path in paths:
        own = Report()
        pipeline = load_pipeline(folder / path, own)
        for member in family(pipeline) if pipeline else ():
            loaded.setdefault(os.path.relpath(member.path, folder), member)
        for found in own.sorted():
            if found.severity == "error":
                report.error(found.span, found.message, found.hint)
    return loaded


def _of_pipelines(named: list[Path], then: Path) -> Iterator[FileChanges]:
    report, roots = Report(), list(dict.fromkeys(named))
    present = [path for path in roots if path.exists() or not (then / path).exists()]
    new = _load(present, Path(), report)
    if report.failed:
        raise Invalid(report.sorted())
    earlier = dict.fromkeys([*roots, *map(Path, new)])
    old = _load((path for path in earlier if (then / path).exists()), then, Report())
    for name in sorted(new.keys() | old.keys()):
        if name not in new and os.path.exists(name):
            # No longer called, which its caller's changes show.
            continue
        before, after = _facts(old.get(name)), _facts(new.get(name))
        found = compare_file(name, before, after, existed=(then / name).exists())
        callers = [p for p in new.values() if new.get(name) in family(p)[:-1]]
        # A sub-pipeline runs wherever its callers do.
        inherited = [
            f"{environment} of {caller.name}"
            for caller in callers
            for environment in caller.deploy.get("environments", ())
        ]
        reaches = [*(found.reaches or ()), *inherited] if inherited else found.reaches
        yield found._replace(reaches=reaches)


def compare_file(
    name: str, before: Facts | None, after: Facts | None, *, existed: bool
) -> FileChanges:
    risks = list(risks_between(before, after))
    if existed and not before:
        risks.insert(0, _UNREADABLE)
    changes = list(changes_between(before, after))
    return FileChanges(
        name, _state(before, after), changes, risks, _reach(changes, before, after)
    )


def _reach(changes: list[Change], *versions: Facts | None) -> list[str] | None:
    blocks = (each.pipeline.deploy for each in versions if each)
    names = dict.fromkeys(n for block in blocks for n in block.get("environments", ()))
    fields = ["" if c.step else edit.field for c in changes for edit in c.edits]
    is_shared = not all(field.startswith("deploy.") for field in fields)
    edited = {environment_of(field)[0] for field in fields}
    return [name for name in names if is_shared or name in edited] if names else None


def _facts(pipeline: Pipeline | None) -> Facts | None:
    return facts_of(pipeline) if pipeline else None


def _state(old: object, new: object) -> str:
    return "changed" if old and new else "added" if new else "removed"


def _of_settings(files: Mapping[Path, Path]) -> Iterator[FileChanges]:
    for name, earlier in files.items():
        new, risks = settings.read_settings(name), []
        try:
            old = settings.read_settings(earlier)
        except UserError:
            old, risks = {}, [_UNREADABLE]
        edits = edits_between(*map(settings.settings_fields, (old, new)))
        changes = [Change("Changed" if old else "Added", "", edits)] if edits else []
        risks += settings.settings_risks(name, old, new)
        yield FileChanges(name.as_posix(), _state(old, new), changes, risks)
