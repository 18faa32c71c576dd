"""The actions that keep a failed item's changes out of the next item's commit."""

from dataclasses import dataclass

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.lifecycle.git import set_aside
from squadron_gen.runtime.actions.project_action import ProjectAction
from squadron_gen.runtime.fingerprints import Option
from squadron_gen.runtime.result import COMPLETED, Result
from squadron_gen.runtime.task_context import TaskContext


class NoteFiles(ProjectAction):
    kind = ActionKind.SET_ASIDE

    def options(self) -> dict[str, Option]:
        return {}

    def perform(self, context: TaskContext) -> Result:
        before = set_aside.snapshot_checkout(self.workspace(context))
        output = {"commit": before.commit, "files": before.files} if before else {}
        return Result(COMPLETED, output)


@dataclass(frozen=True, kw_only=True)
class SetAside(ProjectAction):
    kind = ActionKind.SET_ASIDE

    commit: str
    files: str
    label: str

    def options(self) -> dict[str, Option]:
        return {"commit": self.commit, "files": self.files, "label": self.label}

    def perform(self, context: TaskContext) -> Result:
        before = set_aside.CheckoutSnapshot(self.commit, self.files)
        key = f"{context.notes.run_id} {context.address}"
        branch = set_aside.set_aside(self.workspace(context), before, self.label, key)
        return Result(COMPLETED, {"branch": branch} if branch else {})
