"""A run's lifecycle events, and the listeners that hear them in this process."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from squadron_gen.common.errors import suggest
from squadron_gen.common.values import Json

__all__ = ["TYPES", "Event", "listening", "subscribe", "unsubscribe"]


class Meaning(NamedTuple):
    """When an event is sent, and the keys of its `data`."""

    when: str
    data: str = ""


_ANSWER = "`approvedBy`, `hasInput`"
MEANINGS = {
    "pipeline:start": Meaning(
        "The run begins; not again on a resume",
        "`args`, `mode` (`run`, `dry-run` or `test`)",
    ),
    "pipeline:complete": Meaning(
        "Each time that the run ends or halts", "`status`, `duration`"
    ),
    "pipeline:error": Meaning("The run fails", "`error`"),
    "step:start": Meaning("A step or a container begins"),
    "step:complete": Meaning(
        "It has ended, in any status; not while it waits", "`status`, `duration`"
    ),
    "step:error": Meaning("Its last attempt has failed", "`error`"),
    "step:skip": Meaning(
        "Its `when` is false; it has no start or completion", "`reason`"
    ),
    "step:retry": Meaning("Another attempt begins", "`attempt`, from 2"),
    "gate:waiting": Meaning(
        "A gate, checkpoint or budget asks", "`prompt`, `shortId`, `hasInput`"
    ),
    "gate:approved": Meaning("The run takes up a yes", f"{_ANSWER}; or `autoApproved`"),
    "gate:rejected": Meaning("The run takes up a no", _ANSWER),
    "spawn:start": Meaning("Before each attempt of a step that asks a model"),
    "spawn:complete": Meaning("After each such attempt"),
}
TYPES = tuple(MEANINGS)


@dataclass(frozen=True, kw_only=True)
class Event:
    """Something that has just happened.

    Times are in milliseconds. A resume repeats no event for work that is in the journal.
    Work that was in flight when a process was killed runs again, and is reported again.
    A task that runs in another process, as on Dask, reports no `step:retry`.
    """

    type: str
    timestamp: int
    pipeline_id: str
    run_id: str
    # New for each event. The parent is the run's span, the same after a resume.
    span_id: str
    parent_span_id: str
    data: Mapping[str, Any]
    step_id: str | None = None
    step_type: str | None = None
    # One execution of the step: the same from its start to its completion.
    address: str | None = None
    duration: int | None = None

    @property
    def trace_id(self) -> str:
        """The id of the trace, which is the run's id."""
        return self.run_id

    def to_json(self) -> dict[str, Any]:
        """Return the event in the form that `--events` writes.

        Every event has `type`, `timestamp` (Unix milliseconds), `pipelineId`, `runId`,
        `traceId` (the run's id), a `spanId` of its own and `parentSpanId` (the run's
        span). A step's events add `stepId`, `stepType` and `address`, which is the same
        from the start of one execution to its completion. In Python, an `Event` has
        the same fields in snake case.
        """
        fields: dict[str, Json] = {
            "type": self.type,
            "timestamp": self.timestamp,
            "pipelineId": self.pipeline_id,
            "runId": self.run_id,
            "traceId": self.trace_id,
            "spanId": self.span_id,
            "parentSpanId": self.parent_span_id,
            "stepId": self.step_id,
            "stepType": self.step_type,
            "address": self.address,
            "duration": self.duration,
            "data": dict(self.data),
        }
        return {key: value for key, value in fields.items() if value is not None}


Listener: TypeAlias = Callable[[Event], object]

_listeners: list[tuple[Listener, str]] = []
_lock = threading.Lock()


def subscribe(listener: Listener, type: str = "*") -> None:
    """Call `listener` with each event of this type, from every run in this process.

    The type "*" means all events. Subscribe before you call the flow. A listener is
    called on the thread of the step. One that raises is logged and ignored.

        from generated.deploy import deploy
        from squadron_gen import events

        events.subscribe(lambda event: print(event.data["prompt"]), "gate:waiting")
        with events.listening(lambda event: print(event.to_json())):
            deploy(image="app:2")
    """
    if type != "*" and type not in TYPES:
        raise ValueError(f'no event is called "{type}"; {suggest(type, TYPES)}')
    with _lock:
        if (listener, type) not in _listeners:
            _listeners.append((listener, type))


def unsubscribe(listener: Listener) -> None:
    """Stop calling `listener`, for every type of event."""
    with _lock:
        _listeners[:] = [pair for pair in _listeners if pair[0] != listener]


@contextmanager
def listening(listener: Listener, type: str = "*") -> Iterator[None]:
    """Subscribe `listener` until the `with` block ends."""
    is_new = (listener, type) not in _listeners
    subscribe(listener, type)
    try:
        yield
    finally:
        with _lock:
            if is_new and (listener, type) in _listeners:
                _listeners.remove((listener, type))


def is_heard() -> bool:
    return bool(_listeners)


def publish(event: Event) -> None:
    # A copy, since a listener may unsubscribe as it hears.
    for listener, type in _listeners.copy():
        if type in ("*", event.type):
            try:
                listener(event)
            except Exception as error:  # noqa: BLE001 (an observer never fails a run)
                logging.getLogger(__name__).warning(
                    "a listener failed on %s: %r", event.type, error
                )
