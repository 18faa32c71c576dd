"""Keep a deployed run that is alive from being taken for lost after Prefect was away.

A server that comes back finds no heartbeat from the time that it was down. Prefect's
own client sends those again, but up to half a minute later, which is too late.
"""

import contextvars
import logging
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Self

import httpx
from prefect import settings
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun, State
from prefect.exceptions import ObjectNotFound
from prefect.states import Running

from squadron_gen.runtime.hosting.worker import recovery
from squadron_gen.runtime.task.output import log

_HEARTBEAT, _CONTINUES = "prefect.flow-run.heartbeat", "squadron.pass.continues"
_HEARTBEAT_SECONDS = 30
# Between looks: while the server answers, and while it is away.
_PAUSES: tuple[float, float] = 5, 0.25
_CLOUD_PAUSES: tuple[float, float] = 60, 5


class OutageWatch:
    def __init__(
        self, client: SyncPrefectClient, run: FlowRun, *, is_rate_limited: bool
    ) -> None:
        self._client, self._run = client, run
        self._pause, self._pause_while_away = (
            _CLOUD_PAUSES if is_rate_limited else _PAUSES
        )
        self._reached_at = time.time()
        self._is_away = self._was_away = False
        self._ended = threading.Event()
        context = contextvars.copy_context()
        self._thread = threading.Thread(
            target=context.run, args=[self._watch], daemon=True
        )

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Call before the pass gives its run a state."""
        self._ended.set()
        self._thread.join()

    def _watch(self) -> None:
        if self._ended.wait(self._pause):
            return
        # The client's own retries sleep ever longer, and would miss the server's return.
        at_once: dict[Any, int] = {settings.PREFECT_CLIENT_MAX_RETRIES: 0}
        with settings.temporary_settings(at_once), suppress(ObjectNotFound):
            self._look()
            while not self._ended.wait(
                self._pause_while_away if self._is_away else self._pause
            ):
                self._look()
            if self._was_away:
                self._look()

    def _look(self) -> None:
        try:
            if self._is_away:
                self._send_missed_events()
            self._is_away, self._reached_at = False, time.time()
            self._undo_crash(self._client.read_flow_run(self._run.id))
        except httpx.HTTPError as error:
            is_refusal = (
                isinstance(error, httpx.HTTPStatusError)
                and error.response.is_client_error
            )
            self._is_away = not is_refusal
            self._was_away |= self._is_away

    def _send_missed_events(self) -> None:
        now = time.time()
        moments = [*range(int(self._reached_at), int(now), _HEARTBEAT_SECONDS), now]
        events = [
            recovery.event_of(
                self._run, _HEARTBEAT, occurred=datetime.fromtimestamp(moment, UTC)
            )
            for moment in moments
        ]
        if state := self._run.state:
            # A server holds the event of a run's next state, and so its alert, for 15
            # minutes unless it has seen this id. A restart makes it forget.
            events.append(recovery.event_of(self._run, _CONTINUES, id=state.id))
        recovery.send_events(self._client, events)

    def _undo_crash(self, run: FlowRun) -> None:
        message = (run.state and run.state.message) or ""
        if message.startswith((recovery.NO_HEARTBEAT, recovery.RESUMED)):
            note = "Its worker was out of reach, but is still running it."
            alive: State[object] = Running(message=note)
            self._client.set_flow_run_state(run.id, alive, force=True)
            log(logging.WARNING, f"The run was thought to be lost. {note}")
