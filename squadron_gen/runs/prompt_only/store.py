"""Keep the journal of a prompt-only run in a folder, since it has no server."""

import os
import re
import secrets
import tempfile
import time
from collections.abc import Collection
from pathlib import Path

from squadron_gen.common.errors import UserError, suggest
from squadron_gen.common.files import read_file
from squadron_gen.common.folders import state_dir
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.stores import Store, Stored

_ENDED = "ended"


class FolderStore(Store):
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, prefix: str, without: Collection[str] = ()) -> dict[str, Stored]:
        return {
            path.name: Stored(read_file(path), path.stat().st_mtime)
            for path in self._folder.glob(f"{prefix or 'sq-'}*")
            if path.name not in without
        }

    def create(self, key: str, value: str) -> bool:
        # A link appears whole, and fails if the name is taken.
        with tempfile.NamedTemporaryFile(dir=self._folder) as draft:
            draft.write(value.encode())
            draft.flush()
            try:
                os.link(draft.name, self._folder / key)
            except FileExistsError:
                return False
        return True


def _runs() -> Path:
    return state_dir() / "prompt-only"


def create_run(launch: Launch) -> str:
    slug = re.sub(r"[^a-z0-9]+", "-", launch.pipeline.lower()).strip("-")[:40]
    day = time.strftime("%Y%m%d", time.gmtime())
    run_id = f"run-{day}-{slug}-{secrets.token_hex(4)}"
    (_runs() / run_id).mkdir(parents=True)
    launch.record(open_journal(run_id))
    return run_id


def open_journal(run_id: str) -> Journal:
    known = [folder.name for folder in reversed(run_folders())]
    if run_id not in known:
        raise UserError(
            f'no prompt-only run is called "{run_id}"; {suggest(run_id, known, most=5)}'
        )
    return journal_in(_runs() / run_id)


def run_folders() -> list[Path]:
    return sorted(filter(Path.is_dir, _runs().glob("run-*")))


def journal_in(folder: Path) -> Journal:
    return Journal(FolderStore(folder)).refresh()


def note_ending(run_id: str, *, has_ended: bool) -> None:
    """For `gc`, which may come when the pipeline is no longer there to tell."""
    file = _runs() / run_id / _ENDED
    if not has_ended:
        file.unlink(missing_ok=True)
    elif not file.exists():
        file.touch()


def is_noted_as_ended(run_id: str) -> bool:
    return (_runs() / run_id / _ENDED).exists()
