"""The actions on git branches and worktrees."""

import logging
from dataclasses import asdict, dataclass, replace

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.documents import slices
from squadron_gen.lifecycle.documents.sources import NOT_READY
from squadron_gen.lifecycle.git import (
    merging,
    pushing,
    set_aside,
    slice_branches,
    worktrees,
)
from squadron_gen.lifecycle.git.squashing import squash
from squadron_gen.lifecycle.git.worktrees import (
    IfExists,
    WantedBranch,
    Worktree,
    WorktreeBase,
)
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.forge.token import find_token, git_sign_in
from squadron_gen.runtime.task.output import log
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


class _OnWorktrees(ProjectAction):
    kind = ActionKind.WORKTREE

    def workspace(self, context: TaskContext) -> Workspace:
        """It goes from one checkout to another, so no variable may tie git to one."""
        folder = self.cwd and str(worktrees.located(self.cwd))
        workspace = context.workspace(folder, self.env)
        return replace(workspace, env=git.without_locations(workspace.env))


@dataclass(frozen=True, kw_only=True)
class FindBase(_OnWorktrees):
    merges: bool = True
    # Whether the worktrees start elsewhere, so that this checkout's files do not matter.
    has_start: bool = False

    def options(self) -> dict[str, Option]:
        return {} if self.merges else {"merge": False}

    def perform(self, context: TaskContext) -> Result:
        base, paths = worktrees.find_base(self.workspace(context), merges=self.merges)
        if paths and not self.has_start:
            what = "untracked" if self.merges else "uncommitted changes to"
            warn(context, [f"no worktree has the {what} {merging.short_list(paths)}"])
        return Result(COMPLETED, {"base": asdict(base)})


@dataclass(frozen=True, kw_only=True)
class AddWorktree(_OnWorktrees):
    base: WorktreeBase
    branch: str | None = None
    start: str | None = None
    if_exists: IfExists = "fail"
    # These two tell what this run has done with the branch, and are no part of the step.
    replaces: Worktree | None = None
    builds_on_own: bool = False

    def options(self) -> dict[str, Option]:
        return {"base": self.base, "branch": self.branch, "from": self.start}

    def perform(self, context: TaskContext) -> Result:
        run_id, workspace = context.notes.run_id, self.workspace(context)
        # An item that is tried again does not get the branch that keeps its last try.
        run = f"{run_id} {context.generation}" if context.generation else run_id
        goes_on = self.builds_on_own and self.if_exists == "fail"
        if_exists = "continue" if goes_on else self.if_exists
        wanted = WantedBranch(self.branch, self.start, if_exists, self.replaces)
        tree = worktrees.add(workspace, self.base, run, context.address, wanted)
        replaced = {"removed": self.replaces.folder} if self.replaces else {}
        if not tree:
            _tell(context, f'skipped, since the branch "{self.branch}" exists')
            return Result(COMPLETED, {"exists": self.branch, **replaced})
        return Result(COMPLETED, {"added": asdict(tree), **replaced})


def _tell(context: TaskContext, news: str) -> None:
    message = context.mask(f"{context.address.rpartition('/')[0]}: {news}")
    log(logging.INFO, message)
    context.link.reporter.note(logging.INFO, message)


@dataclass(frozen=True, kw_only=True)
class MergeWorktree(_OnWorktrees):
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


def _sign_in(context: TaskContext, clone: Workspace) -> dict[str, str]:
    """The forge's token, which no task has at hand. `deploy.git.token` comes first."""
    forge = None if clone.env.get(pushing.TOKEN) else context.step_env.forge
    if forge and (token := find_token(forge, context)):
        return git_sign_in(forge, token, clone.env)
    return {}


class LeaveOnBranch(MergeWorktree):
    """For an item that has finished, and whose work is not to be merged."""

    def options(self) -> dict[str, Option]:
        return {**super().options(), "merge": False}

    def perform(self, context: TaskContext) -> Result:
        workspace, tree = self.workspace(context), self.tree
        other = worktrees.other_branch(workspace, tree)
        sign_in = _sign_in(context, workspace) if tree.base.is_in_clone else {}
        has_work = worktrees.leave_on_branch(workspace, tree, self.label, sign_in)
        output = {"removed": tree.folder}
        if has_work:
            where = "pushed to" if tree.base.is_in_clone else "on"
            _tell(context, f'its work is {where} "{tree.branch}"')
            output["unmerged"] = tree.branch
        elif not other:
            _tell(context, "it changed nothing, so it has no branch")
        if other:
            warn(
                context, [f'its steps switched to "{other}", and that work stays there']
            )
            output |= {"unmerged": other, "branch": other}
        return Result(COMPLETED, output)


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
        return Result(COMPLETED, asdict(before) if before else {})


@dataclass(frozen=True, kw_only=True)
class SetAside(ProjectAction):
    kind = ActionKind.SET_ASIDE

    commit: str
    files: str
    staged: str | None
    label: str

    def options(self) -> dict[str, Option]:
        return {"commit": self.commit, "files": self.files, "label": self.label}

    def perform(self, context: TaskContext) -> Result:
        before = set_aside.CheckoutSnapshot(self.commit, self.files, self.staged)
        key = f"{context.notes.run_id} {context.address}"
        branch = set_aside.set_aside(self.workspace(context), before, self.label, key)
        return Result(COMPLETED, {"branch": branch} if branch else {})
