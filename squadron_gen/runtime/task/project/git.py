"""The actions on git branches and worktrees."""

from dataclasses import asdict, dataclass

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle.documents import slices
from squadron_gen.lifecycle.documents.sources import NOT_READY
from squadron_gen.lifecycle.git import merging, set_aside, slice_branches, worktrees
from squadron_gen.lifecycle.git.squashing import squash
from squadron_gen.lifecycle.git.worktrees import Worktree, WorktreeBase
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.project.base import ProjectAction, uncommitted, warn
from squadron_gen.runtime.values.fingerprints import Option
from squadron_gen.runtime.values.result import COMPLETED, FAILED, Result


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


class FindBase(ProjectAction):
    kind = ActionKind.WORKTREE

    def options(self) -> dict[str, Option]:
        return {}

    def perform(self, context: TaskContext) -> Result:
        base, untracked = worktrees.find_base(self.workspace(context))
        if untracked:
            warn(
                context,
                [f"no worktree has the untracked {merging.short_list(untracked)}"],
            )
        return Result(COMPLETED, {"base": asdict(base)})


@dataclass(frozen=True, kw_only=True)
class AddWorktree(ProjectAction):
    kind = ActionKind.WORKTREE

    base: WorktreeBase

    def options(self) -> dict[str, Option]:
        return {"base": self.base}

    def perform(self, context: TaskContext) -> Result:
        run_id, workspace = context.notes.run_id, self.workspace(context)
        # An item that is tried again does not get the branch that keeps its last try.
        run = f"{run_id} {context.generation}" if context.generation else run_id
        tree = worktrees.add(workspace, self.base, run, context.address)
        return Result(COMPLETED, {"added": asdict(tree)})


@dataclass(frozen=True, kw_only=True)
class MergeWorktree(ProjectAction):
    kind = ActionKind.WORKTREE

    tree: Worktree
    label: str

    def options(self) -> dict[str, Option]:
        return {"tree": self.tree, "label": self.label}

    def perform(self, context: TaskContext) -> Result:
        workspace = self.workspace(context)
        if other := worktrees.other_branch(workspace, self.tree):
            warn(context, [f'the work on "{other}" is not merged, and stays there'])
        if conflicts := worktrees.merge(workspace, self.tree, self.label):
            return Result(COMPLETED, {"conflicts": conflicts})
        left = {"unmerged": other} if other else {}
        return Result(COMPLETED, {"removed": self.tree.folder, **left})


@dataclass(frozen=True, kw_only=True)
class CloseWorktree(MergeWorktree):
    discard: bool

    def options(self) -> dict[str, Option]:
        return {**super().options(), "discard": self.discard}

    def perform(self, context: TaskContext) -> Result:
        workspace, tree = self.workspace(context), self.tree
        if worktrees.close(workspace, tree, self.label, discard=self.discard):
            warn(context, [f'its work is not merged, and stays on "{tree.branch}"'])
            return Result(COMPLETED, {"removed": tree.folder, "branch": tree.branch})
        return Result(COMPLETED, {"removed": tree.folder})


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
