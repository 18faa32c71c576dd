"""Work out the bounds of one step, from the `writes` around it and the run's files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from squadron_gen.common.folders import root_of
from squadron_gen.common.settings import get_setting
from squadron_gen.common.write_bounds import Bound, ProtectedPath, WriteBounds
from squadron_gen.runtime.values.place import Place


def bounds_of(place: Place, cwd: str | None, own: Sequence[str] | None) -> WriteBounds:
    """For a step with this `cwd`, and `own` as its `writes`."""
    bounds = [
        Bound(place.folder(each.cwd), each.patterns)
        for each in place.writes_with(own, cwd or None)
    ]
    homes = [place.folder(str(home)) for home in (Path(place.start), *place.homes)]
    protected = [*_run_files(place), *_rules(place.folder())]
    folders = dict.fromkeys([*homes, place.folder(cwd)])
    return WriteBounds.of(*folders, bounds=bounds, protected=protected)


def _run_files(place: Place) -> Iterator[ProtectedPath]:
    """Each file, and its copy in the worktree or the clone that the step works in."""
    clone = root_of(Path(place.start)) if place.is_own_clone else None
    for path, what in place.run_files:
        yield ProtectedPath(path, what)
        if clone and (root := root_of(path.parent)):
            path = clone / path.resolve().relative_to(root)
        yield ProtectedPath(place.folder(str(path)), what)


def _rules(folder: Path) -> Iterator[ProtectedPath]:
    if chosen := get_setting("rules_dir", folder):
        rules = folder / Path(str(chosen)).expanduser()
        # The setting may name the project's own folder, or one with other files in it.
        files = (
            rules.glob("*.md") if folder.is_relative_to(rules.resolve()) else [rules]
        )
        yield from (ProtectedPath(path, "a rule for reviews") for path in files)
