"""Set aside the changes of an item that fails or is rejected, where items share one checkout."""

from squadron_gen.runtime import addresses
from squadron_gen.runtime.actions.set_aside import NoteFiles, SetAside
from squadron_gen.runtime.containers.attempts import Attempt
from squadron_gen.runtime.containers.internal_tasks import beside, internal_task
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.scope import Scope
from squadron_gen.runtime.task_context import Action

_NOTE, SET_ASIDE = "note files", "set aside"
_TASKS = {name: internal_task(name) for name in (_NOTE, SET_ASIDE)}


class FailedItems:
    """Does nothing unless it is `wanted`, and the session really works in a repository."""

    def __init__(self, attempt: Attempt, *, wanted: bool) -> None:
        session = attempt.outer.session
        is_real = session.reads_repository and not session.dry_values.verdict
        self._wanted, self._id = wanted and is_real, attempt.id
        self._whole, self._left_out = attempt.scope(), attempt.unmerged
        self._is_reopened = session.journal.generation(attempt.address) > 0
        self._before: dict[Scope, dict[str, str]] = {}
        # The git branch that has each failed item's changes.
        self.kept: dict[Scope, str] = {}

    def begin(self, item: Scope) -> None:
        if self._wanted:
            self._before[item] = self._run(_NOTE, item, NoteFiles())

    def set_aside(self, item: Scope, key: str) -> None:
        if before := self._before.get(item):
            action = SetAside(
                label=f"{self._id} ({key})",
                commit=before["commit"],
                files=before["files"],
            )
            if branch := self._run(SET_ASIDE, item, action).get("branch"):
                self.kept[item] = branch
            self._left_out.add(item)

    def _run(self, name: str, item: Scope, action: Action) -> dict[str, str]:
        """A run that has gone past this point without the task does not take it up."""
        record = item.session.journal.get(
            Records.STEP, addresses.of_step(item.path, name, 1)
        )
        # Items that are tried again come before others that have run.
        is_again = self._is_reopened and not item.session.backlog.has_within(item.path)
        if self._whole.replaying and not (record or is_again):
            return {}
        return _TASKS[name](beside(item), action)
