"""Find the old prompt-only runs, whose journals are in the state folder."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from squadron_gen.common.errors import UserError
from squadron_gen.runs.gc import folders
from squadron_gen.runs.gc.leftovers import Leftover
from squadron_gen.runs.prompt_only import store
from squadron_gen.runs.prompt_only.protocol import has_ended
from squadron_gen.runtime.journal.launch import Launch

_KIND = "prompt-only run"
_UNFINISHED = "it may have steps left; to give it up, delete that folder"


def old_runs(
    before: float, is_in_scope: Callable[[Launch], bool]
) -> Iterator[Leftover]:
    for folder in store.run_folders():
        try:
            last_used = _last_used(folder)
            launch = Launch.read(store.journal_in(folder))
        except (UserError, FileNotFoundError):
            # It is just being made or removed, or nothing says whose it is.
            continue
        if last_used < before and is_in_scope(launch):
            remove = partial(_remove, folder, last_used)
            why_kept = None if has_ended(folder.name) else _UNFINISHED
            yield Leftover(_KIND, str(folder), folder.name, remove, why_kept)


def _last_used(folder: Path) -> float:
    """Each record is a new file in it."""
    return folder.stat().st_mtime


def _remove(folder: Path, last_used: float) -> None:
    if _last_used(folder) != last_used:
        raise UserError("it has just been used")
    for each in folders.reports_of(folder.name):
        shutil.rmtree(each)
    folders.move_to_trash(folder)
