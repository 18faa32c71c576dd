"""Find the files that `squadron diff` compares, now and in an earlier commit."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from squadron_gen.analysis.diff.comparison import ProjectDiff, compare_project
from squadron_gen.analysis.diff.revisions import checked_out, repository_root
from squadron_gen.analysis.diff.settings_files import settings_files
from squadron_gen.common.errors import UserError
from squadron_gen.project.discovery import find_pipelines, no_pipelines


@contextmanager
def comparing(
    ref: str, files: Sequence[Path], generated: Path
) -> Iterator[ProjectDiff]:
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
        extras = {} if files else settings_files(here, then)
        if not files:
            named = find_pipelines(Path(), generated) + _found_then(then, generated)
            if not named and not extras:
                raise no_pipelines()
        yield compare_project(named, then, extras, is_whole=not files)


def _found_then(then: Path, generated: Path) -> list[Path]:
    """A pipeline cannot escape by leaving the project's list in the same change."""
    try:
        paths = find_pipelines(then, generated)
    except UserError:
        return []
    return [Path(os.path.relpath(path, then)) for path in paths]
