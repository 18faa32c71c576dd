"""Watch an agent's checkout, and fail its step for a change that is out of bounds."""

import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from squadron_gen.agents.protocol import AgentEvent, NeedsPerson, OutOfBudget
from squadron_gen.common import descendants
from squadron_gen.common.capabilities import ASK_TOOL
from squadron_gen.common.errors import UserError
from squadron_gen.common.folders import root_of
from squadron_gen.common.limits import MIB
from squadron_gen.common.write_bounds import WriteBounds
from squadron_gen.lifecycle.documents.layout import slug
from squadron_gen.lifecycle.git.snapshots import taking_snapshots
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.task.context import TaskContext, process_mark
from squadron_gen.runtime.task.retries import STOPS_RUN
from squadron_gen.runtime.task.writes import breaches
from squadron_gen.runtime.task.writes.activity import Activity, Call, at_work
from squadron_gen.runtime.task.writes.authors import Author, Authors
from squadron_gen.runtime.task.writes.breaches import Breach, Fate, OutOfBounds
from squadron_gen.runtime.task.writes.changes import WatchedCheckout
from squadron_gen.runtime.task.writes.putting_back import Keeper, put_back
from squadron_gen.runtime.task.writes.targets import (
    FILE_TOOLS,
    READING_TOOLS,
    targets_of_call,
)
from squadron_gen.runtime.values.control_flow import Interrupted
from squadron_gen.runtime.values.environment import WRITING
from squadron_gen.runtime.values.result import FAILED, Result

# Their calls are ours to make. Each is told before it starts, and after it has ended.
_OWN_LOOP = ("anthropic", "openai")
# These tell of every call, though late. Of any other adapter we know nothing.
_PROGRAMS = ("claude-code", "codex", "opencode")
_PROGRAM_DELAY_SECONDS = 2.0
# For a put-back's own writes, whose time may be stamped a little early.
_MARGIN_SECONDS = 0.05


class WriteGuard:
    """For one attempt at a step. `tools` are the names of those that it grants."""

    def __init__(
        self,
        context: TaskContext,
        bounds: WriteBounds,
        folder: Path,
        permissions: str,
        tools: Collection[str],
    ) -> None:
        self.bounds, self._context, self._folder = bounds, context, folder.resolve()
        self._permissions, self._granted = permissions, {*tools} - {ASK_TOOL}
        self._mark = process_mark(context.notes.run_id, context.address)
        self._activity = Activity(
            context.execution, folder, may_write=self._may_write, others=[]
        )
        self._checkouts: list[WatchedCheckout] = []
        # Why nothing is watched.
        self._obstacle = ""
        self._open: dict[str | None, Call] = {}
        # An agent program as a whole. It counts once the program could write unseen.
        self._program: Call | None = None
        self._lock = threading.Lock()

    def _may_write(self, path: Path) -> bool:
        return not self.bounds.refusal(path)

    @property
    def _can_write(self) -> bool:
        return bool(self._granted) or self._permissions in WRITING

    @contextmanager
    def watching(self, env: Mapping[str, str]) -> Iterator[None]:
        """Raises OutOfBounds, in place of whatever else the agent came to."""
        if not self._can_write:
            yield
            return
        with ExitStack() as stack:
            stack.enter_context(at_work(self._activity))
            self._begin(Workspace(self._folder, env), stack)
            if self._granted or self._permissions != "edit":
                self._require_snapshots()
            try:
                yield
            except BaseException as ending:
                self._end(ending)
                raise
            self._end(None)

    def _begin(self, workspace: Workspace, stack: ExitStack) -> None:
        if not (root := root_of(self._folder)):
            self._obstacle = f"{self._folder} is not in a git repository"
            return
        folders, sees_ignored = [root], self._permissions != "full"
        try:
            for folder in folders:
                snapshots = stack.enter_context(
                    taking_snapshots(workspace.at(folder), are_kept=False)
                )
                if snapshots.root != folder:
                    raise UserError(f"{folder} is not the top of a git checkout")
                watched = WatchedCheckout(
                    snapshots, self.bounds, sees_ignored=sees_ignored
                )
                self._checkouts.append(watched)
                folders += watched.history.submodules
        except UserError as error:
            self._checkouts, self._obstacle = [], str(error)
            self._context.warn(f"what the agent changes cannot be checked: {error}")
            return
        if self._checkouts[0].ignores(self._folder.relative_to(root).as_posix()):
            self._obstacle = f"git ignores {self._folder}"

    def _require_snapshots(self) -> None:
        """Without them, only our own file tools can be held to a bound."""
        if self._obstacle and self.bounds.bounds:
            raise UserError(
                f"`writes` cannot be checked for this step, since {self._obstacle}."
                " Work in a repository, or remove `writes`"
            )

    def asking(self, adapter: str) -> None:
        """The step turns to this adapter: its first choice, or a fallback."""
        if adapter in _OWN_LOOP or not self._can_write:
            return
        self._require_snapshots()
        self._activity.delay = _PROGRAM_DELAY_SECONDS
        is_known = adapter in _PROGRAMS
        # At `full` the program's own hooks may write, with no call to show for it.
        is_unbounded = not is_known or self._permissions == "full"
        self._program = Call(self._folder, list, is_unbounded, is_background=is_known)
        self._activity.calls.append(self._program)

    def calling(self, find_targets: Callable[[], list[str]] = list) -> None:
        """The step makes one call or runs one command, with no agent at work."""
        self._activity.calls.append(Call(self._folder, find_targets))

    def record(self, event: AgentEvent) -> None:
        """Takes the place of the context's. Any thread may call it."""
        self._context.record(event)
        if not self._checkouts or self._is_one_of(READING_TOOLS, event):
            return
        with self._lock:
            if event.kind == "call":
                self._on_call(event)
            elif event.kind == "result":
                self._on_result(event)

    def _is_one_of(self, tools: Collection[str], event: AgentEvent) -> bool:
        return event.tool not in self._granted and (event.tool or "").lower() in tools

    def _on_call(self, event: AgentEvent) -> None:
        tool = event.tool or ""
        is_unbounded = not self._is_one_of(FILE_TOOLS, event)
        if is_unbounded and self._program:
            self._program.is_unbounded = True
        elif is_unbounded:
            self._look_if_possible()
        targets = partial(targets_of_call, tool, event.text)
        self._open[event.call_id] = call = Call(self._folder, targets, is_unbounded)
        self._activity.calls.append(call)

    def _on_result(self, event: AgentEvent) -> None:
        if not (call := self._open.pop(event.call_id, None)):
            # It began before a pause.
            if not self._is_one_of(FILE_TOOLS, event):
                self._note_background(Call(self._folder))
            return
        if call.is_unbounded and not self._program:
            self._note_background(call)
        call.ended = time.time()
        if call.is_unbounded:
            self._look_if_possible()
        elif event.is_error:
            self._activity.calls.remove(call)

    def _note_background(self, call: Call) -> None:
        """A process that outlives its call, or a server, may write at any time."""
        calls = self._activity.calls
        if descendants.find(self._mark):
            left = Call(self._folder, call.find_targets, is_background=True)
            left.began = call.began
            calls.append(left)
            return
        for each in calls:
            if each.is_background and each is not self._program:
                each.ended = min(each.ended, time.time())

    def _look_if_possible(self) -> None:
        """The last look finds what one misses, and reports what is wrong."""
        with suppress(UserError):
            for checkout in self._checkouts:
                checkout.look()

    def _end(self, ending: BaseException | None) -> None:
        if not self._checkouts:
            return
        with self._lock:
            for call in self._activity.calls:
                call.ended = min(call.ended, time.time())
            try:
                failure = self._enforce()
            except (UserError, OSError) as error:
                if not any(call.is_unbounded for call in self._activity.calls):
                    return
                problem = f"what the agent changed could not be checked: {error}"
                failure = Result(FAILED, error=problem, notes={STOPS_RUN: True})
        if not failure:
            return
        is_stopped = self._context.link.stop.is_set() or isinstance(ending, Interrupted)
        if is_stopped or not isinstance(ending, Exception | None):
            self._context.warn(str(failure.error))
            return
        # A container whose time has run out reports only that.
        if time.time() >= self._context.step_env.deadline:
            self._context.warn(str(failure.error))
        if ending and not isinstance(ending, NeedsPerson | OutOfBudget):
            failure = replace(failure, error=f"{ending}\nAlso, {failure.error}")
        # The next attempt starts afresh.
        self._context.progress = None
        raise OutOfBounds(failure)

    def _enforce(self) -> Result | None:
        for checkout in self._checkouts:
            checkout.look()
        context, top = self._context, self._checkouts[0]
        name = f"{slug(context.address)}-{context.execution}-{context.attempts}.patch"
        common = top.root / top.snapshots.text("rev-parse", "--git-common-dir")
        keeper = Keeper(common.resolve() / "squadron" / "patches" / name, top.root)
        authors = self._authors(top.root)
        found = [
            breach
            for checkout in self._checkouts
            for breach in self._settle(checkout, authors, keeper)
        ]
        if not found:
            return None
        error = breaches.describe(found, keeper, top.root)
        is_left = any(breach.fate is not Fate.PUT_BACK for breach in found)
        failure = Result(
            FAILED, error=error, notes={STOPS_RUN: True} if is_left else {}
        )
        # A worker's clone is gone when its pass ends.
        if context.step_env.is_own_clone and keeper.patch.exists():
            with keeper.patch.open(errors="replace", encoding="utf-8") as file:
                error = f"{error}\nThe step's stdout has that patch too."
                return replace(failure, error=error, stdout=file.read(MIB))
        return failure

    def _authors(self, root: Path) -> Authors:
        step_env = self._context.step_env
        is_worktree = any(Path(tree).resolve() == root for _, tree in step_env.moves)
        is_clone = step_env.is_own_clone and root == root_of(Path(step_env.start))
        seen = [
            (checkout.root / path, change.when)
            for checkout in self._checkouts
            for path, changes in checkout.changes.items()
            for change in changes
        ]
        is_private = is_worktree or is_clone
        return Authors(self._activity, seen, self._mark, is_private=is_private)

    def _settle(
        self, checkout: WatchedCheckout, authors: Authors, keeper: Keeper
    ) -> Iterator[Breach]:
        found = breaches.changes_out_of_bounds(checkout, self.bounds, authors)
        keeper.add(checkout, {path: change for path, (change, _) in found.items()})
        own = {
            path: each for path, (each, fate) in found.items() if fate is Fate.PUT_BACK
        }
        for path, (_, fate) in found.items():
            whole = checkout.root / path
            yield Breach(whole, fate, self.bounds.refusal(whole))
        # So that an agent which works beside this one is not blamed for it.
        targets = [str(checkout.root / path) for path in own]
        began = time.time() - _MARGIN_SECONDS
        undoing = Call(self._folder, targets.copy, is_unbounded=False, began=began)
        self._activity.calls.append(undoing)
        put_back(checkout, own, keeper)
        undoing.ended = time.time()
        for path, when in checkout.new_repositories.items():
            folder = checkout.root / path
            is_refused = self.bounds.refusal(folder) and self.bounds.refusal(
                folder / "_"
            )
            if is_refused and authors.of(folder, when) is not Author.OTHER:
                yield Breach(folder, Fate.NO_COPY, self.bounds.refusal(folder))
        if any(call.is_unbounded for call in self._activity.calls):
            yield from breaches.recorded_out_of_bounds(checkout, self.bounds, [*found])
