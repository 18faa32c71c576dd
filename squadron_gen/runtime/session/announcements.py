"""What a pass says about its steps as it goes.

The terminal, the lifecycle events, the run's labels and Prefect's graph all listen to
this one stream, and each takes what concerns it. Any thread may announce.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from squadron_gen.common.values import Json
from squadron_gen.runtime.journal.records import Decision
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.runtime.values.result import Result


class TaskRun(NamedTuple):
    """A step's place in Prefect's graph."""

    address: str
    # What follows the step's name, such as " (round 2)".
    suffix: str
    upstream: frozenset[str]


@dataclass(frozen=True)
class Announcement:
    address: str


Listener: TypeAlias = Callable[[Announcement], None]


# In every pass that comes to the step, whether it is replayed or new


@dataclass(frozen=True)
class StepReached(Announcement):
    """A listener may raise Waiting, to stop the branch here."""

    step_id: str


@dataclass(frozen=True)
class TaskReached(Announcement):
    step_id: str
    task_run: TaskRun
    task_name: str


@dataclass(frozen=True)
class CheckpointReached(Announcement):
    """Whether or not it will pause."""

    trigger: str


@dataclass(frozen=True)
class GateDecided(Announcement):
    gate: Gate
    decision: Decision


@dataclass(frozen=True)
class Shown(Announcement):
    """A step that is no task has an outcome to show beside the tasks."""

    step_id: str
    task_run: TaskRun
    outcome: str
    value: Json
    is_new: bool


@dataclass(frozen=True)
class StepLeft(Announcement):
    """With its result after its error policy."""

    result: Result


# Of new work only


@dataclass(frozen=True)
class WorkBegan(Announcement):
    """Something that the journal lacks is being done for this step."""

    is_task: bool = False


@dataclass(frozen=True)
class Started(Announcement):
    """A task is being executed, or a container has begun an attempt."""

    kind: str


@dataclass(frozen=True)
class Retried(Announcement):
    attempt: int


@dataclass(frozen=True)
class ModelAsked(Announcement):
    # False once the model's part is over.
    begins: bool


@dataclass(frozen=True)
class Objected(Announcement):
    """A post-action check has failed. A listener may raise, before that is recorded."""

    error: str


@dataclass(frozen=True)
class TaskReturned(Announcement):
    """Its work has yet to be saved, and its record to be written."""


@dataclass(frozen=True)
class Ended(Announcement):
    """A step has ended, or begun to wait."""

    kind: str
    result: Result


@dataclass(frozen=True)
class WorkedOut(Ended):
    """The step ended in the flow itself, and leaves no record of its own."""


@dataclass(frozen=True)
class GateAsked(Ended):
    gate: Gate
