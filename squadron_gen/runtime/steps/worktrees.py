"""`isolate`: give each branch of a container a checkout, and merge or keep its work."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.editions import FIRST_EDITION
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import ABSENT, Json, dig
from squadron_gen.lifecycle.git import describe_branch, saved_worktrees
from squadron_gen.lifecycle.git.merging import short_list
from squadron_gen.lifecycle.git.worktrees import IfExists, Worktree, WorktreeBase
from squadron_gen.lifecycle.serialisation import from_json
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Records, result_from_json
from squadron_gen.runtime.session.scope import Scope, noting_missing, take_missing
from squadron_gen.runtime.steps.approvers import for_approvers
from squadron_gen.runtime.steps.concurrency import Body, Ending
from squadron_gen.runtime.steps.container import Attempt
from squadron_gen.runtime.steps.gate import await_decision
from squadron_gen.runtime.steps.internal_tasks import beside, internal_task
from squadron_gen.runtime.steps.shipping import ask_before_shipping
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.forge.token import guarded_for
from squadron_gen.runtime.task.project.git import (
    AddWorktree,
    CloseWorktree,
    FindBase,
    LeaveOnBranch,
    MergeWorktree,
)
from squadron_gen.runtime.task.shell import Command
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.control_flow import Interrupted, StepFailed, Waiting
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.runtime.values.result import COMPLETED, FAILED, Result

# Text, or a function that makes it from an item and its position.
PerItem: TypeAlias = str | Callable[[Json, int], str]


@dataclass(frozen=True, kw_only=True)
class Worktrees:
    """The long form of `isolate`: each item's branch, and what becomes of its work."""

    # The name of an item's git branch, and the branch, tag or commit that it starts at.
    branch: PerItem | None = None
    start: PerItem | None = None
    merge: bool = True
    if_exists: IfExists = "fail"
    # A command that runs in each worktree before its steps.
    setup: str | None = None


Isolate = Literal["worktree"] | Worktrees | None

BASE, _ADD, _SETUP = "worktree base", "worktree add", "worktree setup"
_CLOSE = "worktree remove"
_find_base, _add, _set_up = map(internal_task, (BASE, _ADD, _SETUP))
_merge, _close = internal_task("worktree merge"), internal_task(_CLOSE)
_keep = internal_task("worktree keep")
_SETUP_SECONDS = 3600


@dataclass(frozen=True)
class _Names:
    branch: str | None
    start: str | None


class Isolation:
    """The worktrees of one container. Without `isolate`, it does nothing.

    Paths come only from journaled results, so they are the same in every pass. A session
    that carries nothing out gives none, and its branches stay where they are.

    `items` are what the branches are for, and `labels` their names in messages. If they
    `compete`, none is finished until one has been chosen.
    """

    def __init__(
        self,
        attempt: Attempt,
        isolate: Isolate,
        items: Sequence[Json],
        labels: Sequence[str],
        *,
        compete: bool = False,
    ) -> None:
        self._id, self._left_out = attempt.id, attempt.unmerged
        self._own = beside(attempt.scope()) if isolate else None
        self._options = isolate if isinstance(isolate, Worktrees) else Worktrees()
        self._items, self._labels, self._compete = items, labels, compete
        self._names: list[_Names] = []
        self._trees: dict[Scope, tuple[Scope, Worktree]] = {}
        # The git branch that has a finished branch's work, which was not merged.
        self.unmerged: dict[Scope, str] = {}
        # The git branch on which a branch's work stays.
        self.kept: dict[Scope, str] = {}
        # The git branch that was there already, for each branch that did not run.
        self.skipped: dict[Scope, str] = {}

    def apart(
        self,
        branches: Sequence[tuple[Scope, Body]],
        positions: Sequence[int] | None = None,
    ) -> list[tuple[Scope, Body]]:
        """The branches, each to run in a worktree of the commit that is current now.

        `positions` are those of their items, unless they are all there and in order.
        """
        if not (self._own and branches):
            return list(branches)
        address, journal = self._own.next_address(BASE), self._own.session.journal
        own = [_base_of(scope) for scope, _ in branches]
        options = self._options
        action = FindBase(merges=options.merge, has_start=options.start is not None)
        # `resume --flagged` voids the bases, so that what is tried again gets a new one.
        if all(own) and not journal.get(Records.STEP, address):
            self._own.count(BASE)
            found = {}
        elif "base" not in (found := _find_base(self._own, action)):
            return list(branches)
        self._names = self._names or self._name_all()
        bases = [base or from_json(WorktreeBase, found["base"]) for base in own]
        return [
            (scope, self._moved(body, base, position))
            for (scope, body), base, position in zip(
                branches, bases, positions or range(len(branches)), strict=True
            )
        ]

    def _name_all(self) -> list[_Names]:
        """Before any item starts, so that a clash costs no work."""
        names: list[_Names] = []
        # In lower case, since a branch is a file, and not every disk tells the cases apart.
        labels: dict[str, str] = {}
        for position, item in enumerate(self._items):
            label = f"the item {self._labels[position]}"
            with noting_missing():
                branch, start = (
                    each(item, position) if callable(each) else each
                    for each in (self._options.branch, self._options.start)
                )
                if error := take_missing():
                    raise StepFailed.because(f'"{self._id}", {label}: {error}')
            if branch and branch.lower() in labels:
                raise StepFailed.because(
                    f'"{self._id}": {labels[branch.lower()]} and {label} would both work'
                    f' on the branch "{branch}". Give each item a name of its own'
                )
            labels[(branch or "").lower()] = label
            names.append(_Names(branch, start))
        return names

    def _moved(self, body: Body, base: WorktreeBase, position: int) -> Body:
        def run(scope: Scope) -> None:
            outside = beside(scope)
            added = _add(outside, self._adding(outside, base, self._names[position]))
            if "exists" in added:
                self.skipped[scope] = added["exists"]
                return
            tree = from_json(Worktree, added["added"])
            self._trees[scope] = outside, tree
            self._left_out.add(scope)
            moves = (*scope.step_env.moves, (str(base.path), str(tree.path)))
            scope.step_env = replace(scope.step_env, moves=moves)
            notes = scope.sequence.notes
            scope.sequence.notes = replace(notes, since=tree.first_commit)
            self._set_up(outside, beside(scope), tree)
            body(scope)
            # With no merge to keep in order, it need not wait for the other items.
            if not (self._options.merge or self._compete or scope.is_cut_short):
                self._leave_on_branch(scope, self._labels[position])

        return run

    def _adding(self, scope: Scope, base: WorktreeBase, names: _Names) -> AddWorktree:
        earlier, has_finished = _earlier_try(scope, names.branch)
        return AddWorktree(
            base=base,
            branch=names.branch,
            start=names.start,
            if_exists=self._options.if_exists,
            replaces=None if has_finished else earlier,
            builds_on_own=has_finished,
        )

    def _set_up(self, outside: Scope, inside: Scope, tree: Worktree) -> None:
        """A worktree that another worker has saved lacks all that git ignores."""
        session, script = inside.session, self._options.setup
        command = Command(script or "", {}, ABSENT, None, {}, _SETUP_SECONDS)
        is_restored = session.mode.saver and saved_worktrees.is_restored(tree)
        has_run = inside.has_record(_SETUP)
        try:
            if is_restored:
                saved_worktrees.prepare(_context(outside).workspace(None, {}), tree)
            if script:
                _set_up(inside, command)
            if script and is_restored and has_run:
                result = command.perform(
                    guarded_for(command, context := _context(inside))
                )
                if result.status == FAILED:
                    raise UserError(context.mask(str(result.error)))
            if is_restored:
                saved_worktrees.mark_ready(tree)
        except UserError as error:
            message = f'the worktree of "{tree.branch}" cannot be set up again. {error}'
            raise StepFailed(Result(FAILED, error=message, stops_run=True)) from None

    def _leave_on_branch(self, scope: Scope, label: str) -> None:
        outside, tree = self._trees[scope]
        if tree.base.is_in_clone:
            ask_before_shipping(beside(scope), f'push of "{tree.branch}"')
        done = _keep(outside, LeaveOnBranch(tree=tree, label=f"{self._id} ({label})"))
        del self._trees[scope]
        if branch := done.get("unmerged"):
            self.kept[scope] = self.unmerged[scope] = branch

    def _merge(self, scope: Scope, label: str) -> StepFailed | None:
        """Merge a finished branch. A conflict waits for a person, who may leave it out."""
        if scope not in self._trees:
            return None
        if not self._options.merge:
            self._leave_on_branch(scope, label)
            return None
        outside, tree = self._trees[scope]
        action = MergeWorktree(tree=tree, label=f"{self._id} ({label})")
        while conflicts := (done := _merge(outside, action)).get("conflicts"):
            if not _is_resolved(outside, tree, action.label, conflicts):
                error = f'{action.label} was left on "{tree.branch}" after a conflict'
                # The answer is redone, so that a resume asks again.
                asked = outside.own["worktree conflict"].address
                return StepFailed(Result(FAILED, error=error), [asked])
        # The branch's work was joined to the container's before this merge.
        assert self._own
        self._own.prior_work.add_redone(outside.prior_work.redone_at)
        if "unmerged" in done:
            self.unmerged[scope] = done["unmerged"]
        else:
            self._left_out.discard(scope)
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
        if scope.is_cut_short and not ending:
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

    def choose(self, scopes: Sequence[Scope], winner: int | None) -> list[Scope]:
        """Merge one attempt, or none. Returns those whose work is left out."""
        if winner is not None:
            self.gather([scopes[winner]], [self._labels[winner]], [None])
        losers = []
        for position, scope in enumerate(scopes):
            if position != winner and self._own:
                # The first edition deleted them, and its records say so.
                discard = scope.session.launch.edition == FIRST_EDITION
                self.close(scope, self._labels[position], discard=discard)
                losers.append(scope)
        return losers


def _context(scope: Scope) -> TaskContext:
    address, notes = scope.next_address(_SETUP), scope.sequence.notes
    return TaskContext(address, scope.step_env, scope.session.link, notes=notes)


def _earlier_try(scope: Scope, branch: str | None) -> tuple[Worktree | None, bool]:
    """The worktree in which this run last had the branch, and whether it finished there.

    A retry, a new round and `resume --flagged` all come back to an item.
    """
    journal, address = scope.session.journal, scope.next_address(_ADD)
    has_counts = addresses.without_counts(address) != address
    is_again = has_counts or journal.generation(address)
    if not (branch and is_again) or scope.has_record(_ADD):
        return None, False
    tree, has_finished = None, False
    for record in journal.every(Records.STEP):
        if record["type"] == ActionKind.WORKTREE:
            match result_from_json(record["result"]).output:
                case {"added": {"branch": name} as added} if name == branch:
                    tree, has_finished = from_json(Worktree, added), False
                case {"removed": folder} if tree and folder == tree.folder:
                    has_finished = record["id"] != _CLOSE
    return tree, has_finished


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
        f" intact. Run `git merge {tree.branch}` in {tree.base.path}, resolve it, commit"
        " and approve. Reject to leave that branch unmerged."
    )

    def work(address: str) -> Result:
        question = Gate(address=address, id="worktree conflict", prompt=prompt)
        approved = await_decision(scope, for_approvers(scope, question))["approved"]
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
    trees, kept = dict[str, Worktree](), dict[str, str]()
    for record in journal.every(Records.STEP):
        if record["type"] == ActionKind.WORKTREE and "/" in record["address"]:
            match result_from_json(record["result"]).output:
                case {"added": added, **more}:
                    kept.pop(str(more.get("removed")), None)
                    tree = from_json(Worktree, added)
                    trees[tree.folder], kept[tree.folder] = tree, record["address"]
                case {"removed": str(folder)}:
                    kept.pop(folder, None)
    return trees, kept
