"""Note what one execution of a step does, and store that as it grows."""

import contextvars
import functools
import math
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import NamedTuple, cast

from squadron_gen.agents.protocol import AgentEvent, Usage
from squadron_gen.common.errors import UserError
from squadron_gen.common.masking import Masker
from squadron_gen.common.values import ABSENT, as_text
from squadron_gen.runtime.journal.records import Entry, Records, usage_to_json
from squadron_gen.runtime.journal.transcripts import (
    TranscriptStore,
    batch_kind,
    batch_prefix,
)
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.result import COMPLETED, CommandData, Result, shorten

# The longest that a step is held up for an entry to be stored.
_WAIT_SECONDS = 2
_RETRY_SECONDS = 5
# A command that succeeds within this time is known by its step's record alone.
_COMMAND_SECONDS = 2
# Long enough for a tool's result to share a batch with the next call, which is sent at once.
_AGENT_SECONDS = 30
# A value is an argument or an earlier result, which the run has in full.
_VALUE_CHARACTERS = 2_000
# A shorter one would be found all over a text.
_SHORTEST_VARIABLE = 4


class TokenBucket:
    """A token bucket of requests. A writer may overdraw it, and then all wait longer."""

    def __init__(self, per_second: float, burst: int) -> None:
        self._interval, self._burst = 1 / per_second, burst
        self._lock = threading.Lock()
        # From this moment on there is room for a request.
        self.free_at = -math.inf

    def take(self) -> None:
        with self._lock:
            full = time.monotonic() - self._burst * self._interval
            self.free_at = max(self.free_at, full) + self._interval


@functools.cache
def _pace_of_process(is_rate_limited: bool) -> TokenBucket:
    # Prefect Cloud's smallest plan allows a whole account 625 requests a minute.
    return TokenBucket(2, burst=30) if is_rate_limited else TokenBucket(5, burst=200)


class _Reading(NamedTuple):
    """What an execution has spent so far, and the tool that it called last."""

    usage: Usage
    tool: str | None

    def fields(self) -> dict[str, object]:
        return {"usage": asdict(self.usage), "tool": self.tool}


class _Batch(NamedTuple):
    entries: list[Entry]
    reading: _Reading


_NO_READING = _Reading(Usage(), None)


class TranscriptWriter:
    """It lasts through a task's retries, and has a thread only while it has work."""

    def __init__(
        self,
        target: TranscriptStore,
        address: str,
        execution: str,
        kind: str,
        warn: Callable[[str], None],
    ) -> None:
        self._target, self._address, self._execution = target, address, execution
        self._head = {"step": address, "execution": execution, "driver": target.driver}
        self._about = {"type": kind, "began": time.time()}
        self._pace, self._warn = _pace_of_process(target.store.is_rate_limited), warn
        # The thread needs the task's Prefect settings and client.
        self._context = contextvars.copy_context()
        self._changed, self._writing = threading.Condition(), threading.Lock()
        self._has_thread, self._due, self._is_closed = False, math.inf, False
        self._pending: list[Entry] = []
        # Batches keep their number and content until they are stored, so none is doubled.
        self._unsent: list[_Batch] = []
        self._sent, self._has_meter = 0, False
        self._reading = self._noted = _NO_READING

    def add(self, entry: Entry, *, within: float) -> None:
        """Have it stored in so many seconds, or as soon after as the pace allows."""
        with self._changed:
            self._pending.append(entry)
            self._is_closed = False
            self._schedule(within)

    def meter(self, usage: Usage, tool: str | None, *, within: float) -> None:
        with self._changed:
            self._reading = _Reading(usage, tool)
            self._schedule(within)

    def hurry(self) -> None:
        """Wait until all is stored, unless that would exceed the pace or take long."""
        with self._changed:
            self._schedule(0)
            if self._pace.free_at <= time.monotonic():
                self._changed.wait_for(lambda: not self._has_thread, _WAIT_SECONDS)

    def discard(self) -> bool:
        """Drop everything, if nothing has been sent yet."""
        with self._writing, self._changed:
            if self._sent or self._unsent:
                return False
            self._pending, self._due = [], math.inf
            self._changed.notify_all()
            return True

    def close(self) -> None:
        """Store the rest, whatever the pace. Only a new entry leads to another try."""
        self._is_closed = True
        self._flush()

    def _flush(self) -> bool:
        """A failure is only a warning, since the step's work stands."""
        with self._writing:
            with self._changed:
                if self._pending or self._reading != self._noted:
                    self._unsent.append(_Batch(self._pending, self._reading))
                self._pending, self._due, self._noted = [], math.inf, self._reading
                self._changed.notify_all()
            try:
                while self._unsent:
                    self._write(self._unsent[0])
                    del self._unsent[0]
            except UserError as error:
                self._warn(f"its transcript may have a gap: {error}")
                return False
        return True

    def _write(self, batch: _Batch) -> None:
        number = self._sent + 1
        reading = batch.reading.fields() if batch.reading != _NO_READING else {}
        if reading and not self._has_meter:
            self._write_meter(reading, number)
        self._pace.take()
        kind, fields = batch_kind(self._address, self._execution), self._head | reading
        self._target.batches().put(
            kind, number, **fields, **self._about, entries=batch.entries
        )
        self._sent += 1

    def _write_meter(self, reading: Mapping[str, object], batch: int) -> None:
        """Once. It leads a reader of the journal to the batches, which have the rest."""
        self._pace.take()
        self._target.journal().put(
            Records.METER,
            addresses.sub_address("", self._execution),
            **self._head,
            **reading,
            batches=batch_prefix(self._address, self._execution),
            batch=batch,
        )
        self._has_meter = True

    def _schedule(self, within: float) -> None:
        self._due = min(self._due, time.monotonic() + within)
        self._changed.notify_all()
        if not self._has_thread:
            self._has_thread, run = True, self._context.copy().run
            threading.Thread(target=run, args=[self._work], daemon=True).start()

    def _work(self) -> None:
        while self._await_turn():
            if not self._flush() and not self._is_closed:
                with self._changed:
                    self._schedule(_RETRY_SECONDS)

    def _await_turn(self) -> bool:
        """False once nothing is left to store."""
        with self._changed:
            while self._due < math.inf:
                left = max(self._due, self._pace.free_at) - time.monotonic()
                if left <= 0:
                    return True
                self._changed.wait(left)
            self._has_thread = False
            self._changed.notify_all()
            return False


class Transcript:
    """Without a `writer`, it keeps nothing."""

    def __init__(self) -> None:
        self.writer: TranscriptWriter | None = None
        self.mask = Masker([])
        self.has_agent = self._has_asked = False
        # The variables that the task has read, whose values are never stored.
        self.variables: dict[str, str] = {}
        self._command: CommandData | None = None
        self._usage, self._tool = Usage(), ""

    def add(self, entry: Entry) -> None:
        if self.writer:
            within = _AGENT_SECONDS if self.has_agent else _COMMAND_SECONDS
            self.writer.add({**entry, "at": round(time.time(), 3)}, within=within)

    def command(self, script: str, values: Mapping[str, str], stdin: str) -> None:
        # An agent's tool is told of by its call and its result.
        if self.has_agent or not self.writer:
            return
        self._command = {"text": self._as_written(script)}
        if values:
            self._command["values"] = {n: self._value(v) for n, v in values.items()}
        if stdin:
            self._command["input"] = self._value(stdin)
        self.add(cast(Entry, {"kind": "command", **self._command}))

    def output(self, stream: str, text: str, is_cut: bool) -> None:
        """`text` has been masked."""
        if stream in ("stdout", "stderr") and not self.has_agent:
            entry: Entry = {"kind": stream, "text": text}
            self.add({**entry, "is_cut": True} if is_cut else entry)

    def agent(self, adapter: str, model: str | None) -> None:
        self._has_asked = True
        self.add({"kind": "agent", "adapter": adapter, "model": model})

    def event(self, event: AgentEvent) -> None:
        if not self.writer:
            return
        is_written = event.kind in ("system", "prompt")
        text = self._as_written(event.text) if is_written else self.mask(event.text)
        entry: Entry = {"kind": event.kind, "text": text}
        if event.tool:
            entry["tool"] = self.mask(event.tool)
        if event.call_id:
            entry["call_id"] = self.mask(event.call_id)
        if event.is_error:
            entry["is_error"] = True
        self.add(entry)
        if event.kind == "call":
            self._tool = entry.get("tool", "")
            self.spent(self._usage)
        # What comes next may be the last thing that this process does.
        if event.kind in ("prompt", "call"):
            self.writer.hurry()

    def spent(self, so_far: Usage) -> None:
        self._usage = so_far
        if self.writer:
            self.writer.meter(so_far, self._tool or None, within=_AGENT_SECONDS)

    def end(self, result: Result, attempt: int) -> Result:
        """Store the rest, or give a result that carries all there is to tell."""
        if not self.writer:
            return result
        is_plain = attempt == 1 and result.completed and not self.has_agent
        if is_plain and self.writer.discard():
            return replace(result, command=self._command)
        entry: Entry = {"kind": "end", "status": str(result.status)}
        if result.error is not ABSENT:
            entry["error"] = self.mask(result.error)
        if result.status == COMPLETED and self._has_asked:
            entry["reply"] = self.mask(result.stdout or as_text(result.output))
        if self._has_asked:
            entry["usage"] = usage_to_json(self._usage)
        self.add(entry)
        self.writer.close()
        return result

    def _value(self, text: str) -> str:
        read = [name for name, value in self.variables.items() if value == text]
        whole = f"${{env.{read[0]}}}" if read and text else self._as_written(text)
        return shorten(whole, _VALUE_CHARACTERS)

    def _as_written(self, text: str) -> str:
        text = self.mask(text)
        for name in sorted(self.variables, key=lambda n: -len(self.variables[n])):
            if len(value := self.variables[name].strip()) >= _SHORTEST_VARIABLE:
                text = Masker([value], f"${{env.{name}}}")(text)
        return text
