"""Follow what a run changes in each of its checkouts, with snapshots in the journal."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.errors import UserError
from squadron_gen.common.folders import root_of
from squadron_gen.common.hashing import fingerprint
from squadron_gen.common.limits import MIB
from squadron_gen.common.output_files import output_files
from squadron_gen.common.values import Json, text_at
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git import (
    conversions,
    kept_trees,
    made_commits,
    patches,
    run_change,
    staging,
)
from squadron_gen.lifecycle.git.file_kinds import is_scratch_file
from squadron_gen.lifecycle.git.patch_secrets import without_keys
from squadron_gen.lifecycle.git.run_change import Change, path_key
from squadron_gen.lifecycle.git.secret_scan import masked
from squadron_gen.lifecycle.run_start import RunStart
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Records, SnapshotRecord, StepRecord
from squadron_gen.runtime.session.checkout import agent_writes
from squadron_gen.runtime.session.patch_store import PatchStore
from squadron_gen.runtime.task.by_hand import WorkByHand
from squadron_gen.runtime.task.context import Action, RunChannel, TaskContext
from squadron_gen.runtime.task.project.summary import Summarise
from squadron_gen.runtime.task.shell import Poll
from squadron_gen.runtime.values.environment import Notes, StepEnvironment
from squadron_gen.runtime.values.result import Result

# Starts the name of a checkout that the run has made for itself.
WORKTREE = "worktree "
_STORED_CHARACTERS = 20 * MIB
_NAMED_FILES = 5
_WRITE_OWN_FILES = (
    ActionKind.REVIEW,
    ActionKind.FINDINGS_ADDRESSED,
    ActionKind.DEVLOG,
    ActionKind.SUMMARY,
)


@dataclass
class FollowedCheckout:
    """One checkout, for one pass."""

    # Its name in the journal, which stays the same when its folder moves.
    name: str
    root: Path
    # None if it has no snapshots, for the reason in `obstacle`.
    start: RunStart | None = None
    obstacle: str = ""
    # The steps that may be writing in it now, and when the last such step ended.
    writers: set[str] = field(default_factory=set)
    written_at: float = 0


class Changes:
    """For a pass that takes no snapshots: a replay, a test, or an earlier release's run."""

    # The commits with the run's trailer that were there before this pass.
    earlier_commits: frozenset[str] = frozenset()

    def open(self, step_env: StepEnvironment, notes: Notes) -> None:
        """The pass begins."""

    def checkout(self, step_env: StepEnvironment) -> FollowedCheckout | None:
        """The one around this folder. Its first snapshot is taken if it has none."""
        return None

    def start(self, step_env: StepEnvironment) -> RunStart | None:
        return None

    def snapshot(self, step_env: StepEnvironment) -> str | None:
        """The tree of the checkout's files as they are now."""
        return None

    def masked(self, text: str) -> str:
        """For one that names files, since a name may hold a secret."""
        return text

    def headline(self) -> str:
        """The run's change as of its last snapshot, in a line for an alert."""
        return ""

    def between(self, step_env: StepEnvironment, old: str, new: str) -> Change | None:
        """Less key files and Squadron's own. None if git no longer has one of the trees."""
        return None

    def edited_by_hand(
        self, step_env: StepEnvironment, failure: StepRecord, *, with_agents: bool
    ) -> list[str] | None:
        """The files that people have edited since an agent failed. None if unknown.

        `with_agents` adds those that changed while it worked.
        """
        return None

    @contextmanager
    def around(self, action: Action, context: TaskContext) -> Iterator[None]:
        """Around an action that is carried out."""
        yield

    @contextmanager
    def waiting(self, step_env: StepEnvironment) -> Iterator[None]:
        """Around the time for which a paused step waits in this process."""
        yield

    def for_step(
        self, address: str, action: Action, step_env: StepEnvironment, result: Result
    ) -> dict[str, Json]:
        """What the step's record has to say of the files."""
        return {}

    def close(self, status: str) -> None:
        """The pass has come to an outcome."""


class TrackedChanges(Changes):
    """Nobody else touches a clone of the run's own, and its snapshots are pushed."""

    def __init__(
        self,
        run: str,
        journal: Journal,
        link: RunChannel,
        warn: Callable[[str], None],
        *,
        is_own_clone: bool,
    ) -> None:
        self._run, self._journal, self._link, self._warn = run, journal, link, warn
        self.is_own_clone = is_own_clone
        self.patches = PatchStore(journal)
        self._checkouts: dict[Path, FollowedCheckout] = {}
        self._own_files = {
            path
            for step in journal.every(Records.STEP)
            for path in step.get("wrote", ())
        }
        self._output_files: set[Path] = set()
        self._notes = Notes()
        # Where the run works. It stays None in a pass that is refused before it opens.
        self._home: StepEnvironment | None = None
        # One for each set of secrets that the run's pipelines declare.
        self._contexts: dict[object, TaskContext] = {}
        # By address, the trees before and after an agent whose step has no record yet.
        self._around_agents: dict[str, dict[str, Json]] = {}
        # By address too, the commits that were made during such a step.
        self._commits: dict[str, dict[str, str]] = {}
        # Whether steps may run before others that have finished, and which of them have
        # changed the files that those others worked on.
        self._redoes_work = bool(journal.provisional())
        self._outdating: set[str] = set()
        self._lock = threading.RLock()

    def open(self, step_env: StepEnvironment, notes: Notes) -> None:
        self._notes, self._home = notes, step_env
        if root_of(step_env.folder()) and not self.is_own_clone:
            self._output_files = output_files()
        self.checkout(step_env)

    def checkout(self, step_env: StepEnvironment) -> FollowedCheckout | None:
        secrets = *step_env.secrets.items(), step_env.masked, step_env.homes
        if secrets not in self._contexts:
            context = TaskContext("", step_env, self._link, notes=self._notes)
            self._contexts[secrets] = context
        root = root_of(folder := step_env.folder())
        if not root or _is_only_in_home(folder, root):
            return None
        with self._lock:
            if root not in self._checkouts:
                self._checkouts[root] = self._take_up(_name_of(root, step_env), root)
            return self._checkouts[root]

    def _take_up(self, name: str, root: Path) -> FollowedCheckout:
        checkout, known = FollowedCheckout(name, root), self.snapshots(name)
        outputs = {
            file.relative_to(root).as_posix()
            for file in self._output_files
            if file.is_relative_to(root)
        }
        if not known:
            self._record_start(checkout, outputs)
        first, *later = self.snapshots(name)
        if not first["tree"]:
            checkout.obstacle = first["obstacle"]
            return checkout
        recorded = {
            path for each in (first, *later) for path in each.get("outputs", ())
        }
        checkout.start = RunStart(
            root=str(root),
            tree=first["tree"],
            commit=first["commit"],
            began=first["began"],
            is_crowded=first["is_crowded"],
            only_staged=frozenset(first.get("only_staged", ())),
            output_files=frozenset(recorded | outputs),
        )
        steps = (s for s in self._journal.every(Records.STEP) if s.get("root") == name)
        times = [*(s["at"] for s in steps), *(s.get("written_at", 0) for s in later)]
        checkout.written_at = max(times, default=0)
        if known and not name.startswith(WORKTREE):
            workspace, since = self._workspace(checkout), self.snapshots()[0]["at"]
            found = made_commits.commits_naming(workspace, self._run, since)
            self.earlier_commits = self.earlier_commits.union(found)
        if known and not self.is_own_clone:
            self._record_outside_edits(checkout, outputs - recorded)
        return checkout

    def _record_start(self, checkout: FollowedCheckout, outputs: set[str]) -> None:
        workspace = Workspace(checkout.root, git.without_locations(os.environ))
        try:
            if self.is_own_clone:
                start = RunStart(
                    root=str(checkout.root),
                    tree=staging.tree_to_push(self._with_secrets(workspace)),
                    commit=git.head(workspace),
                    began=0,
                )
            else:
                start = run_change.take_start(workspace, outputs)
            if self._is_late(checkout):
                start = run_change.backdated(workspace, start, self._notes.started)
        except UserError as error:
            self._record(checkout, "start", None, obstacle=str(error))
            return
        self._record(
            checkout,
            "start",
            start.tree,
            commit=start.commit,
            began=start.began,
            is_crowded=start.is_crowded,
            only_staged=sorted(start.only_staged),
            outputs=sorted(outputs),
        )

    def _is_late(self, checkout: FollowedCheckout) -> bool:
        """Whether steps have run that may have made this checkout, or written in it."""
        is_worktree = checkout.name.startswith(WORKTREE)
        return not is_worktree and bool(self._journal.every(Records.STEP))

    def _record_outside_edits(
        self, checkout: FollowedCheckout, outputs: set[str]
    ) -> None:
        """Those made since the last pass, while no step of the run was at work."""
        last = self._last_at_rest(checkout)
        assert checkout.start and last["tree"]
        if not (now := self.tree_of(checkout)):
            return
        change = self.compare(checkout, last["tree"], now)
        if change is None and checkout.start.commit:
            change = self.compare(checkout, checkout.start.commit, now)
        # The last pass was killed, so its steps' own writes are in the difference too.
        if change and (since := checkout.written_at) > last["at"]:
            change = change.only(
                lambda path: run_change.written_since(checkout.root, path, since)
            )
        if change or outputs:
            edited = _contents(change) if change else {}
            self._record(
                checkout, "resume", now, edited=edited, outputs=sorted(outputs)
            )

    def _record(
        self, checkout: FollowedCheckout, moment: str, tree: str | None, **more: Json
    ) -> None:
        self._journal.append(
            Records.SNAPSHOT, root=checkout.name, moment=moment, tree=tree, **more
        )

    def snapshots(self, name: str | None = None) -> list[SnapshotRecord]:
        """Those of one checkout, or of all, oldest first."""
        every = self._journal.every(Records.SNAPSHOT)
        return [each for each in every if name in (None, each["root"])]

    def _last_at_rest(self, checkout: FollowedCheckout) -> SnapshotRecord:
        own = self.snapshots(checkout.name)
        return [each for each in own if each["moment"] not in ("agent", "busy")][-1]

    def start(self, step_env: StepEnvironment) -> RunStart | None:
        checkout = self.checkout(step_env)
        return self._workspace(checkout).start if checkout else None

    def snapshot(self, step_env: StepEnvironment) -> str | None:
        checkout = self.checkout(step_env)
        return self.tree_of(checkout) if checkout else None

    def between(self, step_env: StepEnvironment, old: str, new: str) -> Change | None:
        checkout = self.checkout(step_env)
        return self.compare(checkout, old, new) if checkout else None

    def edited_by_hand(
        self, step_env: StepEnvironment, failure: StepRecord, *, with_agents: bool
    ) -> list[str] | None:
        if not ((checkout := self.checkout(step_env)) and checkout.start):
            return None
        before = failure.get("tree_before", checkout.start.tree)
        now = self.tree_of(checkout)
        if not now or (change := self.compare(checkout, before, now)) is None:
            return None
        later = (s for s in self.snapshots(checkout.name) if s["at"] > failure["at"])
        keys = {
            k for s in later if s["moment"] == "resume" for k in s.get("edited", ())
        }
        if with_agents and "tree" in failure:
            own = self.compare(checkout, before, failure["tree"])
            keys.update(map(path_key, own.differences if own else ()))
        return [path for path in change.differences if path_key(path) in keys]

    def masked(self, text: str) -> str:
        return masked(self._with_secrets(Workspace(Path(), {})), text)

    def headline(self) -> str:
        home = root_of(self._home.folder()) if self._home else None
        if not (home and (checkout := self._checkouts.get(home))):
            return ""
        tree = self.snapshots(checkout.name)[-1]["tree"]
        if not (tree and (change := self.since_start(checkout, tree))):
            return ""
        paths = sorted(change.differences)
        files = "1 file" if len(paths) == 1 else f"{len(paths):,} files"
        listed = ", ".join(paths[:_NAMED_FILES]) + ", ..." * (len(paths) > _NAMED_FILES)
        return self.masked(f"{files} changed since the run began: {listed}")

    def tree_of(self, checkout: FollowedCheckout) -> str | None:
        if not (checkout.start and checkout.root.is_dir()):
            return None
        workspace = self._workspace(checkout)
        try:
            if self.is_own_clone:
                return staging.tree_to_push(self._with_secrets(workspace))
            return run_change.tree_now(workspace)
        except UserError as error:
            checkout.obstacle = str(error)
            return None

    def compare(self, checkout: FollowedCheckout, old: str, new: str) -> Change | None:
        if checkout.start:
            with suppress(UserError):
                return run_change.change_between(self._workspace(checkout), old, new)
        return None

    def since_start(self, checkout: FollowedCheckout, tree: str) -> Change | None:
        """From the commit that the run began on, if git has removed its first snapshot."""
        start = checkout.start
        for old in (start.tree, start.commit) if start else ():
            if old and (change := self.compare(checkout, old, tree)) is not None:
                return change
        return None

    def as_in_files(self, checkout: FollowedCheckout, change: Change) -> Change:
        """What to show of a change that ends in a snapshot which was just taken."""
        return conversions.as_in_files(self._workspace(checkout), change)

    def describe(
        self, checkout: FollowedCheckout, change: Change
    ) -> patches.Description:
        """With secrets masked. The patch is stored, for `squadron runs diff`."""
        files, patch = patches.describe(self._workspace(checkout), change)
        if not files:
            return patches.Description(files, patch)
        workspace = self._with_secrets(self._workspace(checkout))
        files = [file._replace(path=masked(workspace, file.path)) for file in files]
        patch = without_keys(masked(workspace, patch))
        if len(patch) > _STORED_CHARACTERS:
            whole = f"git diff {change.old} {change.new}"
            patch = patch[: patch.rfind("\n", 0, _STORED_CHARACTERS) + 1]
            patch = f"This patch is cut at 20 MiB. For all of it: {whole}\n\n{patch}"
        self.patches.write(change.digest, patch)
        return patches.Description(files, patch)

    def _workspace(self, checkout: FollowedCheckout) -> Workspace:
        start = checkout.start
        own = start and replace(start, own_files=frozenset(self._own_files))
        return Workspace(checkout.root, git.without_locations(os.environ), start=own)

    def _with_secrets(self, workspace: Workspace) -> Workspace:
        secrets = dict(self._link.printed)
        for context in list(self._contexts.values()):
            # A secret that cannot be loaded has reached no step.
            with suppress(UserError):
                for name, value in context.all_secrets().items():
                    is_taken = secrets.get(name, value) != value
                    secrets[f"{name}.{len(secrets)}" if is_taken else name] = value
        return replace(workspace, secrets=secrets)

    @contextmanager
    def around(self, action: Action, context: TaskContext) -> Iterator[None]:
        checkout = self.checkout(_own_environment(action, context.step_env))
        if not (checkout and checkout.start):
            yield
            return
        context.start = self._workspace(checkout).start
        if context.start and self._home and checkout.name.startswith(WORKTREE):
            context.start = replace(context.start, outer=self.start(self._home))
        if not _may_write(action):
            is_wait = action.kind.has(Trait.WAITS)
            with self._noting_edits(checkout) if is_wait else nullcontext():
                yield
            return
        # A person's patch changes files even where the agent could only read them.
        is_by_hand = bool(WorkByHand.in_progress(context.progress))
        is_agent = is_by_hand or agent_writes(action, context.step_env)
        before = self.tree_of(checkout) if is_agent or self._redoes_work else None
        if before and is_agent:
            head = git.head(self._workspace(checkout))
            fields: dict[str, Json] = {"tree_before": before, "head_before": head}
            self._around_agents.setdefault(context.address, fields)
        reflog = made_commits.reflog_length(checkout.root)
        checkout.writers.add(context.execution)
        try:
            yield
        finally:
            checkout.written_at = time.time()
            checkout.writers.discard(context.execution)
            if made := made_commits.commits_after(checkout.root, reflog):
                self._commits.setdefault(context.address, {}).update(made)
            if before and is_agent:
                self._record_agent(checkout, context.address, before)
            # A step that goes on from a pause may have edited in an earlier pass.
            is_resumed_agent = is_agent and context.progress
            if self._redoes_work and (
                made or is_resumed_agent or self._has_changed(checkout, before)
            ):
                self._outdating.add(context.address)

    def _has_changed(self, checkout: FollowedCheckout, before: str | None) -> bool:
        after = self.tree_of(checkout)
        change = self.compare(checkout, before, after) if before and after else None
        return bool(change and change.only(lambda path: not is_scratch_file(path)))

    @contextmanager
    def waiting(self, step_env: StepEnvironment) -> Iterator[None]:
        checkout = self.checkout(step_env)
        with self._noting_edits(checkout) if checkout else nullcontext():
            yield

    @contextmanager
    def _noting_edits(self, checkout: FollowedCheckout) -> Iterator[None]:
        """Around a wait in this process, for an edit that no yes before it covers."""
        matters = not self.is_own_clone and self._journal.every(Records.DECISION)
        began, before = time.time(), self.tree_of(checkout) if matters else None
        try:
            yield
        finally:
            now = self.tree_of(checkout) if before else None
            was_idle = not checkout.writers and checkout.written_at < began
            if before and now and was_idle:
                self.note_edits(checkout, "resume", self.compare(checkout, before, now))

    def note_edits(
        self, checkout: FollowedCheckout, moment: str, change: Change | None
    ) -> None:
        """A person may have made these during the pass, so they must not ship unasked."""
        if change:
            self._record(checkout, moment, change.new, edited=_contents(change))

    def _record_agent(self, checkout: FollowedCheckout, step: str, before: str) -> None:
        if not (after := self.tree_of(checkout)):
            return
        head = git.head(self._workspace(checkout))
        self._around_agents[step] |= {"tree": after, "head": head}
        if change := self.compare(checkout, before, after):
            self._record(checkout, "agent", after, step=step, edited=_contents(change))

    def for_step(
        self, address: str, action: Action, step_env: StepEnvironment, result: Result
    ) -> dict[str, Json]:
        root = root_of(step_env.folder(action.cwd)) if _may_write(action) else None
        if not (root and (checkout := self._checkouts.get(root))):
            return {}
        fields: dict[str, Json] = {"root": checkout.name}
        fields |= self._around_agents.pop(address, {})
        if made := self._commits.pop(address, None):
            fields["commits"] = made
        if address in self._outdating:
            fields["outdates_later"] = True
        if action.kind in _WRITE_OWN_FILES:
            folder = step_env.folder(action.cwd)
            files = ((folder / name).resolve() for name in _own_files(action, result))
            wrote = [
                f.relative_to(root).as_posix() for f in files if f.is_relative_to(root)
            ]
            self._own_files = self._own_files.union(wrote)
            fields["wrote"] = wrote
        return fields

    def close(self, status: str) -> None:
        home = root_of(self._home.folder()) if self._home else None
        for checkout in list(self._checkouts.values()):
            if not (checkout.start and checkout.root.is_dir()):
                continue
            try:
                self._record_rest(checkout, has_patch=checkout.root == home)
                if not self.is_own_clone:
                    self._keep_or_release(checkout, is_waiting=status == "halted")
            except (UserError, OSError) as error:
                self._warn(f"the run's change could not be recorded: {error}")

    def _record_rest(self, checkout: FollowedCheckout, *, has_patch: bool) -> None:
        last = self._last_at_rest(checkout)
        if checkout.written_at < last["at"] and last["moment"] != "resume":
            return
        if not (tree := self.tree_of(checkout)):
            return
        if tree == last["tree"] and last["moment"] != "resume":
            return
        change = self.since_start(checkout, tree) if has_patch else None
        if change:
            change = self.as_in_files(checkout, change)
            self.describe(checkout, change)
        about = {} if change is None else {"patch": change.digest if change else None}
        self._record(checkout, "rest", tree, written_at=checkout.written_at, **about)

    def _keep_or_release(self, checkout: FollowedCheckout, *, is_waiting: bool) -> None:
        workspace = self._workspace(checkout)
        if is_waiting:
            trees = trees_in(self._journal, checkout.name)
            trees |= {s["tree"] for s in self.snapshots(checkout.name) if s["tree"]}
            steps = self._journal.every(Records.STEP)
            trees |= {step["tree_before"] for step in steps if "tree_before" in step}
            kept_trees.keep(workspace, self._run, fingerprint(checkout.name)[:8], trees)
        elif self._journal.every(Records.END):
            kept_trees.release(workspace, self._run)


def trees_in(journal: Journal, root: str | None = None) -> set[str]:
    """The snapshots that a later pass compares with, in one checkout or in all."""
    starts = (s for s in journal.every(Records.SNAPSHOT) if s["moment"] == "start")
    found: list[tuple[str | None, str | None]] = [
        (s["root"], s["tree"]) for s in starts
    ]
    found += [(g.get("root"), g.get("tree")) for g in journal.every(Records.GATE)]
    found += [(s.get("root"), s.get("tree")) for s in journal.every(Records.STEP)]
    return {tree for name, tree in found if tree and (not root or name in (root, None))}


def worktree_name(root: Path) -> str:
    return f"{WORKTREE}{root.parent.name}"


def _name_of(root: Path, step_env: StepEnvironment) -> str:
    if any(Path(worktree).resolve() == root for _, worktree in step_env.moves):
        return worktree_name(root)
    return os.path.relpath(root, os.path.realpath(step_env.start))


def _is_only_in_home(folder: Path, root: Path) -> bool:
    """A repository of dotfiles lies around folders that have nothing to do with it."""
    home = os.path.realpath(os.path.expanduser("~"))
    if str(root) != home or folder.resolve() == root:
        return False
    return not git.query(
        Workspace(folder, git.without_locations(os.environ)), "ls-files"
    )


def _own_environment(action: Action, step_env: StepEnvironment) -> StepEnvironment:
    return replace(step_env, cwd=action.cwd) if action.cwd else step_env


def _may_write(action: Action) -> bool:
    return action.kind.has(Trait.WRITES) or isinstance(action, Poll)


def _contents(change: Change) -> dict[str, str | None]:
    return {
        path_key(path): new.id if new else None
        for path, (_, new) in change.differences.items()
    }


def _own_files(action: Action, result: Result) -> list[Path]:
    if isinstance(action, Summarise):
        names = (text_at(target, "file") for target in action.emit)
        return [Path(os.path.expanduser(name)) for name in names if name]
    names = (text_at(result.output, key) for key in ("file", "evidence"))
    files = [Path(name) for name in names if name]
    if action.kind is ActionKind.DEVLOG:
        return files
    return [*files, *(file.parent / "archive" / file.name for file in files)]
