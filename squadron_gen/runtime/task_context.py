"""What an action has to work with while it runs inside a task."""

import logging
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

from squadron_gen.agents.protocol import AgentEvent, Turn, Usage
from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.budget import Ledger
from squadron_gen.runtime.masking import Masker, load_secrets
from squadron_gen.runtime.notes import Notes
from squadron_gen.runtime.place import Place
from squadron_gen.runtime.reporting import Reporter, log
from squadron_gen.runtime.result import Result
from squadron_gen.runtime.transcript import LEVELS, Transcript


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
        self.entries: list[Json] = []

    @cached_property
    def secret_values(self) -> dict[str, str]:
        return load_secrets(self.place)

    @cached_property
    def variables(self) -> dict[str, str]:
        """The environment without the step's own `env`."""
        return self.place.environment({**os.environ, **self.secret_values})

    @cached_property
    def mask(self) -> Masker:
        names = (*self.place.secrets, *self.place.masked)
        return Masker(
            [*self.secret_values.values(), *(self.variables.get(n, "") for n in names)]
        )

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
        if warning not in self.warned:
            self.warned.add(warning)
            where = ", ".join(filter(None, [self.notes.pipeline, self.address]))
            message = self.mask(f"{where}: {warning}")
            log(logging.WARNING, message)
            self.link.reporter.note(logging.WARNING, message)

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

    def asking(self, adapter: str, model: str | None) -> None:
        """The step turns to this agent: its first choice, or a fallback."""
        self.entries.append({"kind": "agent", "adapter": adapter, "model": model})

    def record(self, event: AgentEvent) -> None:
        """Add to the step's transcript. Any thread may call it."""
        self.entries.append({"kind": event.kind, "text": self.mask(event.text)})

    def transcript(self, stream: str) -> Transcript:
        def echo(text: str) -> None:
            self.link.reporter.output(self.address, stream, text)

        return Transcript(LEVELS[stream], self.mask, echo)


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
