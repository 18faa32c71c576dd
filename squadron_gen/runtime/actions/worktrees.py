"""The actions that make, merge and remove the worktree of a branch of a run."""

from dataclasses import asdict, dataclass

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.lifecycle.git import merging, worktrees
from squadron_gen.lifecycle.git.worktrees import Worktree, WorktreeBase
from squadron_gen.runtime.actions.project_action import ProjectAction, warn
from squadron_gen.runtime.fingerprints import Option
from squadron_gen.runtime.result import COMPLETED, Result
from squadron_gen.runtime.task_context import TaskContext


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
