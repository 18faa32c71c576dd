"""The actions of the `branch` and `squash` steps."""

from dataclasses import dataclass

from squadron_gen.errors import UserError
from squadron_gen.lifecycle import slice_branches, slices
from squadron_gen.lifecycle.sources import NOT_READY
from squadron_gen.lifecycle.squashing import squash
from squadron_gen.runtime.actions.chores import Chore, uncommitted
from squadron_gen.runtime.bench import Bench
from squadron_gen.runtime.result import COMPLETED, FAILED, Result
from squadron_gen.values import Json


@dataclass(frozen=True, kw_only=True)
class _OnSlice(Chore):
    slice: str
    plan: str | None = None
    # The step's own `when`. A step whose `when` is "false" is never reached.
    when: str | None = None

    def options(self) -> dict[str, Json]:
        return {"slice": self.slice, "plan": self.plan, "when": self.when}

    def check(self, bench: Bench) -> None:
        if self.when not in (None, "true"):
            raise UserError(f'"when" must be true or false, not "{self.when}"')
        slices.select_plan(self.workspace(bench), self.plan, self.slice)


class Enter(_OnSlice):
    kind = "enter"

    def perform(self, bench: Bench) -> Result:
        self.check(bench)
        try:
            entered = slice_branches.enter(self.workspace(bench), self.slice)
        except slice_branches.LacksDependency as error:
            return Result(FAILED, error=str(error), notes={NOT_READY: True})
        except UserError as error:
            return uncommitted(error)
        return Result(COMPLETED, entered)


class CheckTasks(_OnSlice):
    kind = "check-tasks"

    def perform(self, bench: Bench) -> Result:
        self.check(bench)
        reason = slice_branches.open_tasks(self.workspace(bench), self.slice)
        return Result(COMPLETED, {"ticked": not reason}, notes={"unticked": reason})


class Merge(_OnSlice):
    kind = "merge"

    def perform(self, bench: Bench) -> Result:
        try:
            merged = slice_branches.merge(self.workspace(bench), self.slice)
        except UserError as error:
            return uncommitted(error)
        return Result(COMPLETED, merged)


@dataclass(frozen=True, kw_only=True)
class Squash(Chore):
    kind = "squash"

    document: str
    index: str

    def options(self) -> dict[str, Json]:
        return {"document": self.document, "index": self.index}

    def perform(self, bench: Bench) -> Result:
        return Result(
            COMPLETED, squash(self.workspace(bench), self.document, self.index)
        )
