"""Note what one execution of a step does, with nothing secret in it."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import cast

from squadron_gen.agents.protocol import AgentEvent, Usage
from squadron_gen.common.masking import Masker
from squadron_gen.common.values import ABSENT, as_text
from squadron_gen.runtime.journal.records import CommandData, Entry
from squadron_gen.runtime.result import COMPLETED, Result, shorten, usage_to_json
from squadron_gen.runtime.transcript_writer import TranscriptWriter

# A command that succeeds within this time is known by its step's record alone.
_COMMAND_SECONDS = 2
# Long enough for the events of one reply to share a batch.
_AGENT_SECONDS = 0.1
# A value is an argument or an earlier result, which the run has in full.
_VALUE_CHARACTERS = 2_000
# A shorter one would be found all over a text.
_SHORTEST_VARIABLE = 4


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
