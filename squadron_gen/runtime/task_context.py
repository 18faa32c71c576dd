"""What an action has to work with while it runs inside a task."""

import logging
import os
import secrets
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol

from squadron_gen.agents.protocol import AgentEvent, Turn, Usage
from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import ABSENT, Json
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.budget import Ledger
from squadron_gen.runtime.control_flow import Interrupted
from squadron_gen.runtime.journal.transcripts import TranscriptStore
from squadron_gen.runtime.masking import Masker, load_secrets
from squadron_gen.runtime.notes import Notes
from squadron_gen.runtime.output_stream import LEVELS, OutputStream
from squadron_gen.runtime.place import Place
from squadron_gen.runtime.reporting import Reporter, log
from squadron_gen.runtime.result import Result
from squadron_gen.runtime.transcript import Transcript, credentials
from squadron_gen.runtime.transcript_writer import TranscriptWriter


@dataclass(frozen=True)
class RunChannel:
    """A task's line to its run. Sent to another machine, it keeps only the ledger."""

    ledger: Ledger = field(default_factory=Ledger)
    reporter: Reporter = field(default_factory=Reporter)
    stop: threading.Event = field(default_factory=threading.Event)
    # Told the address and the number of each attempt after the first.
    retries: Callable[[str, int], None] | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return RunChannel, (self.ledger,)


class TaskContext:
    """One step's surroundings. It lasts through Prefect's retries of the task."""

    def __init__(
        self,
        address: str,
        place: Place,
        link: RunChannel,
        history: Sequence[Turn] = (),
        progress: Json = None,
        notes: Notes | None = None,
    ) -> None:
        self.address, self.place, self.link = address, place, link
        self.history, self.progress = history, progress
        self.notes = notes or Notes()
        self.usage = Usage()
        self.attempts = 0
        self.began = time.time()
        self.warned: set[str] = set()
        # Tells this execution from others at its address. Its records name it.
        self.execution = secrets.token_hex(6)
        # Where its transcript goes, and the step's kind. Tests and dry runs keep none.
        self.destination: tuple[TranscriptStore, str] | None = None
        # How often its address has been voided, so that it runs again.
        self.generation = 0
        # For a `wait`: what its command came to, before the task began.
        self.last_poll: Result | None = None
        self._transcript = Transcript()
        self._call: str | None = None

    @cached_property
    def secret_values(self) -> dict[str, str]:
        return load_secrets(self.place)

    @cached_property
    def variables(self) -> dict[str, str]:
        """The environment without the step's own `env`."""
        return self.place.environment({**os.environ, **self.secret_values})

    @cached_property
    def mask(self) -> Masker:
        return Masker(self._secrets())

    def _secrets(self) -> list[str]:
        names = (*self.place.secrets, *self.place.masked)
        return [
            *self.secret_values.values(),
            *(self.variables.get(n, "") for n in names),
        ]

    def read_env(self, name: str) -> Json:
        """A variable, or ABSENT. The transcript shows its name in place of its value."""
        if name not in self.variables:
            return ABSENT
        self._transcript.variables[name] = self.variables[name]
        return self.variables[name]

    def environment(self, own: Mapping[str, str]) -> dict[str, str]:
        if missing := [
            name for name in self.place.secrets if name not in self.variables
        ]:
            raise UserError(f"the secret {missing[0]} is not set")
        return {**self.variables, **own}

    def folder(self, own: str | None) -> Path:
        if not (folder := self.place.folder(own)).is_dir():
            raise UserError(f"there is no folder {folder} to run in")
        return folder

    def workspace(self, cwd: str | None, env: Mapping[str, str]) -> Workspace:
        return Workspace(
            self.folder(cwd), self.environment(env), self.notes.run_id, self.warn
        )

    def warn(self, warning: str) -> None:
        """Each text is said once in a step."""
        if warning not in self.warned and self._transcript.has_agent:
            text = self._transcript.mask(warning)
            self._transcript.add({"kind": "warning", "text": text})
        self._say(warning)

    def _say(self, warning: str) -> None:
        if warning not in self.warned:
            self.warned.add(warning)
            where = ", ".join(filter(None, [self.notes.pipeline, self.address]))
            message = self.mask(f"{where}: {warning}")
            log(logging.WARNING, message)
            self.link.reporter.note(logging.WARNING, message)

    def attempt(self, work: Callable[[], Result]) -> Result:
        """Make one attempt at the step. An exception is a pause, unless it is a stop."""
        transcript = self._transcript
        if self.destination and not transcript.writer:
            store, kind = self.destination
            transcript.writer = TranscriptWriter(
                store, self.address, self.execution, kind, self._say
            )
        self.begin_attempt()
        if self.attempts > 1:
            transcript.add({"kind": "attempt", "number": self.attempts})
        try:
            result = work()
        except BaseException as stop:
            is_pause = isinstance(stop, Exception) and not isinstance(stop, Interrupted)
            ending = (
                Result("paused", error=str(stop)) if is_pause else Result("interrupted")
            )
            transcript.end(ending, self.attempts)
            raise
        return transcript.end(result, self.attempts)

    def begin_attempt(self) -> None:
        self.attempts += 1
        if self.attempts > 1:
            message = f"{self.address}: attempt {self.attempts}"
            self.link.reporter.note(logging.INFO, message)
            if self.link.retries:
                self.link.retries(self.address, self.attempts)

    def seconds_left(self, timeout: float) -> float:
        """The step's own timeout, cut to what its containers have left."""
        return min(timeout, self.place.deadline - time.time())

    def spend(self, usage: Usage) -> None:
        self.usage += usage
        self.link.ledger.update(self.address, self.usage)
        self._transcript.spent(self.usage)
        self.link.reporter.working(self.address, self._call, self.usage)

    def running(self, script: str, values: Mapping[str, str], stdin: str) -> None:
        """The step is about to run this command."""
        if not self._transcript.has_agent:
            self._transcript.mask = self.mask
        self._transcript.command(script, values, stdin)

    def asking(self, adapter: str, model: str | None) -> None:
        """The step turns to this agent: its first choice, or a fallback."""
        self.calling()
        self._transcript.agent(adapter, model)

    def calling(self) -> None:
        """The step is about to call an agent's tools, with or without the agent."""
        keys = credentials(self.place.with_dotenv(self.variables))
        self._transcript.mask = Masker([*self._secrets(), *keys])
        self._transcript.has_agent = True

    def record(self, event: AgentEvent) -> None:
        """Add to the step's transcript. Any thread may call it."""
        if event.kind in ("call", "result"):
            call = f"{event.tool} {event.text}" if event.kind == "call" else None
            self._call = call and self._transcript.mask(call)
            self.link.reporter.working(self.address, self._call, self.usage)
        self._transcript.event(event)

    def output(self, stream: str) -> OutputStream:
        def echo(text: str) -> None:
            self.link.reporter.output(self.address, stream, text)

        keep = partial(self._transcript.output, stream)
        return OutputStream(LEVELS[stream], self.mask, echo, keep)


class Action(Protocol):
    """What a task asks for: a command, a question for an agent, or work on a project."""

    @property
    def kind(self) -> ActionKind: ...

    @property
    def cwd(self) -> str | None: ...

    def fingerprint_data(self) -> Json:
        """All that decides the result. A finished step is kept while this is the same.

        Journals hold its hash, so write each key out, and add a new one only when set.
        """

    def perform(self, context: TaskContext) -> Result:
        """Do it. A failure is a failed result, or a UserError."""

    def preview(self, commands: Mapping[str, str]) -> dict[str, Json]:
        """What a dry run shows in place of the result."""
