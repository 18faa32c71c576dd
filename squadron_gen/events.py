"""A run's lifecycle events, and the listeners that hear them in this process."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from squadron_gen.common.errors import suggest
from squadron_gen.common.values import Json

__all__ = ["TYPES", "Event", "listening", "subscribe", "unsubscribe"]

TYPES = (
    "pipeline:start",
    "pipeline:complete",
    "pipeline:error",
    "step:start",
    "step:complete",
    "step:error",
    "step:skip",
    "step:retry",
    "gate:waiting",
    "gate:approved",
    "gate:rejected",
    "spawn:start",
    "spawn:complete",
)


@dataclass(frozen=True, kw_only=True)
class Event:
    """Something that has just happened. Times are in milliseconds."""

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
        """Return the event in the form that `--events` writes."""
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

    The type "*" means all events. A listener may be called on any thread.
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
