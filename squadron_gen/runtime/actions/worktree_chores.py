"""The actions that make, merge and remove the worktree of a branch of a run."""

from dataclasses import asdict, dataclass

from squadron_gen.lifecycle import merging, worktrees
from squadron_gen.lifecycle.worktrees import Base, Worktree
from squadron_gen.runtime.actions.chores import Chore, warn
from squadron_gen.runtime.bench import Bench
from squadron_gen.runtime.result import COMPLETED, Result
from squadron_gen.values import Json


class FindBase(Chore):
    kind = "worktree"

    def options(self) -> dict[str, Json]:
        return {}

    def perform(self, bench: Bench) -> Result:
        base, untracked = worktrees.find_base(self.workspace(bench))
        if untracked:
            warn(bench, [f"no worktree has the untracked {merging.some(untracked)}"])
        return Result(COMPLETED, {"base": asdict(base)})


@dataclass(frozen=True, kw_only=True)
class AddWorktree(Chore):
    kind = "worktree"

    base: Base

    def options(self) -> dict[str, Json]:
        return {"base": self.base}

    def perform(self, bench: Bench) -> Result:
        run_id, workspace = bench.notes.run_id, self.workspace(bench)
        tree = worktrees.add(workspace, self.base, run_id, bench.address)
        return Result(COMPLETED, {"added": asdict(tree)})


@dataclass(frozen=True, kw_only=True)
class MergeWorktree(Chore):
    kind = "worktree"

    tree: Worktree
    label: str

    def options(self) -> dict[str, Json]:
        return {"tree": self.tree, "label": self.label}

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

    def options(self) -> dict[str, Json]:
        return {**super().options(), "discard": self.discard}

    def perform(self, bench: Bench) -> Result:
        workspace, tree = self.workspace(bench), self.tree
        if worktrees.close(workspace, tree, self.label, discard=self.discard):
            warn(bench, [f'its work is not merged, and stays on "{tree.branch}"'])
            return Result(COMPLETED, {"removed": tree.folder, "branch": tree.branch})
        return Result(COMPLETED, {"removed": tree.folder})
