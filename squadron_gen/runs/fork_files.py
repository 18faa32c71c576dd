"""Give a fork the files as they were before its first step, from the run's snapshots."""

import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, cast
from urllib.parse import unquote

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json, dig
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git import run_change, worktrees
from squadron_gen.lifecycle.git.merging import short_list
from squadron_gen.lifecycle.git.snapshots import Snapshots
from squadron_gen.lifecycle.git.worktrees import WantedBranch, WorktreeBase
from squadron_gen.lifecycle.run_start import RunStart
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import (
    Addressed,
    Records,
    SnapshotRecord,
    StepRecord,
    result_from_json,
)
from squadron_gen.runtime.session.changes import WORKTREE, worktree_name
from squadron_gen.runtime.values import addresses

_START_FIELDS = (
    *("root", "tree", "obstacle", "commit", "began"),
    *("is_crowded", "outputs", "only_staged"),
)


class ForkedFiles(NamedTuple):
    launch: Launch
    # The first snapshots, so that the reused steps' work is part of the fork's change.
    starts: list[dict[str, Json]]
    # The records to reuse, which name the fork's own checkout.
    kept: Sequence[Addressed]


class StartEarlier(UserError):
    """The files before a step cannot be told, but those before an earlier one may be."""

    def __init__(self, reason: str, step_id: str) -> None:
        super().__init__(f'{reason}. Fork from "{step_id}"')
        self.reason, self.step_id = reason, step_id


class _Snapshot(NamedTuple):
    at: float
    tree: str


def files_for_fork(
    old: Journal,
    launch: Launch,
    kept: Sequence[Addressed],
    step_id: str,
    warn: Callable[[str], None],
) -> ForkedFiles:
    """If later steps have changed the files, the fork gets a worktree, and they stay."""
    reused = {record["nonce"] for record in kept}
    steps = old.every(Records.STEP)
    _refuse_open_worktree([step for step in steps if step["nonce"] in reused], step_id)
    starts = _starts(old, launch)
    home = starts[0] if starts and starts[0]["tree"] else None
    _warn_of_other_files(steps, reused, home["root"] if home else None, warn)
    inherited = [_fields_of(start) for start in starts]
    if not home:
        return ForkedFiles(launch, inherited, kept)
    workspace = _workspace(home, launch)
    history = _History(old, home, reused, workspace)
    with run_change.snapshots_of(workspace) as snapshots:
        wanted = history.files_before(step_id, snapshots)
        if wanted in (history.last_tree, history.now):
            inherited[0]["tree"] = history.start_with_later_edits(snapshots)
            return ForkedFiles(launch, inherited, kept)
    folder = _check_out(workspace, history.commit, wanted)
    warn(
        f'the files have changed since "{step_id}" began, so the fork works in {folder},'
        " a git worktree that has them as they were. It lacks what git ignores, and"
        " stays until you remove it with `git worktree remove`"
    )
    inherited[0]["root"] = name = worktree_name(folder)
    moved = [
        (
            cast(Addressed, {**each, "root": name})
            if each.get("root") == home["root"]
            else each
        )
        for each in kept
    ]
    original = launch.worktree[0] if launch.worktree else str(workspace.folder)
    launch = replace(launch, worktree=[original, str(folder)])
    return ForkedFiles(launch, inherited, moved)


def earlier_start(
    old: Journal, launch: Launch, kept: Sequence[Addressed], step_id: str
) -> str | None:
    """The step that `files_for_fork` would name in a refusal. This makes no worktree."""
    reused = {record["nonce"] for record in kept}
    steps = [step for step in old.every(Records.STEP) if step["nonce"] in reused]
    starts = _starts(old, launch)
    try:
        _refuse_open_worktree(steps, step_id)
        if starts and starts[0]["tree"]:
            workspace = _workspace(starts[0], launch)
            history = _History(old, starts[0], reused, workspace)
            with run_change.snapshots_of(workspace) as snapshots:
                history.files_before(step_id, snapshots)
    except StartEarlier as refusal:
        return refusal.step_id
    return None


def _top_level_step(address: str) -> str:
    return unquote(addresses.without_counts(address).partition("/")[0])


def _starts(old: Journal, launch: Launch) -> list[SnapshotRecord]:
    """The first is that of the checkout which the run began in."""
    own = worktree_name(Path(launch.worktree[1])) if launch.worktree else None
    return [
        each
        for each in old.every(Records.SNAPSHOT)
        if each["moment"] == "start"
        and (each["root"] == own or not each["root"].startswith(WORKTREE))
    ]


def _fields_of(start: SnapshotRecord) -> dict[str, Json]:
    return {key: cast(Json, v) for key, v in start.items() if key in _START_FIELDS}


def _workspace(start: SnapshotRecord, launch: Launch) -> Workspace:
    root = Path(
        launch.worktree[1] if launch.worktree else Path(launch.cwd, start["root"])
    )
    if not (root := root.resolve()).is_dir():
        raise UserError(f"the run worked in {root}, which is gone; start a new run")
    first = RunStart(
        root=str(root),
        tree=start["tree"] or "",
        commit=start["commit"],
        began=start["began"],
        is_crowded=start["is_crowded"],
        output_files=frozenset(start.get("outputs", ())),
    )
    return Workspace(root, git.without_locations(os.environ), start=first)


def _refuse_open_worktree(kept: Sequence[StepRecord], step_id: str) -> None:
    ours = (step for step in kept if step["type"] == ActionKind.WORKTREE)
    outputs = {
        step["address"]: result_from_json(step["result"]).output for step in ours
    }
    removed = {dig(output, "removed") for output in outputs.values()}
    for address, output in outputs.items():
        if (folder := dig(output, "added.folder")) and folder not in removed:
            raise StartEarlier(
                f'"{step_id}" ran while the run had worktrees open, which a fork cannot'
                " share",
                _top_level_step(address),
            )


def _warn_of_other_files(
    steps: Sequence[StepRecord],
    reused: set[str],
    home: str | None,
    warn: Callable[[str], None],
) -> None:
    later = {
        f'"{step["address"]}"': None
        for step in steps
        if step["nonce"] not in reused
        and ActionKind(step["type"]).has(Trait.WRITES)
        and not (home and step.get("root", "").startswith(WORKTREE))
        and not (home and step.get("root") == home)
    }
    if later:
        warn(
            "a fork does not rewind files that the run has no snapshot of: it starts with"
            f" whatever {short_list(list(later))} did to them in the first run"
        )


@dataclass
class _History:
    """What the journal tells of one checkout, on both sides of the fork's first step."""

    journal: Journal
    start: SnapshotRecord
    reused: set[str]
    workspace: Workspace

    def __post_init__(self) -> None:
        self._name = self.start["root"]
        every = self.journal.every(Records.STEP)
        steps = [step for step in every if step.get("root") == self._name]
        self._kept = [step for step in steps if step["nonce"] in self.reused]
        self._moment = max(each["at"] for each in (self.start, *self._kept))
        current = {r["nonce"] for r in self.journal.current(Records.STEP).values()}
        # A try that failed earlier, and was voided, is part of what the fork builds on.
        self._later = [
            step
            for step in steps
            if step["nonce"] not in self.reused
            and (step["at"] > self._moment or step["nonce"] in current)
        ]
        self.now = run_change.tree_now(self.workspace)
        ended = max(each["at"] for each in (self.start, *steps))
        self.last_tree = self._left_after(ended) or self.now

    def _left_after(self, ended: float) -> str | None:
        """The files as the run left them. A run that was killed has no such snapshot."""
        rests = list(self._at_rest())
        if later := [each for each in rests if each.at > ended]:
            return later[0].tree
        # A pass that leaves the files as they were records no snapshot.
        ends = self.journal.every(Records.END)
        if any(end["at"] > ended and "status" in end for end in ends):
            return rests[-1].tree if rests else self.start["tree"]
        return None

    def _at_rest(self) -> Iterator[_Snapshot]:
        for each in self.journal.every(Records.SNAPSHOT):
            is_ours = (each["root"], each["moment"]) == (self._name, "rest")
            if is_ours and each["tree"]:
                yield _Snapshot(each["at"], each["tree"])

    @property
    def commit(self) -> str | None:
        commit = self.start["commit"]
        for step in self._kept:
            commit = step.get("head") or [commit, *step.get("commits", ())][-1]
        first = self._later[0] if self._later else None
        return (first.get("head_before") if first else None) or commit

    def files_before(self, step_id: str, snapshots: Snapshots) -> str:
        """A plain command takes no snapshot, so the nearest on each side have to tell."""
        before, unseen = self._last_before()
        after, is_exact = self._first_after()
        if is_exact:
            return after
        differences = snapshots.differences(before, after)
        written = {path for step in self._kept for path in step.get("wrote", ())}
        if not unseen:
            own = {path: differences[path].new for path in written & differences.keys()}
            return snapshots.tree_with(before, own)
        written |= {path for step in self._later for path in step.get("wrote", ())}
        root = self.workspace.folder
        is_mixed = any(step["at"] < self._moment for step in self._later)
        if doubtful := [
            path
            for path in differences.keys() - written
            if is_mixed or run_change.written_since(root, path, self._moment)
        ]:
            raise StartEarlier(
                f"the run has no snapshot of {short_list(sorted(doubtful))} from just"
                f' before "{step_id}", since none is taken around a plain command',
                _top_level_step(unseen[0]["address"]),
            )
        return after

    def _last_before(self) -> tuple[str, list[StepRecord]]:
        """With the reused steps since, which may have changed any file."""
        tree, unseen = self.start["tree"] or "", list[StepRecord]()
        first_later = min((step["at"] for step in self._later), default=self._moment)
        for step in self._kept:
            if "tree" in step and step["at"] <= first_later:
                tree, unseen = step["tree"], []
            elif _may_edit(step):
                unseen.append(step)
        return tree, unseen

    def _first_after(self) -> tuple[str, bool]:
        """And whether no step that may have changed a file came in between."""
        is_exact = all(step["at"] > self._moment for step in self._later)
        first = self._later[0]["at"] if self._later else float("inf")
        gates = [
            gate["tree"]
            for gate in self.journal.every(Records.GATE)
            if gate.get("root") == self._name and gate.get("tree")
            if self._moment < gate["at"] < first
        ]
        for step in self._later:
            if "tree_before" in step:
                return step["tree_before"], is_exact
            if step["type"] == ActionKind.REVIEW and "tree" in step:
                return step["tree"], is_exact
            if gates and is_exact:
                return gates[-1], True
            is_exact = is_exact and not _may_edit(step) and not step.get("wrote")
        return self.last_tree, is_exact

    def start_with_later_edits(self, snapshots: Snapshots) -> str:
        """What people have edited since the run is no part of the fork's change."""
        first = self.start["tree"] or ""
        by_run = snapshots.differences(first, self.last_tree)
        since = snapshots.differences(self.last_tree, self.now).items()
        edits = {path: each.new for path, each in since if path not in by_run}
        return snapshots.tree_with(first, edits)


def _may_edit(step: StepRecord) -> bool:
    """Besides the files that its record lists as Squadron's own."""
    if step["type"] == ActionKind.WORKTREE:
        return step["id"] == "worktree merge"
    return "wrote" not in step and step["type"] != ActionKind.COMMIT


def _check_out(workspace: Workspace, commit: str | None, files: str) -> Path:
    """A worktree at that commit, in which the rest of `files` is uncommitted."""
    if not commit:
        raise UserError(
            "later steps have changed the files, and the worktree in which a fork would"
            " have them as they were needs a repository that has a commit"
        )
    base = WorktreeBase(str(workspace.folder), git.branch(workspace), commit)
    tree = worktrees.add(workspace, base, uuid.uuid4().hex, "fork/", WantedBranch())
    assert tree
    inside = workspace.at(tree.path)
    git.uninterrupted(inside, "read-tree", "--reset", "-u", files)
    git.uninterrupted(inside, "reset", "--quiet")
    return tree.path
