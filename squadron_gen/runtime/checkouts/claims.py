"""Which runs on this machine are live or waiting in a checkout."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from filelock import FileLock

from squadron_gen.files import write_file
from squadron_gen.folders import state_dir
from squadron_gen.processes import find_process, identify


class Claim(NamedTuple):
    run: str
    is_live: bool
    writes: bool


class Claims:
    """A file for each run, in the state folder and so outside the repository."""

    def __init__(self, root: Path, run: str) -> None:
        self.root, self._run = root, run
        digest = hashlib.sha256(bytes(root)).hexdigest()[:16]
        self._folder = state_dir() / "checkouts" / digest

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
                    found.append(Claim(path.stem, bool(process), stored["writes"]))
        return found

    def take(self, *, is_live: bool, writes: bool) -> None:
        stored = {"process": identify() if is_live else None, "writes": writes}
        write_file(self._folder / f"{self._run}.json", json.dumps(stored))

    def drop(self, run: str) -> None:
        (self._folder / f"{run}.json").unlink(missing_ok=True)
        with suppress(OSError):
            self._folder.rmdir()

    def refusal(self, other: Claim) -> str:
        return (
            f"run {other.run} is working in {self.root}, and this one would switch"
            " branches under it. Wait for it, use another checkout, or put the work"
            " under `isolate: worktree`"
        )
