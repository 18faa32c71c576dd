"""Compare a project's working tree with one of its commits, file by file."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from squadron_gen.analysis.diff import settings_files as settings
from squadron_gen.analysis.diff.changes import (
    Change,
    FieldEdit,
    Risk,
    changes_between,
    edits_between,
)
from squadron_gen.analysis.diff.defaults import key_setting_risks
from squadron_gen.analysis.diff.facts import (
    Facts,
    Fields,
    environment_of,
)
from squadron_gen.analysis.diff.policies import (
    coverage_risks,
    policy_fields,
    policy_risks,
)
from squadron_gen.analysis.diff.renames import with_present_ids
from squadron_gen.analysis.diff.risks import risks_between
from squadron_gen.analysis.diff.spending import budget_setting_risks
from squadron_gen.analysis.diff.versions import (
    Versions,
    load_versions,
    project_settings,
)
from squadron_gen.analysis.policy.files import policy_paths
from squadron_gen.analysis.policy.rules import read_policy
from squadron_gen.common.errors import UserError
from squadron_gen.common.settings import PROJECT_FILE
from squadron_gen.compiler.model import family, may_call_model
from squadron_gen.syntax.diagnostics import Invalid, Report

_UNREADABLE = Risk(
    "Not compared", "the earlier version has errors, so all of this one counts as new"
)


class FileChanges(NamedTuple):
    """`state` is added, removed, renamed or changed."""

    name: str
    state: str
    changes: list[Change]
    risks: list[Risk]
    # The environments that the changes reach. None if the pipeline has none.
    reaches: list[str] | None = None


class ProjectDiff(NamedTuple):
    files: list[FileChanges]
    # The folder that holds the earlier version of this one.
    then: Path
    # The earlier and the present version of each pipeline that a change may reach.
    versions: list[tuple[Facts, Facts]]


def compare_project(
    named: list[Path], then: Path, extras: Mapping[Path, Path], *, is_whole: bool
) -> ProjectDiff:
    """`extras` are files of settings, each with its earlier version."""
    versions = load_versions(named, then)
    found = [
        *_of_pipelines(versions, then),
        *_of_settings(extras),
        *([_of_project_file(then)] if is_whole else []),
        *_of_policies(versions, then),
    ]
    found = [each for each in found if each.changes or each.risks]
    return ProjectDiff(found, then, list(_reached(versions, found)))


def _reached(
    versions: Versions, found: list[FileChanges]
) -> Iterator[tuple[Facts, Facts]]:
    changed = {each.name for each in found}
    for before, after in versions.values():
        if before and after:
            own = {os.path.relpath(each.path) for each in family(after.pipeline)}
            calls_model = any(map(may_call_model, after.pipeline.steps))
            if own & changed or (calls_model and changed - versions.keys()):
                yield before, after


def _of_pipelines(versions: Versions, then: Path) -> Iterator[FileChanges]:
    new = {name: after.pipeline for name, (_, after) in versions.items() if after}
    for name, (before, after) in versions.items():
        found = compare_file(name, before, after, existed=(then / name).exists())
        if before and (former := os.path.relpath(before.pipeline.path, then)) != name:
            moved = Change("Changed", "", [FieldEdit("path", former, name)])
            found = found._replace(state="renamed", changes=[moved, *found.changes])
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
    before = with_present_ids(before, after) if before and after else before
    risks = list(dict.fromkeys(risks_between(before, after)))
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


def _state(old: object, new: object) -> str:
    return "changed" if old and new else "added" if new else "removed"


def _of_settings(files: Mapping[Path, Path]) -> Iterator[FileChanges]:
    for name, earlier in files.items():
        new, risks = settings.read_settings(name), []
        try:
            old = settings.read_settings(earlier)
        except UserError:
            old, risks = {}, [_UNREADABLE]
        risks += settings.settings_risks(name, old, new)
        was, now = map(settings.settings_fields, (old, new))
        yield _of_fields(name, was, now, risks)


def _of_fields(name: Path, old: Fields, new: Fields, risks: list[Risk]) -> FileChanges:
    edits = edits_between(old, new)
    changes = [Change("Changed" if old else "Added", "", edits)] if edits else []
    return FileChanges(name.as_posix(), _state(old, new), changes, risks)


def _of_project_file(then: Path) -> FileChanges:
    """The risks of its models are reported for the steps that they reach."""
    old, new = project_settings(then), project_settings(Path())
    risks = [
        *key_setting_risks(old.get("key_files", ""), new.get("key_files", "")),
        *budget_setting_risks(old, new),
    ]
    return _of_fields(Path(PROJECT_FILE), old, new, risks)._replace(state="changed")


def _of_policies(versions: Versions, then: Path) -> Iterator[FileChanges]:
    folders = [Path(), *(Path(name).parent for name in versions)]
    for name in dict.fromkeys(policy_paths(*folders)):
        report, earlier = Report(), Report()
        new = read_policy(name, report) if name.exists() else []
        if report.failed:
            raise Invalid(report.sorted())
        old = read_policy(then / name, earlier) if (then / name).exists() else []
        risks = [_UNREADABLE] if earlier.failed else list(policy_risks(old, new))
        for file, (before, after) in versions.items():
            is_covered = Path(file).resolve().is_relative_to(name.resolve().parent)
            if before and after and is_covered:
                risks += coverage_risks(old, before, after)
        yield _of_fields(name, policy_fields(old), policy_fields(new), risks)
