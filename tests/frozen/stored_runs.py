"""Open a run that a release left behind, with its repository, in a folder of the test's."""

import json
import subprocess
import time
from pathlib import Path
from uuid import UUID

import squadron_gen
from squadron_gen.runs.planner import local_planner
from squadron_gen.runs.runnables import from_launch
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.stores import MemoryStore
from tests.support.hosts import git
from tests.support.offline import OfflineRun, Said

FIRST = Path(__file__).parent / "format-1"
SECOND = Path(__file__).parent / "format-1-d77d2f3"


def restore_repository(export, folder, *options):
    folder.mkdir()
    git(folder, "init", "--initial-branch=main", *options)
    with export.open() as stream:
        command = ["git", "fast-import", "--quiet"]
        subprocess.run(command, cwd=folder, stdin=stream, check=True)


def restore_journal(file, folder, store, seconds_ago=3600):
    """Its last record was written that long ago, whatever this machine's clock says."""
    package = Path(squadron_gen.__file__).parent
    text = file.read_text().replace('"/project', f'"{folder}')
    records = json.loads(text.replace('"/squadron_gen', f'"{package}'))
    times = {key: each["at"] for key, each in records.items() if key.startswith("sq-")}
    shift = time.time() - seconds_ago - max(times.values())
    for key, record in records.items():
        moved = record | {"at": times[key] + shift} if key in times else record
        store.create(key, json.dumps(moved))
    return Journal(store).refresh()


def run_id(journal):
    gates = journal.every("gate")
    return str(UUID(gates[0]["token"][:32]) if gates else UUID(int=1))


class StoredRun(OfflineRun):
    """A local run of d77d2f3. Nothing runs until it is answered or resumed."""

    def __init__(self, name, folder, **when):
        self.folder, self.store = folder, MemoryStore()
        restore_repository(SECOND / f"{name}.fast-export", folder)
        git(folder, "switch", "--force", "main")
        if git(folder, "branch", "--list", "uncommitted"):
            git(folder, "restore", "--source=uncommitted", ".")
        file = SECOND / f"{name}.journal.json"
        journal = restore_journal(file, folder, self.store, **when)
        self.id, self.launch = run_id(journal), Launch.read(journal)
        self._stored = journal.current("step")

    def planner(self, accept_changes=False):
        runnable, self.said = from_launch(self.launch), Said()
        call = runnable.invocation
        return local_planner(self.id, call, self.said, accept_changes=accept_changes)

    def answer(self, *args, **options):
        """As a first command would, with no pass of this release before it."""
        self.outcome = self.planner().plan(self.journal())
        return super().answer(*args, **options)

    @property
    def repeated(self):
        """The steps that had completed, and whose records no longer stand."""
        standing = self.journal().current("step")
        return [
            record["address"]
            for key, record in self._stored.items()
            if key not in standing and record["result"]["status"] == "completed"
        ]
