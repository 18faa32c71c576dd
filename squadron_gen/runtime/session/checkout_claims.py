"""Which runs on this machine are live or waiting in a checkout."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import psutil
from filelock import FileLock

from squadron_gen.common.files import write_file
from squadron_gen.common.folders import state_dir
from squadron_gen.common.processes import find_process, identify


class Claim(NamedTuple):
    run: str
    is_live: bool
    # The branch that a waiting run has left its work on.
    branch: str | None
    # Whether its pipeline switches branches, so that the branch is likely its own.
    switches: bool


class Claims:
    """A file for each run, in the state folder and so outside the repository."""

    def __init__(self, root: Path, run: str) -> None:
        self.root, self._run = root, run

    @cached_property
    def _folder(self) -> Path:
        digest = hashlib.sha256(bytes(self.root)).hexdigest()[:16]
        return state_dir() / "checkouts" / digest

    @contextmanager
    def locked(self) -> Iterator[None]:
        """So that of two runs that start together, the second sees the first."""
        self._folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder.parent / "lock"):
            yield

    def others(self) -> list[Claim]:
        found = []
        for path in sorted(self._folder.glob("*.json")):
            # One that is damaged says nothing, and its run checks its own branch.
            with suppress(FileNotFoundError, ValueError):
                stored = json.loads(path.read_bytes())
                process = stored["process"] and find_process(stored["process"])
                # A run whose own command started this one is waiting for it.
                if path.stem != self._run and process not in psutil.Process().parents():
                    left = stored["branch"], stored.get("switches", False)
                    found.append(Claim(path.stem, bool(process), *left))
        return found

    def take(
        self, *, is_live: bool, branch: str | None = None, switches: bool = False
    ) -> None:
        process = identify() if is_live else None
        stored = {"process": process, "branch": branch, "switches": switches}
        write_file(self._folder / f"{self._run}.json", json.dumps(stored))

    def drop(self, run: str) -> None:
        (self._folder / f"{run}.json").unlink(missing_ok=True)
        with suppress(OSError):
            self._folder.rmdir()

    def refusal_to_switch(self) -> str | None:
        """Why this run may not switch branches now."""
        others: list[Claim] = []
        # The run has been warned, as it opened, of a state folder that is out of reach.
        with suppress(OSError):
            others = self.others()
        for other in others:
            if other.is_live:
                return (
                    f"run {other.run} is working in {self.root}, and this one would switch"
                    " branches under it. Wait for it, use another checkout, or put the"
                    " work under `isolate: worktree`"
                )
        return None
