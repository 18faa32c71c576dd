"""Run an agent's shell commands. What they leave running ends with the step."""

import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from typing import Self

from squadron_gen.agents.deadlines import POLL_SECONDS
from squadron_gen.agents.protocol import Request
from squadron_gen.common.processes import run_process

# Background processes inherit descriptor 9 even when their output is redirected, so
# their group is watched for as long as any of them lives.
_WRAPPER = 'exec 2>&1 9>&1; /bin/sh -c "$1"; printf "%s %s\\n" "$0" "$?"'


class ShellCommands:
    """A command returns when its shell does. Leaving the `with` block ends the rest."""

    def __init__(self, request: Request, seconds_left: Callable[[], float]) -> None:
        self._request, self._seconds_left = request, seconds_left
        self._closed = threading.Event()
        self._watchers: list[threading.Thread] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if running := sum(watcher.is_alive() for watcher in self._watchers):
            self._request.log(f"Ending what {running} of its commands left running")
        self._closed.set()
        for watcher in self._watchers:
            watcher.join()

    def run(self, command: str, seconds: float) -> str:
        """What the command printed, and how it ended."""
        request, marker = self._request, uuid.uuid4().hex
        output, told = bytearray(), Future[str]()
        expired = threading.Event()

        def on_output(_: str, data: bytes) -> None:
            if told.done():
                return
            output.extend(data)
            start = max(0, len(output) - len(data) - 2 * len(marker))
            if (at := output.find(marker.encode(), start)) >= 0:
                code, newline, _rest = output[at + len(marker) :].partition(b"\n")
                if newline:
                    text = output[:at].decode(errors="replace")
                    told.set_result(f"{text}\n[exit {int(code)}]")

        def watch() -> None:
            try:
                done = run_process(
                    ["/bin/sh", "-c", _WRAPPER, marker, command],
                    cwd=request.cwd.resolve(),
                    env=request.env,
                    timeout=self._seconds_left(),
                    on_output=on_output,
                    should_stop=lambda: self._closed.is_set() or expired.is_set(),
                )
            except Exception as error:  # noqa: BLE001 (the caller raises it)
                if not told.done():
                    told.set_exception(error)
            else:
                if not told.done():
                    ending = "timeout" if expired.is_set() else done.ending
                    told.set_result(f"{done.stdout}\n[{ending}]")

        # In this context, so that the command bears the mark of its step.
        watcher = threading.Thread(target=copy_context().run, args=[watch], daemon=True)
        self._watchers.append(watcher)
        watcher.start()
        deadline = self._seconds_left() - seconds
        while not wait([told], POLL_SECONDS).done:
            if request.should_stop() or self._seconds_left() < deadline:
                expired.set()
        # A command that has left nothing running ends a moment after it reports.
        watcher.join(POLL_SECONDS)
        return told.result()
