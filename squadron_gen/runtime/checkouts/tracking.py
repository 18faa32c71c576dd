"""Follow the checkout through one pass, and stop a step that would write elsewhere."""

import os
import shlex
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json
from squadron_gen.lifecycle.documents.slices import integration_branch
from squadron_gen.lifecycle.git import describe_branch
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.actions.commands import Command
from squadron_gen.runtime.actions.dispatches import Phase
from squadron_gen.runtime.actions.python_calls import PythonCall
from squadron_gen.runtime.actions.questions import Question
from squadron_gen.runtime.checkouts import git_commands
from squadron_gen.runtime.checkouts.claims import Claim, Claims
from squadron_gen.runtime.checkouts.state import (
    CheckoutState,
    Switch,
    read_branches,
    root_of,
    switches,
)
from squadron_gen.runtime.control_flow import StepFailed
from squadron_gen.runtime.module_facts import ModuleFacts
from squadron_gen.runtime.place import WRITING, Place
from squadron_gen.runtime.result import FAILED, Result
from squadron_gen.runtime.task_context import Action

_MOST_FOLDERS = 12


class Checkout:
    """For a session that does no real work. It notes only the pipeline's folder."""

    home = ""

    def open(self, place: Place) -> None:
        self.home = place.cwd

    def check(self, action: Action, place: Place) -> None:
        """Raises StepFailed if the action must not be carried out here."""

    @contextmanager
    def used_by(self, action: Action, place: Place) -> Iterator[None]:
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

    def open(self, place: Place) -> None:
        super().open(place)
        self._start = place.start
        left = self._stored
        self._state = left if left and left.folder == self.home else self._read([])
        if root := root_of(place.folder()):
            try:
                with (claims := Claims(root, self._run)).locked():
                    self._meet_other_runs(claims, place.folder())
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
        is_there = Place(self._start).folder(self.home).is_dir()
        latest = [*dict.fromkeys([*folders, *self._facts.folders])][:_MOST_FOLDERS]
        branches = read_branches(self._start, [self.home, *latest])
        return CheckoutState(self.home if is_there else None, branches)

    def check(self, action: Action, place: Place) -> None:
        home = Place(self._start).folder(self.home)
        if self._state.folder is not None and not home.is_dir():
            raise _stop(f"{home} is gone; if it has moved, resume with --cwd DIR")
        root = root_of(folder := place.folder(_folder_of(action, place)))
        is_switching = root and _switches(action, folder)
        if (
            root
            and is_switching
            and (refusal := Claims(root, self._run).refusal_to_switch())
        ):
            raise _stop(refusal)
        if not action.kind.has(Trait.CHECKS_BRANCH) and _writes(action, place):
            with self._lock:
                switch = self._switch_under(action, place)
            if switch:
                raise _stop(f"{switch}; switch back, and resume")

    def _switch_under(self, action: Action, place: Place) -> Switch | None:
        # While another step is running, a switch may be its doing.
        if self._running:
            return None
        own = root_of(place.folder(_folder_of(action, place)))
        left = {
            name: branch
            for name, branch in self._state.branches.items()
            if root_of(Place(self._start).folder(name)) == own
        }
        return next(switches(self._start, left), None)

    @contextmanager
    def used_by(self, action: Action, place: Place) -> Iterator[None]:
        # A worktree is the run's own, and its merge checks both branches.
        if place.moves:
            yield
            return
        with self._lock:
            is_in_doubt = action.kind.has(Trait.CHECKS_BRANCH) and bool(
                self._switch_under(action, place)
            )
            self._running += 1
        try:
            yield
            is_in_doubt = False
        finally:
            with self._lock:
                self._running -= 1
                left = self._state.branches
                now = self._read([_folder_of(action, place), place.cwd, *left])
                # Then a switch was somebody else's, and the next write has to see it.
                if is_in_doubt or not _may_switch(action, place):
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
                    f"{Place(self._start).folder(name)} went from {describe_branch(left[name])}"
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


def _folder_of(action: Action, place: Place) -> str:
    return action.cwd or place.cwd


def _agent_writes(action: Action, place: Place) -> bool:
    if not isinstance(action, Question | Phase):
        return False
    has_tools = isinstance(action, Question) and bool(action.tools)
    return has_tools or (action.permissions or place.permissions or "edit") in WRITING


def _writes(action: Action, place: Place) -> bool:
    if isinstance(action, Command):
        return git_commands.writes(action.script)
    commits = (
        action.kind.has(Trait.COMMITS | Trait.CHECKS_BRANCH)
        or action.kind is ActionKind.DEVLOG
    )
    return commits or _agent_writes(action, place)


def _switches(action: Action, folder: Path) -> bool:
    if isinstance(action, Command):
        return git_commands.switches_in(folder, action.script)
    return action.kind.has(Trait.SWITCHES)


def _may_switch(action: Action, place: Place) -> bool:
    return (
        isinstance(action, Command | PythonCall)
        or action.kind.has(Trait.SWITCHES)
        or action.kind is ActionKind.SQUASH
        or _agent_writes(action, place)
    )
