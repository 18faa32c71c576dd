"""See that each pass of a deployed run has the files that the last one left."""

import logging
import shlex
import socket
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.common.exposure import WRITTEN_FILES
from squadron_gen.common.files import replace_file
from squadron_gen.common.folders import root_of, state_dir
from squadron_gen.common.values import Json, text_at
from squadron_gen.lifecycle.git.secret_scan import Scanner, SecretFound, in_words
from squadron_gen.lifecycle.git.worktrees import CLONES, located
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.hosting.worker.clones import REFS, Clone, contents
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import (
    Addressed,
    CloneState,
    FolderRecord,
    Kind,
    Numbered,
    Records,
    SavedRecord,
    result_from_json,
)
from squadron_gen.runtime.session.changes import trees_in
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.output import log
from squadron_gen.runtime.task.unshown_files import restore_written, written_keys
from squadron_gen.runtime.values.result import Result

N = TypeVar("N", bound=Numbered)


def _last(journal: Journal, kind: Kind[N]) -> N | None:
    return max(journal.every(kind), key=lambda r: r["address"], default=None)


class CloneSource(NamedTuple):
    """With a commit, that is the place to start. Otherwise it is the branch's head."""

    url: str
    branch: str | None = None
    commit: str | None = None
    # The folder to work in, within the repository.
    prefix: str = ""


class WorkspaceSync:
    """For a fixed directory, which keeps its files unless the next worker is elsewhere."""

    def __init__(
        self, journal: Journal, run: str, turn: int, env: Mapping[str, str]
    ) -> None:
        self._journal, self._run, self._turn, self._env = journal, run, turn, env
        self.folder = Path.cwd()

    def open(self, *, accept_loss: bool) -> None:
        left = _last(self._journal, Records.FOLDER)
        here = socket.gethostname(), str(state_dir())
        if left and (left["host"], left.get("state_folder", here[1])) != here:
            self._take_over_written(left)
        if not left or left["host"] == socket.gethostname() or accept_loss:
            return
        where = f"{self.folder} on {left['host']}"
        if left["contents"] is None:
            log(logging.WARNING, f"Earlier steps ran in {where}, another machine.")
        elif left["contents"] != contents(self.folder, self._env):
            raise UserError(
                f"earlier steps left their work in {where}, and this machine's copy"
                " differs. Resume on that worker, or go on with these files:"
                f" squadron resume {self._run} --accept-changes"
            )

    def _take_over_written(self, left: FolderRecord) -> None:
        """Only once, since a pass that was killed here has left newer lists."""
        marker = state_dir() / WRITTEN_FILES / self._run / f"after-{left['address']}"
        if not marker.exists():
            restore_written(self._run, self._fixed_checkout(), left.get("written", {}))
            replace_file(marker, b"")

    def _fixed_checkout(self) -> dict[str, Workspace]:
        return {"": Workspace(root_of(self.folder) or self.folder, self._env)}

    def watch(self, context: TaskContext) -> None:
        """What a step in these surroundings knows as a secret is never saved."""

    def begin(self) -> None:
        """Steps are about to change the files."""

    def after_step(self, result: Result, *, may_write: bool) -> bool:
        """Before its record is written. True if all that it did to the files is safe."""
        return False

    def save(self) -> None:
        found = contents(self.folder, self._env)
        self._journal.put(
            Records.FOLDER,
            self._turn,
            host=socket.gethostname(),
            contents=found,
            written=written_keys(self._run, self._fixed_checkout(), with_ignored=True),
            state_folder=str(state_dir()),
        )

    @property
    def saved_ref(self) -> str | None:
        """The ref on the remote that holds the run's work, if one does."""
        saved = _last(self._journal, Records.SAVED)
        return f"{REFS}{self._run}" if saved and saved["commit"] else None

    def finish(self, is_over: Callable[[str], bool]) -> None:
        """The run has ended for good. `is_over` says the same of another run."""

    def close(self) -> None:
        """The pass has ended."""


class CloneSync(WorkspaceSync):
    """For a clone that the run has to itself, and that is saved to the remote."""

    def __init__(
        self,
        journal: Journal,
        run: str,
        turn: int,
        env: Mapping[str, str],
        source: CloneSource,
        *,
        may_push: bool,
        flow: str = "",
    ) -> None:
        super().__init__(journal, run, turn, env)
        self._source, self._may_push = source, may_push
        # The same path in every pass, since outputs and agents' sessions hold paths.
        self._tree = Clone(state_dir() / CLONES / run, env, flow)
        self._marker = self._tree.folder / ".git" / "squadron-pass"
        self.folder = self._tree.folder / source.prefix
        self._is_dispensable = False
        self._lock = threading.Lock()
        # One for each set of secrets that the run's pipelines declare.
        self._contexts: dict[object, TaskContext] = {}
        # The files that are left out, and that `setup` made or a warning has named.
        self._accounted_for: set[str] = set()

    def open(self, *, accept_loss: bool) -> None:
        here = self._marker.read_text() if self._marker.exists() else None
        # A pass that could not save has left its clone, which is the newest there is.
        last = _last(self._journal, Records.CLONE)
        if not last or here != str(last["address"]):
            self._clone(accept_loss=accept_loss)
        self._marker.write_text(str(self._turn))
        self._journal.put(Records.CLONE, self._turn)

    def _clone(self, *, accept_loss: bool) -> None:
        journal, source, tree = self._journal, self._source, self._tree
        saved = _last(self._journal, Records.SAVED)
        covered = set(saved["covers"] if saved else ())
        lost = [_step(r) for key, r in _unsaved(journal).items() if key not in covered]
        # A container leaves nothing in the tree but what its steps did.
        lost += [
            record["address"]
            for record in journal.current(Records.CONTAINER).values()
            if any(each.startswith(f"{record['address']}/") for each in lost)
        ]
        if lost and not accept_loss:
            raise self._loss(f'the work of "{lost[0]}" was never saved')
        tree.remove()
        self._is_dispensable = True
        tree.clone(source.url)
        if not (base := journal.get(Records.BASE, 1)):
            branch, commit = (
                (None, source.commit)
                if source.commit
                else tree.branch_head(source.branch)
            )
            base = journal.put(Records.BASE, 1, branch=branch, commit=commit)
        tree.start_at(base["commit"], base["branch"])
        try:
            if saved and saved["state"]:
                tree.restore(saved["state"], self._run, saved["commit"])
                checkouts = self._checkouts(saved["state"])
                restore_written(self._run, checkouts, saved.get("written", {}))
        except UserError as error:
            if not accept_loss:
                raise self._loss(f"the saved work is out of reach: {error}") from None
            tree.remove_worktrees()
            tree.start_at(base["commit"], base["branch"])
            lost = [_step(record) for record in _done(journal).values()]
            journal.append(Records.SAVED, state=None, commit=None, covers=[])
        redo_lost_work(journal, lost)

    def _checkouts(self, state: CloneState) -> dict[str, Workspace]:
        names = (each["folder"] for each in state.get("worktrees", ()))
        folders = {"": self._tree.folder, **{name: located(name) for name in names}}
        return {name: Workspace(folder, self._env) for name, folder in folders.items()}

    def watch(self, context: TaskContext) -> None:
        step_env = context.step_env
        key = (
            *step_env.secrets.items(),
            step_env.masked,
            step_env.homes,
            context.notes.mask_tag,
        )
        self._contexts.setdefault(key, context)

    def begin(self) -> None:
        self._is_dispensable = False
        # If the clone is in no state to be read, the first save says so.
        with suppress(UserError):
            self._accounted_for = set(self._tree.left_out(self._scanner()))

    def _scanner(self) -> Scanner:
        secrets: dict[str, str] = {}
        for context in list(self._contexts.values()):
            # A secret that cannot be loaded has reached no step.
            with suppress(UserError):
                for name, value in context.all_secrets().items():
                    is_taken = secrets.get(name, value) != value
                    secrets[f"{name}.{len(secrets)}" if is_taken else name] = value
        base = self._journal.get(Records.BASE, 1)
        assert base
        return self._tree.scanner(secrets, base["commit"])

    def _report(self, left_out: Mapping[str, str]) -> None:
        if new := {p: v for p, v in left_out.items() if p not in self._accounted_for}:
            self._accounted_for |= new.keys()
            log(
                logging.WARNING,
                f"Left out of the saved work, since {in_words(new)}. After a gate the"
                ' run has a new clone, so "setup" should make such a file.',
            )

    def _mentioned(self, latest: Json) -> list[str]:
        """What reviewers, checks and gates saw, which later steps compare with."""
        notes = [r["result"].get("notes") for r in self._journal.every(Records.STEP)]
        ids = (
            text_at(n, f"review.{key}")
            for n in (*notes, latest)
            for key in ("sha", "tree")
        )
        snapshots = trees_in(self._journal) if self._may_push else ()
        return [*filter(None, ids), *snapshots]

    def _loss(self, cause: str) -> UserError:
        return UserError(
            f"{cause}\nA new clone lacks those files, so the run stops here. To run the"
            f" steps that made them again: squadron resume {self._run} --accept-changes"
        )

    def after_step(self, result: Result, *, may_write: bool) -> bool:
        if may_write and self._may_push:
            self._save(dict(result.notes))
        return self._may_push or not may_write

    def save(self) -> None:
        self._save(None)
        self._push_unmerged()
        self._is_dispensable = True

    def _push_unmerged(self, others: Sequence[str] = ()) -> None:
        """The clone is thrown away, and so is its saved state once the run has completed."""
        branches = [*others] + [
            text_at(result_from_json(step["result"]).output, "branch")
            for step in self._journal.every(Records.STEP)
            if step["type"] in (ActionKind.WORKTREE, ActionKind.SET_ASIDE)
        ]
        if not any(branches):
            return
        if not self._may_push:
            log(logging.WARNING, 'Unmerged work is not kept, since "saveWork" is off.')
            return
        pushed = self._tree.push_unmerged(branches, self._run, self._scanner())
        for branch, ref in pushed.items():
            command = shlex.join(["git", "fetch", "origin", f"{ref}:{branch}"])
            log(logging.WARNING, f'To get the unmerged work on "{branch}": {command}')

    def _save(self, notes: Json) -> None:
        with self._lock:
            # First, since a step that ends meanwhile may have changed the tree since.
            covers, earlier = list(_unsaved(self._journal)), _last(
                self._journal, Records.SAVED
            )
            try:
                scanner = self._scanner()
                state, left_out = self._tree.state(self._mentioned(notes), scanner)
                commit = self._pushed(state, earlier, scanner)
                checkouts = self._checkouts(state)
                written = written_keys(self._run, checkouts, with_ignored=False)
            except SecretFound as found:
                raise SecretFound(
                    f"the run's work is not saved, since {found}. Its clone stays in"
                    f" {self._tree.folder} on {socket.gethostname()}; take it out there"
                    " and resume, or start a new run"
                ) from None
            except UserError as error:
                raise UserError(f"the working tree cannot be saved: {error}") from None
            self._report(left_out)
            is_same = earlier and (earlier["state"], earlier["covers"]) == (
                state,
                covers,
            )
            if not (earlier and is_same and earlier.get("written", {}) == written):
                self._journal.append(
                    Records.SAVED,
                    state=state,
                    commit=commit,
                    covers=covers,
                    written=written,
                )

    def _pushed(
        self, state: CloneState, earlier: SavedRecord | None, scanner: Scanner
    ) -> str | None:
        """The commit on the remote that holds this state, if it needs one."""
        base = self._journal.get(Records.BASE, 1)
        assert base
        if earlier and state == earlier["state"]:
            return earlier["commit"]
        if not self._tree.holds_work(state, base["commit"]):
            return None
        if not self._may_push:
            raise UserError('it has changes, and "saveWork" is off')
        before = earlier["commit"] if earlier else None
        return self._tree.push(state, self._run, before, scanner)

    def _unpushed_branches(self) -> list[str]:
        base = self._journal.get(Records.BASE, 1)
        assert base
        # A merge may have deleted the branch of a pull request.
        proposed = (
            text_at(result_from_json(step["result"]).output, "commit")
            for step in self._journal.every(Records.STEP)
            if step["type"] == ActionKind.PULL_REQUEST
        )
        return self._tree.unpushed_branches([base["commit"], *filter(None, proposed)])

    def finish(self, is_over: Callable[[str], bool]) -> None:
        self._push_unmerged(self._unpushed_branches() if self._may_push else ())
        self._is_dispensable = True
        # A run that is cancelled while it waits has no process to tidy up after it.
        for run in self._tree.saved_runs() if self._may_push else ():
            if run == self._run or is_over(run):
                self._tree.discard(run)

    def close(self) -> None:
        if self._is_dispensable:
            self._tree.remove()


def _done(journal: Journal) -> Mapping[str, Addressed]:
    """What has left work in the tree: finished steps, and agents that wait at a call."""
    waiting = {
        key: stop
        for key, stop in journal.current(Records.SPEND).items()
        if "call" in stop and not journal.get(Records.STEP, _step(stop))
    }
    return {**journal.current(Records.STEP, Records.CONTAINER), **waiting}


def _unsaved(journal: Journal) -> Mapping[str, Addressed]:
    """The part of `_done` that is safe only if the last save names it."""
    steps = journal.current(Records.STEP)
    return {
        key: record
        for key, record in _done(journal).items()
        if record["kind"] != "container"
        and not (key in steps and steps[key].get("is_saved"))
    }


def _step(record: Addressed) -> str:
    return record["address"].partition("!")[0]


def redo_lost_work(journal: Journal, lost: list[str]) -> None:
    """The gates behind it ask again: their answers were about work that is gone."""
    times = [r["at"] for r in _done(journal).values() if _step(r) in lost]
    gates = journal.current(Records.GATE).values() if times else ()
    journal.void([*lost, *(g["address"] for g in gates if g["at"] > min(times))])
