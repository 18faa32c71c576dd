"""The actions on branches: a slice's, a squash, and the worktree of a branch of a run."""

from dataclasses import asdict, dataclass

from squadron_gen.errors import UserError
from squadron_gen.lifecycle import merging, slice_branches, slices, worktrees
from squadron_gen.lifecycle.sources import NOT_READY
from squadron_gen.lifecycle.squashing import squash
from squadron_gen.lifecycle.worktrees import Base, Worktree
from squadron_gen.runtime.bench import Bench
from squadron_gen.runtime.chores import Chore, warn
from squadron_gen.runtime.result import COMPLETED, FAILED, Result


@dataclass(frozen=True, kw_only=True)
class _OnSlice(Chore):
    slice: str
    plan: str | None = None
    # The step's own `when`. A step whose `when` is "false" is never reached.
    when: str | None = None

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
        return Result(
            COMPLETED, slice_branches.merge(self.workspace(bench), self.slice)
        )


@dataclass(frozen=True, kw_only=True)
class Squash(Chore):
    kind = "squash"

    document: str
    index: str

    def perform(self, bench: Bench) -> Result:
        return Result(
            COMPLETED, squash(self.workspace(bench), self.document, self.index)
        )


class FindBase(Chore):
    kind = "worktree"

    def perform(self, bench: Bench) -> Result:
        base, untracked = worktrees.find_base(self.workspace(bench))
        if untracked:
            warn(bench, [f"no worktree has the untracked {merging.some(untracked)}"])
        return Result(COMPLETED, {"base": asdict(base)})


@dataclass(frozen=True, kw_only=True)
class AddWorktree(Chore):
    kind = "worktree"

    base: Base

    def perform(self, bench: Bench) -> Result:
        run_id, workspace = bench.notes.run_id, self.workspace(bench)
        tree = worktrees.add(workspace, self.base, run_id, bench.address)
        return Result(COMPLETED, {"added": asdict(tree)})


@dataclass(frozen=True, kw_only=True)
class MergeWorktree(Chore):
    kind = "worktree"

    tree: Worktree
    label: str

    def perform(self, bench: Bench) -> Result:
        workspace = self.workspace(bench)
        if other := worktrees.strayed_to(workspace, self.tree):
            warn(bench, [f'the work on "{other}" is not merged, and stays there'])
        if conflicts := worktrees.merge(workspace, self.tree, self.label):
            return Result(COMPLETED, {"conflicts": conflicts})
        left = {"unmerged": other} if other else {}
        return Result(COMPLETED, {"removed": self.tree.folder, **left})


@dataclass(frozen=True, kw_only=True)
class CloseWorktree(MergeWorktree):
    discard: bool

    def perform(self, bench: Bench) -> Result:
        workspace, tree = self.workspace(bench), self.tree
        if worktrees.close(workspace, tree, self.label, discard=self.discard):
            warn(bench, [f'its work is not merged, and stays on "{tree.branch}"'])
        return Result(COMPLETED, {"removed": tree.folder})
