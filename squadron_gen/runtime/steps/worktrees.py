"""`isolate: worktree`: give each branch of a container a checkout, and merge them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.values import dig
from squadron_gen.lifecycle.git import describe_branch
from squadron_gen.lifecycle.git.merging import short_list
from squadron_gen.lifecycle.git.worktrees import Worktree, WorktreeBase
from squadron_gen.lifecycle.serialisation import from_json
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Records, result_from_json
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.steps.concurrency import Body, Ending
from squadron_gen.runtime.steps.container import Attempt
from squadron_gen.runtime.steps.gate import await_decision
from squadron_gen.runtime.steps.internal_tasks import beside, internal_task
from squadron_gen.runtime.task.project.git import (
    AddWorktree,
    CloseWorktree,
    FindBase,
    MergeWorktree,
)
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.control_flow import Interrupted, StepFailed, Waiting
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.runtime.values.result import COMPLETED, FAILED, Result

Isolate = Literal["worktree"] | None

BASE, _ADD = "worktree base", "worktree add"
_find_base, _add = internal_task(BASE), internal_task(_ADD)
_merge, _close = internal_task("worktree merge"), internal_task("worktree remove")


class Isolation:
    """The worktrees of one container. Without `isolate`, it does nothing.

    Paths come only from journaled results, so they are the same in every pass. A session
    that carries nothing out gives none, and its branches stay where they are.
    """

    def __init__(self, attempt: Attempt, isolate: Isolate) -> None:
        self._id, self._left_out = attempt.id, attempt.unmerged
        self._own = beside(attempt.scope()) if isolate else None
        self._trees: dict[Scope, tuple[Scope, Worktree]] = {}
        # The git branch that a branch's steps moved to, whose work was not merged.
        self.unmerged: dict[Scope, str] = {}
        # The git branch on which the work of a branch that failed stays.
        self.kept: dict[Scope, str] = {}

    def apart(self, branches: Sequence[tuple[Scope, Body]]) -> list[tuple[Scope, Body]]:
        """The branches, each to run in a worktree of the commit that is current now."""
        if not (self._own and branches):
            return list(branches)
        address, journal = self._own.next_address(BASE), self._own.session.journal
        own = [_base_of(scope) for scope, _ in branches]
        # `resume --flagged` voids the bases, so that what is tried again gets a new one.
        if all(own) and not journal.get(Records.STEP, address):
            self._own.count(BASE)
            found = {}
        elif "base" not in (found := _find_base(self._own, FindBase())):
            return list(branches)
        return [
            (scope, self._moved(body, base or from_json(WorktreeBase, found["base"])))
            for (scope, body), base in zip(branches, own, strict=True)
        ]

    def _moved(self, body: Body, base: WorktreeBase) -> Body:
        def run(scope: Scope) -> None:
            outside = beside(scope)
            tree = from_json(Worktree, _add(outside, AddWorktree(base=base))["added"])
            self._trees[scope] = outside, tree
            moves = (*scope.step_env.moves, (base.root, tree.folder))
            scope.step_env = replace(scope.step_env, moves=moves)
            scope.sequence.notes = replace(scope.sequence.notes, since=base.commit)
            body(scope)

        return run

    def _merge(self, scope: Scope, label: str) -> StepFailed | None:
        """Merge a finished branch. A conflict waits for a person, who may leave it out."""
        if scope not in self._trees:
            return None
        outside, tree = self._trees[scope]
        action = MergeWorktree(tree=tree, label=f"{self._id} ({label})")
        while conflicts := (done := _merge(outside, action)).get("conflicts"):
            if not _is_resolved(outside, tree, action.label, conflicts):
                error = f'{action.label} was left on "{tree.branch}" after a conflict'
                # The answer is redone, so that a resume asks again.
                asked = outside.own["worktree conflict"].address
                return StepFailed(Result(FAILED, error=error), [asked])
        if "unmerged" in done:
            self.unmerged[scope] = done["unmerged"]
        return None

    def close(self, scope: Scope, label: str, *, discard: bool = False) -> None:
        """Remove the worktree of a branch that is not to be merged."""
        if self._own:
            self._left_out.add(scope)
        if scope in self._trees:
            outside, tree = self._trees[scope]
            label = f"{self._id} ({label})"
            action = CloseWorktree(tree=tree, label=label, discard=discard)
            if branch := _close(outside, action).get("branch"):
                self.kept[scope] = branch

    def finish(
        self, scope: Scope, label: str, ending: Ending, *, fail_fast: bool
    ) -> Ending:
        """Merge a branch that has ended well. One whose conflict is rejected has failed."""
        if scope.stops.all and not ending:
            self.close(scope, label)
            return None
        failure = ending or self._merge(scope, label)
        if failure and not fail_fast:
            # If it cannot be closed it stays whole, and the other branches go on.
            with suppress(StepFailed):
                self.close(scope, label)
        return failure

    def gather(
        self, scopes: Sequence[Scope], labels: Sequence[str], endings: Sequence[Ending]
    ) -> None:
        """Merge, in written order, branches of which none may fail."""
        for scope, label, ending in zip(scopes, labels, endings, strict=True):
            if failure := self.finish(scope, label, ending, fail_fast=True):
                raise failure


def _base_of(branch: Scope) -> WorktreeBase | None:
    """That of a branch which has a worktree, if the container's bases have been voided."""
    journal = branch.session.journal
    first = addresses.of_step(branch.path.rsplit("/", 2)[0] + "/", BASE, 1)
    record = journal.get(Records.STEP, branch.next_address(_ADD))
    if not (record and journal.generation(first)):
        return None
    base = dig(result_from_json(record["result"]).output, "added.base")
    return from_json(WorktreeBase, base) if base else None


def _is_resolved(scope: Scope, tree: Worktree, label: str, paths: list[str]) -> bool:
    into = describe_branch(tree.base.branch)
    prompt = (
        f"{label} conflicts with {into} in {short_list(paths)}. Both sides are"
        f" intact. Run `git merge {tree.branch}` in {tree.base.root}, resolve it, commit"
        " and approve. Reject to leave that branch unmerged."
    )

    def work(address: str) -> Result:
        question = Gate(address=address, id="worktree conflict", prompt=prompt)
        approved = await_decision(scope, question)["approved"]
        result = Result(COMPLETED, {"approved": approved}, is_approval=approved)
        return scope.announce(address, "gate", result)

    scope.step("worktree conflict", "gate", work)
    return scope.own["worktree conflict"].is_approval


def close_abandoned(root: Scope) -> Waiting | Interrupted | None:
    """As a run completes, remove the worktrees that it kept for a resume."""
    trees, kept = _worktrees_in(root.session.journal)
    scope = beside(root)
    # Innermost first, while the checkout that each was made from is still there.
    for folder, address in sorted(kept.items(), key=lambda p: (-p[1].count("/"), p[1])):
        checkout = trees[folder].base.root
        # Unless that was a worktree too, and has been merged.
        while checkout in trees and checkout not in kept:
            checkout = trees[checkout].base.root
        label = address.rpartition("/")[0]
        action = CloseWorktree(
            tree=trees[folder], label=label, discard=False, cwd=checkout
        )
        try:
            # The failure is reported, and the worktree stays with all that it holds.
            with suppress(StepFailed):
                _close(scope, action)
        except (Waiting, Interrupted) as ending:
            return ending
    return None


def _worktrees_in(journal: Journal) -> tuple[dict[str, Worktree], dict[str, str]]:
    """By folder: all that the run has made, and the address of each that it has kept.

    Voided records count, since redoing a step does not undo it. Those of
    `close_abandoned` do not, so that its replay meets them again.
    """
    trees, kept = {}, {}
    for record in journal.every(Records.STEP):
        if record["type"] == ActionKind.WORKTREE and "/" in record["address"]:
            match result_from_json(record["result"]).output:
                case {"added": added}:
                    tree = from_json(Worktree, added)
                    trees[tree.folder], kept[tree.folder] = tree, record["address"]
                case {"removed": str(folder)}:
                    kept.pop(folder, None)
    return trees, kept
