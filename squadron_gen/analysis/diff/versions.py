"""Load the earlier and the present version of each pipeline."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from squadron_gen.analysis.diff.commands_as_checks import checks_in
from squadron_gen.analysis.diff.facts import (
    Facts,
    Fields,
    ProjectInputs,
    facts_of,
)
from squadron_gen.analysis.diff.readers import deciding_steps
from squadron_gen.analysis.diff.renames import renamed_files
from squadron_gen.common.errors import UserError
from squadron_gen.common.files import is_pipeline_name
from squadron_gen.common.settings import load_settings
from squadron_gen.compiler.loading import load_pipeline
from squadron_gen.compiler.model import Pipeline, child_of, family
from squadron_gen.syntax.diagnostics import Invalid, Report

# By the present name of the file.
Versions = dict[str, tuple[Facts | None, Facts | None]]


def load_versions(named: list[Path], then: Path) -> Versions:
    report, roots = Report(), list(dict.fromkeys(named))
    present = [path for path in roots if path.exists() or not (then / path).exists()]
    new = _load(present, Path(), report)
    if report.failed:
        raise Invalid(report.sorted())
    earlier = dict.fromkeys([*roots, *map(Path, new)])
    old = _load((path for path in earlier if (then / path).exists()), then, Report())
    moves = {}
    if added := {
        name: each for name, each in new.items() if not (then / name).exists()
    }:
        known = old | _load(_missing_files(then), then, Report())
        gone = {name: each for name, each in known.items() if not os.path.exists(name)}
        for name, former in renamed_files(gone, added).items():
            old.pop(former, None)
            old[name] = gone[former]
            moves[Path(os.path.normpath(then / former))] = then / name
    was, now = _inputs(then)._replace(moves=moves), _inputs(Path())
    before, after = _facts(old.values(), was), _facts(new.values(), now)
    return {
        name: (before.get(old.get(name)), after.get(new.get(name)))
        for name in sorted(new.keys() | old.keys())
        # Else it is no longer called, which its caller's changes show.
        if name in new or not os.path.exists(name)
    }


def _inputs(folder: Path) -> ProjectInputs:
    settings = project_settings(folder)
    return ProjectInputs(settings.get("model.default", ""), settings=settings)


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


def _missing_files(then: Path) -> Iterator[Path]:
    paths = (path.relative_to(then) for path in sorted(then.rglob("*")))
    return (path for path in paths if is_pipeline_name(path.name) and not path.exists())


def _facts(
    pipelines: Iterable[Pipeline], shared: ProjectInputs
) -> dict[Pipeline | None, Facts]:
    """A sub-pipeline's steps are checks or judges if a step that calls it is one."""
    found: dict[Pipeline | None, Facts] = {}
    checks, judges = set[Path](), set[Path]()
    # A caller's family is larger than that of any file that it calls.
    for pipeline in sorted(pipelines, key=lambda each: -len(family(each))):
        own = shared._replace(
            is_check=pipeline.path in checks, is_judge=pipeline.path in judges
        )
        found[pipeline] = facts = facts_of(pipeline, own)
        keys, deciding = checks_in(facts), deciding_steps(pipeline, own.is_judge)
        for key, current in facts.steps.items():
            if child := child_of(current.step):
                checks |= {child.path} if key in keys else set()
                judges |= {child.path} if current.step.number in deciding else set()
    return found


def project_settings(folder: Path) -> Fields:
    try:
        found = load_settings(folder, user_settings=False)
    except UserError:
        if folder == Path():
            raise
        return {}
    return {
        name: str(each.value) for name, each in found.items() if name != "pipelines"
    }
