"""What a plugin is given and gives back, under the names that Squadron's plugins use."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Protocol

from squadron_gen.common.values import Json

RESERVED = "squadron."


class EventType(StrEnum):
    COMMIT = "commit"
    POST_ACTION = "post-action"


@dataclass
class ActionResult:
    """What an action returns. It has failed if `success` is false, and `error` says why.

    After a step's action, a failure with `awaits_human=True` pauses the run instead.
    Approving runs the step again, and rejecting fails it.
    """

    success: bool
    action_type: str
    outputs: dict[str, Json]
    error: str | None = None
    metadata: dict[str, Json] = field(default_factory=dict)
    verdict: str | None = None
    findings: list[Json] = field(default_factory=list)
    score: float | None = None
    criteria: dict[str, float] | None = None
    provenance: str | None = None
    awaits_human: bool = False


@dataclass
class ValidationError:
    field: str
    message: str
    action_type: str = ""


@dataclass(frozen=True)
class EventContext:
    """What every action is given.

    `params` holds the settings of the step, and the binding's own params override them.
    """

    event: EventType
    cwd: str
    params: dict[str, Json]


@dataclass(frozen=True)
class CommitContext(EventContext):
    """What an action on `commit` is given."""

    staged_paths: tuple[str, ...]


@dataclass(frozen=True)
class PostActionContext(EventContext):
    """What an action on `post-action` is given.

    `cf_client` and `run_state_error` are always `None`.
    """

    action_type: str
    result: ActionResult
    run_id: str
    run_started_at: datetime | None
    step_name: str
    step_type: str
    iteration: int = 0
    expected_artifact_kind: str | None = None
    run_state_error: str | None = None
    cf_client: None = None


class EventAction(Protocol):
    """A check that a plugin registers. A plugin is a module in the project, such as this:

        from pathlib import Path

        from squadron.events import EventType, register_event_action
        from squadron.pipeline.models import ActionResult

        class NotesExist:
            name = "myproject.notes-exist"
            events = frozenset([EventType.POST_ACTION])

            def validate(self, config):
                return [] if "file" in config else ["it needs a file"]

            async def execute(self, context):
                found = Path(context.cwd, context.params["file"]).exists()
                return ActionResult(found, self.name, {}, error="the notes are missing")

        register_event_action(NotesExist())

    `validate` is given the binding's `params`, and returns what is wrong with them.
    """

    @property
    def name(self) -> str: ...

    @property
    def events(self) -> frozenset[EventType]: ...

    def validate(self, config: dict[str, Json]) -> list[Json]: ...

    async def execute(self, context: EventContext) -> ActionResult: ...


REGISTERED: dict[str, EventAction] = {}


def register_event_action(action: EventAction) -> None:
    name = action.name
    if "." not in name or name.startswith(RESERVED):
        raise ValueError(
            f'"{name}" needs a prefix of its own, as in "myproject.{name.rpartition(".")[2]}"'
        )
    if REGISTERED.setdefault(name, action) is not action:
        raise ValueError(f'two actions are called "{name}"')
