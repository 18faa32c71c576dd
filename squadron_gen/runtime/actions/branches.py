"""The actions of the `branch` and `squash` steps."""

from dataclasses import dataclass

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle.documents import slices
from squadron_gen.lifecycle.documents.sources import NOT_READY
from squadron_gen.lifecycle.git import slice_branches
from squadron_gen.lifecycle.git.squashing import squash
from squadron_gen.runtime.actions.project_action import ProjectAction, uncommitted
from squadron_gen.runtime.fingerprints import Option
from squadron_gen.runtime.result import COMPLETED, FAILED, Result
from squadron_gen.runtime.task_context import TaskContext


@dataclass(frozen=True, kw_only=True)
class _OnSlice(ProjectAction):
    slice: str
    plan: str | None = None
    # The step's own `when`. A step whose `when` is "false" is never reached.
    when: str | None = None

    def options(self) -> dict[str, Option]:
        return {"slice": self.slice, "plan": self.plan, "when": self.when}

    def check(self, context: TaskContext) -> None:
        if self.when not in (None, "true"):
            raise UserError(f'"when" must be true or false, not "{self.when}"')
        slices.select_plan(self.workspace(context), self.plan, self.slice)


class EnterBranch(_OnSlice):
    kind = ActionKind.ENTER

    def perform(self, context: TaskContext) -> Result:
        self.check(context)
        try:
            entered = slice_branches.enter(self.workspace(context), self.slice)
        except slice_branches.LacksDependency as error:
            return Result(FAILED, error=str(error), notes={NOT_READY: True})
        except UserError as error:
            return uncommitted(error)
        return Result(COMPLETED, entered)


class CheckTasks(_OnSlice):
    kind = ActionKind.CHECK_TASKS

    def perform(self, context: TaskContext) -> Result:
        self.check(context)
        reason = slice_branches.open_tasks(self.workspace(context), self.slice)
        return Result(COMPLETED, {"ticked": not reason}, notes={"unticked": reason})


class Merge(_OnSlice):
    kind = ActionKind.MERGE

    def perform(self, context: TaskContext) -> Result:
        try:
            merged = slice_branches.merge(self.workspace(context), self.slice)
        except UserError as error:
            return uncommitted(error)
        return Result(COMPLETED, merged)


@dataclass(frozen=True, kw_only=True)
class Squash(ProjectAction):
    kind = ActionKind.SQUASH

    document: str
    index: str

    def options(self) -> dict[str, Option]:
        return {"document": self.document, "index": self.index}

    def perform(self, context: TaskContext) -> Result:
        return Result(
            COMPLETED, squash(self.workspace(context), self.document, self.index)
        )
