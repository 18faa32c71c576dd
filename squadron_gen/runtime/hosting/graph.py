"""Name a run's task runs and join them up, so that Prefect's graph shows the pipeline."""

import logging
import re
import threading
from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from uuid import UUID, uuid5

from prefect import settings
from prefect import task as prefect_task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import RunInput, State, StateType, TaskRunResult
from prefect.task_engine import run_task_sync
from prefect.utilities.annotations import quote

from squadron_gen.common.masking import without_references
from squadron_gen.common.values import Json, as_text
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.session.announcements import (
    Announcement,
    Shown,
    TaskReached,
    TaskRun,
)
from squadron_gen.runtime.task.output import log
from squadron_gen.runtime.values.result import shorten

# How the id of a step with no name ends.
_POSITION = re.compile(r"[a-z_]+-\d+( [a-z-]+)?")


class Graph:
    def __init__(self, run_id: UUID, journal: Journal) -> None:
        self._run_id, self._journal = run_id, journal
        self._placed: dict[str, tuple[str, frozenset[str]]] = {}
        self._names: Counter[str] = Counter()
        self._lock = threading.Lock()

    def hear(self, announcement: Announcement) -> None:
        match announcement:
            case TaskReached(_, step_id, task_run, task_name):
                self._add(task_run, step_id, task_name)
            case Shown(address, step_id, task_run, outcome, value, is_new):
                self._add(task_run, step_id)
                if is_new:
                    self._show(address, step_id, outcome, value)

    def _add(self, task_run: TaskRun, step_id: str, task_name: str = "") -> None:
        """Replayed steps are placed too, so that a later pass takes no name twice."""
        name = task_name if task_name and _POSITION.fullmatch(step_id) else step_id
        name += task_run.suffix
        with self._lock:
            self._names[name] += 1
            name += f" ({self._names[name]})" if self._names[name] > 1 else ""
            self._placed[task_run.address] = name, task_run.upstream

    def name(self, address: str) -> str:
        # Prefect reads it as a format string.
        return self._placed[address][0].replace("{", "{{").replace("}", "}}")

    def upstream(self, address: str) -> set[RunInput]:
        """Prefect takes these as further inputs of one of the task's parameters."""
        return {TaskRunResult(id=UUID(each)) for each in self._placed[address][1]}

    def id_of(self, address: str) -> UUID:
        """For a step that is no task. A gate keeps it from one pass to the next."""
        return uuid5(self._run_id, address)

    def _show(self, address: str, step_id: str, outcome: str, value: Json) -> None:
        """Prefect hears of a task run through events, so this makes no request."""
        named = _outcome.with_options(name=step_id, task_run_name=self.name(address))
        text = shorten(as_text(without_references(value)), 2000)
        with private_logs(self._journal):
            run_task_sync(
                named,
                task_run_id=self.id_of(address),
                parameters={"name": quote(outcome), "text": quote(text)},
                return_type="state",
                dependencies={"name": self.upstream(address)},
            )


def private_logs(journal: Journal) -> AbstractContextManager[object]:
    """Outputs that are kept out of the journal are kept out of the logs too."""
    unlogged: dict[Any, bool] = {settings.PREFECT_LOGGING_TO_API_ENABLED: False}
    is_private = journal.result_storage
    return settings.temporary_settings(unlogged) if is_private else nullcontext()


@prefect_task(cache_policy=NO_CACHE, persist_result=False)
def _outcome(name: str, text: str) -> State[None]:
    if text:
        log(logging.INFO, text)
    kind = StateType.PAUSED if name == "Waiting" else StateType.COMPLETED
    return State(type=kind, name=name)
