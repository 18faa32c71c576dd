"""Follow a run's folder to where it has been moved."""

import os
from pathlib import Path

from squadron_gen.common.errors import UserError
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.values.result import FAILED


def record_move(journal: Journal, folder: str) -> None:
    """The pipeline's file is taken to have moved along, if it is gone too."""
    # A move that no work has followed may have named the wrong folder.
    worked = max(
        (each["at"] for each in journal.every(Records.STEP, Records.GATE)), default=0
    )
    launch, new = Launch.read(journal, as_of=worked), os.path.abspath(folder)
    if new == Launch.read(journal).cwd:
        return
    if os.path.isdir(launch.cwd) and not os.path.samefile(launch.cwd, new):
        raise UserError(
            f"this run works in {launch.cwd}, which is still there. --cwd only names"
            " a folder's new place; to work in another, start a new run"
        )
    if _has_worktrees(journal):
        raise UserError(
            f"this run has git worktrees that belong to {launch.cwd}, and cannot follow"
            " a move; put the folder back until it has ended"
        )
    paths = {"cwd": new}
    for key, file in ("source", launch.source), ("module", launch.module):
        if file and not Path(file).is_file():
            file = os.path.normpath(Path(new, os.path.relpath(file, launch.cwd)))
        paths |= {key: file} if file else {}
    journal.append(Records.MOVE, paths=paths)


def _has_worktrees(journal: Journal) -> bool:
    for record in journal.current(Records.STEP).values():
        if record["id"] == "worktree base":
            ended = journal.get(Records.CONTAINER, record["address"].rpartition("/")[0])
            if not ended or ended["status"] == FAILED:
                return True
    return False
