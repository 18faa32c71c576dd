"""Work out the bounds of one step, from the `writes` around it and the run's files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from squadron_gen.common.folders import root_of
from squadron_gen.common.settings import get_setting
from squadron_gen.common.write_bounds import Bound, ProtectedPath, WriteBounds
from squadron_gen.runtime.values.environment import StepEnvironment


def bounds_of(
    step_env: StepEnvironment, cwd: str | None, own: Sequence[str] | None
) -> WriteBounds:
    """For a step with this `cwd`, and `own` as its `writes`."""
    bounds = [
        Bound(step_env.folder(each.cwd), each.patterns)
        for each in step_env.writes_with(own, cwd or None)
    ]
    homes = [
        step_env.folder(str(home)) for home in (Path(step_env.start), *step_env.homes)
    ]
    protected = [*_run_files(step_env), *_rules(step_env.folder())]
    folders = dict.fromkeys([*homes, step_env.folder(cwd)])
    return WriteBounds.of(*folders, bounds=bounds, protected=protected)


def _run_files(step_env: StepEnvironment) -> Iterator[ProtectedPath]:
    """Each file, and its copy in the worktree or the clone that the step works in."""
    clone = root_of(Path(step_env.start)) if step_env.is_own_clone else None
    for path, what in step_env.run_files:
        yield ProtectedPath(path, what)
        if clone and (root := root_of(path.parent)):
            path = clone / path.resolve().relative_to(root)
        yield ProtectedPath(step_env.folder(str(path)), what)


def _rules(folder: Path) -> Iterator[ProtectedPath]:
    if chosen := get_setting("rules_dir", folder):
        rules = folder / Path(str(chosen)).expanduser()
        # The setting may name the project's own folder, or one with other files in it.
        files = (
            rules.glob("*.md") if folder.is_relative_to(rules.resolve()) else [rules]
        )
        yield from (ProtectedPath(path, "a rule for reviews") for path in files)
