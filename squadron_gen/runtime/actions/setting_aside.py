"""The actions that keep a failed item's changes out of the next item's commit."""

from dataclasses import dataclass

from squadron_gen.lifecycle import set_aside
from squadron_gen.runtime.actions.chores import Chore
from squadron_gen.runtime.bench import Bench
from squadron_gen.runtime.result import COMPLETED, Result
from squadron_gen.values import Json


class NoteFiles(Chore):
    kind = "set-aside"

    def options(self) -> dict[str, Json]:
        return {}

    def perform(self, bench: Bench) -> Result:
        before = set_aside.note(self.workspace(bench))
        output = {"commit": before.commit, "files": before.files} if before else {}
        return Result(COMPLETED, output)


@dataclass(frozen=True, kw_only=True)
class SetAside(Chore):
    kind = "set-aside"

    commit: str
    files: str
    label: str

    def options(self) -> dict[str, Json]:
        return {"commit": self.commit, "files": self.files, "label": self.label}

    def perform(self, bench: Bench) -> Result:
        before = set_aside.Before(self.commit, self.files)
        key = f"{bench.notes.run_id} {bench.address}"
        branch = set_aside.set_aside(self.workspace(bench), before, self.label, key)
        return Result(COMPLETED, {"branch": branch} if branch else {})
