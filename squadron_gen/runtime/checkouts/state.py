"""How a run left its checkout, and how that is now."""

import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from squadron_gen.common.values import Json
from squadron_gen.lifecycle.git import describe_branch
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import (
    ChoiceRecord,
    GateRecord,
    Kind,
    Records,
    StepRecord,
)
from squadron_gen.runtime.place import Place
from squadron_gen.runtime.result import FAILED

_WITH_CHECKOUT: tuple[Kind[StepRecord | GateRecord], ...] = Records.STEP, Records.GATE


class CheckoutState(NamedTuple):
    """Folders are as the pipeline writes them, so that the run's own may move."""

    # The pipeline's `cwd`, or None while there is no such folder.
    folder: str | None
    # For each folder that is in a repository. A detached HEAD is empty text.
    branches: Mapping[str, str]

    def to_json(self) -> Json:
        return {"folder": self.folder, "branches": dict(self.branches)}


class Switch(NamedTuple):
    """A folder that is not on the branch that the run left it on."""

    folder: Path
    left: str
    found: str | None

    def __str__(self) -> str:
        now = (
            "in no repository"
            if self.found is None
            else f"on {describe_branch(self.found)}"
        )
        return f"this run left {self.folder} on {describe_branch(self.left)}, and it is now {now}"


def last_state(journal: Journal) -> CheckoutState | None:
    """Voided records count, since redoing a step does not undo it."""
    records = journal.every(*_WITH_CHECKOUT)
    # A run whose every step has failed may well have been started in the wrong place.
    if all("result" in each and each["result"]["status"] == FAILED for each in records):
        return None
    # An approved tool call may have switched branches before its step has a record.
    every: list[StepRecord | GateRecord | ChoiceRecord] = [
        *records,
        *journal.every(Records.CHOICE),
    ]
    for record in sorted(every, key=lambda each: each["at"], reverse=True):
        if stored := record.get("checkout"):
            return CheckoutState(stored["folder"], stored["branches"])
    return None


def root_of(folder: Path) -> Path | None:
    """The top of the checkout that holds the folder, found without starting git."""
    real = Path(os.path.realpath(folder))
    around = (real, *real.parents) if os.path.isdir(real) else ()
    return next((each for each in around if os.path.exists(each / ".git")), None)


def read_branches(start: str, folders: Iterable[str]) -> dict[str, str]:
    roots = {name: root_of(Place(start).folder(name)) for name in folders}
    found = {root: _branch(root) for root in set(roots.values()) if root}
    branches = {name: found[root] for name, root in roots.items() if root}
    return {name: branch for name, branch in branches.items() if branch is not None}


def _branch(root: Path) -> str | None:
    if (name := _git(root, "branch", "--show-current")) != "":
        return name
    # A rebase that has stopped is still on its branch, though HEAD is detached.
    folder = root / (_git(root, "rev-parse", "--git-dir") or "")
    for file in folder.glob("rebase-*/head-name"):
        ref = file.read_text(errors="replace").strip()
        name = ref.removeprefix("refs/heads/") if ref.startswith("refs/") else ""
    return name


def _git(root: Path, *args: str) -> str | None:
    # Not through `run_process`, whose care would cost every step several processes.
    try:
        done = subprocess.run(
            ["git", "-C", root, *args],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.decode(errors="replace").strip()


def switches(start: str, left: Mapping[str, str]) -> Iterator[Switch]:
    found = read_branches(start, left)
    for name, branch in left.items():
        if found.get(name) != branch:
            yield Switch(Place(start).folder(name), branch, found.get(name))
