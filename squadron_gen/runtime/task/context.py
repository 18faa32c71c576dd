"""What an action has to work with while it runs inside a task."""

import logging
import os
import secrets
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol, cast

from squadron_gen.agents.protocol import AccountLimit, AgentEvent, Turn, Usage
from squadron_gen.common import descendants
from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.credentials import credentials_in
from squadron_gen.common.errors import UserError
from squadron_gen.common.hashing import fingerprint
from squadron_gen.common.masking import MASK, Masker
from squadron_gen.common.values import ABSENT, Json
from squadron_gen.lifecycle.git.credentials import credentials_in_settings
from squadron_gen.lifecycle.run_start import RunStart
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.journal.transcripts import TranscriptStore
from squadron_gen.runtime.task.masking import KnownSecrets, dotenv_secrets, load_secrets
from squadron_gen.runtime.task.output import (
    AGENT_BATCH_SECONDS,
    LEVELS,
    OutputStream,
    Reporter,
    log,
)
from squadron_gen.runtime.task.transcript import Transcript, TranscriptWriter
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.budget import Ledger
from squadron_gen.runtime.values.control_flow import Interrupted
from squadron_gen.runtime.values.environment import Notes, StepEnvironment
from squadron_gen.runtime.values.result import Result
from squadron_gen.syntax.prefixes import CommandVariables


def process_mark(run_id: str, address: str) -> str:
    return fingerprint([run_id, address])[:16]


def end_leftovers(run_id: str, address: str) -> bool:
    """Whether there were any on this machine. Raises if one cannot be ended."""
    search = partial(descendants.find, process_mark(run_id, address))
    if not search():
        return False
    if survivors := descendants.kill(search):
        ids = ", ".join(str(process.pid) for process in survivors)
        raise UserError(
            f'"{address}" is still running from before, and cannot be ended from here.'
            f" End process {ids}, and resume"
        )
    return True


# The fields of an action that is no command, but which name files or go to a program.
_TAKE_TRUE_TEXT = ("cwd", "env", "tools", "inputs", "arguments", "path")


@dataclass(frozen=True)
class RunChannel:
    """A task's line to its run. Sent to another machine, it keeps the ledger and limits."""

    ledger: Ledger = field(default_factory=Ledger)
    reporter: Reporter = field(default_factory=Reporter)
    stop: threading.Event = field(default_factory=threading.Event)
    # Told the address and the number of each attempt after the first.
    retries: Callable[[str, int], None] | None = None
    # By name, the secrets that steps have printed. It is only ever in memory.
    printed: dict[str, str] = field(default_factory=dict, repr=False)
    # By account, the usage limits that steps of this pass wait out.
    limits: dict[str, AccountLimit] = field(default_factory=dict)

    def __reduce__(self) -> tuple[object, ...]:
        return partial(RunChannel, limits=dict(self.limits)), (self.ledger,)


class TaskContext:
    """One step's surroundings. It lasts through Prefect's retries of the task."""

    def __init__(
        self,
        address: str,
        step_env: StepEnvironment,
        link: RunChannel,
        history: Sequence[Turn] = (),
        progress: Json = None,
        notes: Notes | None = None,
    ) -> None:
        self.address, self.step_env, self.link = address, step_env, link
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
        # The run's first snapshot of the checkout that the step works in.
        self.start: RunStart | None = None
        # For a `wait`: what its command came to, before the task began.
        self.last_poll: Result | None = None
        # A sandbox test starts no program, so it does not ask git for its settings.
        self.may_start_programs = True
        # What only some commands of the step's script are given.
        self.command_variables: CommandVariables | None = None
        self._transcript = Transcript()
        self._call: str | None = None
        self._own_cwd: str | None = None

    @cached_property
    def secret_values(self) -> dict[str, str]:
        return load_secrets(self.step_env)

    @cached_property
    def _process_variables(self) -> dict[str, str]:
        return dict(os.environ)

    @cached_property
    def _written_variables(self) -> dict[str, str]:
        return self.step_env.environment(self._process_variables | self.secret_values)

    @cached_property
    def variables(self) -> dict[str, str]:
        """The environment without the step's own `env`."""
        if not self.step_env.layers:
            return self._written_variables
        return self.known.restore(self._written_variables)

    @property
    def mask(self) -> Masker:
        """For all that is shown, logged or told to a model."""
        return self.known.mask

    @cached_property
    def known(self) -> KnownSecrets:
        """The declared secrets, and the credentials that the step might come across."""
        process = self._process_variables
        found = self._secrets_among(process) | self.secret_values
        found |= self.notes.secret_args
        found |= {n: v for n, v in self._secrets_in_files().items() if n not in found}
        # A variable that cannot be filled in fails the step where it is used.
        with suppress(UserError):
            written = self._written_variables.items()
            own = {n: v for n, v in written if v != process.get(n) and MASK not in v}
            found |= {f"env.{n}": v for n, v in self._secrets_among(own).items()}
        return self._knowing(found)

    def _knowing(self, values: Mapping[str, str]) -> KnownSecrets:
        return KnownSecrets(values, self.notes.mask_tag, self.link.printed)

    @property
    def _declared(self) -> tuple[str, ...]:
        return *self.step_env.secrets, *self.step_env.masked

    def _secrets_among(self, variables: Mapping[str, str]) -> dict[str, str]:
        declared = {n: variables[n] for n in self._declared if n in variables}
        return declared | credentials_in(variables)

    def _secrets_in_files(self) -> dict[str, str]:
        """In `.env` files and git's settings."""
        step_env = self.step_env
        own = Path(step_env.start), step_env.folder(), step_env.folder(self._own_cwd)
        folders = dict.fromkeys(own)
        found = dotenv_secrets([*step_env.homes, *folders], self._declared, own[0])
        for folder in folders if self.may_start_programs else ():
            found |= credentials_in_settings(Workspace(folder, os.environ))
        return found

    def _look_again(self) -> None:
        self._learn(self._secrets_in_files())

    def _learn(self, now: Mapping[str, str]) -> None:
        known = self.known.values
        if new := {n: v for n, v in now.items() if v not in known.values()}:
            replaced = {f"earlier.{n}": known[n] for n in new if n in known}
            self.known = self._knowing({**known, **new, **replaced})

    def all_secrets(self) -> Mapping[str, str]:
        """By name, with those that have been written to a file meanwhile."""
        self._look_again()
        return self.known.values

    def prepare(self, action: "Action") -> "Action":
        """The action with the true text of the secrets that earlier steps have printed.

        What goes to a model keeps the mask.
        """
        restore, step_env = self.known.restore, self.step_env
        self.step_env = replace(
            step_env,
            cwd=restore(step_env.cwd),
            template_inputs=restore(step_env.template_inputs, for_model=True),
        )
        is_command, record = action.kind.has(Trait.COMMAND), cast(Any, action)
        changes = {}
        for name in (each.name for each in fields(record)):
            for_model = not is_command and name not in _TAKE_TRUE_TEXT
            value = getattr(action, name)
            if (restored := restore(value, for_model=for_model)) is not value:
                changes[name] = restored
        action = replace(record, **changes) if changes else action
        own = self._secrets_among(getattr(action, "env", {}))
        self._learn({f"env.{name}": value for name, value in own.items()})
        if action.cwd or self.step_env.cwd != step_env.cwd:
            self._own_cwd = action.cwd
            self._look_again()
        return action

    def mask_result(self, result: Result, kind: ActionKind) -> Result:
        # The step may have added a remote, or written a `.env`.
        self._look_again()
        masked = self.known.mask_result(result)
        # These outputs name the run's own folders and commits, which the flow uses.
        is_ours = kind in (ActionKind.WORKTREE, ActionKind.SET_ASIDE)
        return replace(masked, output=result.output) if is_ours else masked

    def read_env(self, name: str) -> Json:
        """A variable, or ABSENT. The transcript shows its name in place of its value."""
        if name not in self._written_variables:
            return ABSENT
        self._transcript.variables[name] = self._written_variables[name]
        return self._written_variables[name]

    def environment(self, own: Mapping[str, str]) -> dict[str, str]:
        if missing := [
            name for name in self.step_env.secrets if name not in self.variables
        ]:
            raise UserError(f"the secret {missing[0]} is not set")
        return {**self.variables, **own}

    def folder(self, own: str | None) -> Path:
        if not (folder := self.step_env.folder(own)).is_dir():
            raise UserError(f"there is no folder {folder} to run in")
        return folder

    def workspace(self, cwd: str | None, env: Mapping[str, str]) -> Workspace:
        return Workspace(
            self.folder(cwd),
            self.environment(env),
            self.notes.run_id,
            self.warn,
            secrets=self.all_secrets(),
            start=self.start,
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
            step = addresses.for_people(self.address)
            where = ", ".join(filter(None, [self.notes.pipeline, step]))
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
        return min(timeout, self.step_env.deadline - time.time())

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
        self._transcript.mask = self.mask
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
        opened = partial(OutputStream, LEVELS[stream], self.mask, echo, keep)
        return opened(AGENT_BATCH_SECONDS) if stream == "agent" else opened()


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
