"""Follow the checkout through a run, and stop a step that would write elsewhere."""

import os
import shlex
import subprocess
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.errors import UserError
from squadron_gen.common.folders import root_of
from squadron_gen.common.values import Json
from squadron_gen.lifecycle.documents.slices import integration_branch
from squadron_gen.lifecycle.git import describe_branch, git_commands, kept_trees
from squadron_gen.lifecycle.git.locations import head_mark
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.approvals.module_facts import ModuleFacts
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import (
    ChoiceRecord,
    GateRecord,
    Kind,
    Records,
    StepRecord,
)
from squadron_gen.runtime.session.checkout_claims import Claim, Claims
from squadron_gen.runtime.task.agent import Question
from squadron_gen.runtime.task.context import Action
from squadron_gen.runtime.task.project.dispatch import Phase
from squadron_gen.runtime.task.python import PythonCall
from squadron_gen.runtime.task.shell import Command
from squadron_gen.runtime.values.control_flow import StepFailed
from squadron_gen.runtime.values.environment import WRITING, StepEnvironment
from squadron_gen.runtime.values.result import FAILED, Result

_WITH_CHECKOUT: tuple[Kind[StepRecord | GateRecord], ...] = Records.STEP, Records.GATE
_MOST_FOLDERS = 12
# What git has said, by checkout and `head_mark`.
_BRANCHES: dict[tuple[Path, bytes], str] = {}


class CheckoutState(NamedTuple):
    """Folders are as the pipeline writes them, so that the run's own may move."""

    # The pipeline's `cwd`, or None while there is no such folder.
    folder: str | None
    # For each folder that is in a repository. A detached HEAD is empty text.
    branches: Mapping[str, str]

    def to_json(self) -> Json:
        return {"folder": self.folder, "branches": dict(self.branches)}


class Switch(NamedTuple):
    """A folder that is not on the branch that the run left it on."""

    folder: Path
    left: str
    found: str | None

    def __str__(self) -> str:
        now = (
            "in no repository"
            if self.found is None
            else f"on {describe_branch(self.found)}"
        )
        return f"this run left {self.folder} on {describe_branch(self.left)}, and it is now {now}"


def last_state(journal: Journal) -> CheckoutState | None:
    """Voided records count, since redoing a step does not undo it."""
    records = journal.every(*_WITH_CHECKOUT)
    # A run whose every step has failed may well have been started in the wrong place.
    if all("result" in each and each["result"]["status"] == FAILED for each in records):
        return None
    # An approved tool call may have switched branches before its step has a record.
    every: list[StepRecord | GateRecord | ChoiceRecord] = [
        *records,
        *choices.with_checkout(journal),
    ]
    for record in sorted(every, key=lambda each: each["at"], reverse=True):
        if stored := record.get("checkout"):
            return CheckoutState(stored["folder"], stored["branches"])
    return None


def read_branches(start: str, folders: Iterable[str]) -> dict[str, str]:
    roots = {name: root_of(StepEnvironment(start).folder(name)) for name in folders}
    found = {root: _branch(root) for root in set(roots.values()) if root}
    branches = {name: found[root] for name, root in roots.items() if root}
    return {name: branch for name, branch in branches.items() if branch is not None}


def _branch(root: Path) -> str | None:
    """Each step asks, so git is started only when HEAD has changed."""
    if not (mark := head_mark(root)):
        return _ask_for_branch(root)
    if known := _BRANCHES.get((root, mark)):
        return known
    name = _ask_for_branch(root)
    # Another step may have switched branches meanwhile.
    if name and mark == f"ref: refs/heads/{name}\n".encode():
        _BRANCHES[root, mark] = name
    return name


def _ask_for_branch(root: Path) -> str | None:
    if (name := _git(root, "branch", "--show-current")) != "":
        return name
    # A rebase that has stopped is still on its branch, though HEAD is detached.
    folder = root / (_git(root, "rev-parse", "--git-dir") or "")
    for file in folder.glob("rebase-*/head-name"):
        ref = file.read_text(errors="replace").strip()
        name = ref.removeprefix("refs/heads/") if ref.startswith("refs/") else ""
    return name


def _git(root: Path, *args: str) -> str | None:
    # Not through `run_process`, whose care would cost every step several processes.
    try:
        done = subprocess.run(
            ["git", "-C", root, *args],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.decode(errors="replace").strip()


def switches(start: str, left: Mapping[str, str]) -> Iterator[Switch]:
    found = read_branches(start, left)
    for name, branch in left.items():
        if found.get(name) != branch:
            yield Switch(StepEnvironment(start).folder(name), branch, found.get(name))


class Checkout:
    """For a session that does no real work. It notes only the pipeline's folder."""

    home = ""

    def open(self, step_env: StepEnvironment) -> None:
        self.home = step_env.cwd

    def check(self, action: Action, step_env: StepEnvironment) -> None:
        """Raises StepFailed if the action must not be carried out here."""

    @contextmanager
    def used_by(self, action: Action, step_env: StepEnvironment) -> Iterator[None]:
        """Around an action that is carried out."""
        yield

    def for_record(self) -> dict[str, Json]:
        """What the record of a step or a gate has to say of the checkout."""
        return {}

    def close(self, status: str) -> None:
        """The pass has ended."""


class TrackedCheckout(Checkout):
    """`is_waiting` says whether another run still waits at a gate."""

    def __init__(
        self,
        run: str,
        state: CheckoutState | None,
        facts: ModuleFacts,
        warn: Callable[[str], None],
        is_waiting: Callable[[str], bool],
    ) -> None:
        self._run, self._facts, self._stored = run, facts, state
        self._warn, self._is_waiting = warn, is_waiting
        self._claims: Claims | None = None
        self._running = 0
        self._lock = threading.Lock()

    def open(self, step_env: StepEnvironment) -> None:
        super().open(step_env)
        self._start = step_env.start
        left = self._stored
        self._state = left if left and left.folder == self.home else self._read([])
        if root := root_of(step_env.folder()):
            try:
                with (claims := Claims(root, self._run)).locked():
                    self._meet_other_runs(claims, step_env.folder())
                    claims.take(is_live=True)
                self._claims = claims
            except (OSError, UserError) as error:
                self._warn(f"other runs in this checkout cannot be seen: {error}")

    def _meet_other_runs(self, claims: Claims, home: Path) -> None:
        is_switching = self._facts.switches(home)
        if is_switching and (refusal := claims.refusal_to_switch()):
            raise _stop(refusal)
        branch = self._state.branches.get(self.home)
        for other in (each for each in claims.others() if not each.is_live):
            waits = f"run {other.run} waits in {claims.root}"
            if not self._is_waiting(other.run):
                claims.drop(other.run)
                kept_trees.release(Workspace(claims.root, os.environ), other.run)
            elif is_switching and not self._stored:
                self._warn(
                    f"{waits}, where this one switches branches; it will check its own"
                    " branch when it is resumed"
                )
                if other.switches and branch and branch == other.branch:
                    self._refuse_to_build_on(other, home)

    def _refuse_to_build_on(self, other: Claim, home: Path) -> None:
        """A `branch` step starts from the target, but a command starts from here."""
        if not self._facts.switches(home, by_command=True):
            return
        target = integration_branch(Workspace(home, os.environ))
        if other.branch != target:
            raise _stop(
                f'run {other.run} waits with its work on "{other.branch}", so this one'
                " would build on what nobody has approved. Run"
                f" `git switch {shlex.quote(target)}` first, or answer or cancel that run"
            )

    def _read(self, folders: list[str]) -> CheckoutState:
        """A loop may visit any number of folders, so only the latest are followed."""
        is_there = StepEnvironment(self._start).folder(self.home).is_dir()
        latest = [*dict.fromkeys([*folders, *self._facts.folders])][:_MOST_FOLDERS]
        branches = read_branches(self._start, [self.home, *latest])
        return CheckoutState(self.home if is_there else None, branches)

    def check(self, action: Action, step_env: StepEnvironment) -> None:
        home = StepEnvironment(self._start).folder(self.home)
        if self._state.folder is not None and not home.is_dir():
            raise _stop(f"{home} is gone; if it has moved, resume with --cwd DIR")
        root = root_of(folder := step_env.folder(_folder_of(action, step_env)))
        is_switching = root and _switches(action, folder)
        if (
            root
            and is_switching
            and (refusal := Claims(root, self._run).refusal_to_switch())
        ):
            raise _stop(refusal)
        if not action.kind.has(Trait.CHECKS_BRANCH) and _writes(action, step_env):
            with self._lock:
                switch = self._switch_under(action, step_env)
            if switch:
                raise _stop(f"{switch}; switch back, and resume")

    def _switch_under(self, action: Action, step_env: StepEnvironment) -> Switch | None:
        # While another step is running, a switch may be its doing.
        if self._running:
            return None
        own = root_of(step_env.folder(_folder_of(action, step_env)))
        left = {
            name: branch
            for name, branch in self._state.branches.items()
            if root_of(StepEnvironment(self._start).folder(name)) == own
        }
        return next(switches(self._start, left), None)

    @contextmanager
    def used_by(self, action: Action, step_env: StepEnvironment) -> Iterator[None]:
        # A worktree is the run's own, and its merge checks both branches.
        if step_env.moves:
            yield
            return
        with self._lock:
            is_in_doubt = action.kind.has(Trait.CHECKS_BRANCH) and bool(
                self._switch_under(action, step_env)
            )
            self._running += 1
        try:
            yield
            is_in_doubt = False
        finally:
            with self._lock:
                self._running -= 1
                left = self._state.branches
                now = self._read([_folder_of(action, step_env), step_env.cwd, *left])
                # Then a switch was somebody else's, and the next write has to see it.
                if is_in_doubt or not _may_switch(action, step_env):
                    kept = {name: left.get(name, b) for name, b in now.branches.items()}
                    now = now._replace(branches=kept)
                elif isinstance(action, PythonCall) or (
                    isinstance(action, Command)
                    and not git_commands.switches(action.script)
                ):
                    self._warn_of_switch(left, now)
                self._state = now

    def _warn_of_switch(self, left: Mapping[str, str], now: CheckoutState) -> None:
        """It may be the doing of a script that the command called, or of a person."""
        for name, branch in now.branches.items():
            if left.get(name, branch) != branch:
                self._warn(
                    f"{StepEnvironment(self._start).folder(name)} went from {describe_branch(left[name])}"
                    f" to {describe_branch(branch)} while a command ran; the run goes on there"
                )
                return

    def for_record(self) -> dict[str, Json]:
        return {"checkout": self._state.to_json()}

    def close(self, status: str) -> None:
        if self._claims:
            with self._claims.locked():
                if status == "halted":
                    self._claims.take(
                        is_live=False,
                        branch=self._state.branches.get(self.home),
                        switches=self._facts.switches(self._claims.root),
                    )
                else:
                    self._claims.drop(self._run)


def _stop(error: str) -> StepFailed:
    """No `onError` carries the run past it, and it leaves no record."""
    return StepFailed(Result(FAILED, error=error, stops_run=True))


def _folder_of(action: Action, step_env: StepEnvironment) -> str:
    return action.cwd or step_env.cwd


def agent_writes(action: Action, step_env: StepEnvironment) -> bool:
    if not isinstance(action, Question | Phase):
        return False
    has_tools = isinstance(action, Question) and bool(action.tools)
    return (
        has_tools or (action.permissions or step_env.permissions or "edit") in WRITING
    )


def _writes(action: Action, step_env: StepEnvironment) -> bool:
    if isinstance(action, Command):
        return git_commands.writes(action.script)
    commits = (
        action.kind.has(Trait.COMMITS | Trait.CHECKS_BRANCH)
        or action.kind is ActionKind.DEVLOG
    )
    return commits or agent_writes(action, step_env)


def _switches(action: Action, folder: Path) -> bool:
    if isinstance(action, Command):
        return git_commands.switches_in(folder, action.script)
    return action.kind.has(Trait.SWITCHES)


def _may_switch(action: Action, step_env: StepEnvironment) -> bool:
    return (
        isinstance(action, Command | PythonCall)
        or action.kind.has(Trait.SWITCHES)
        or action.kind is ActionKind.SQUASH
        or agent_writes(action, step_env)
    )
