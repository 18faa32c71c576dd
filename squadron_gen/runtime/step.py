"""What a generated task is given: the means to run a command or ask an agent."""

import os
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, Self

from squadron_gen.agents.protocol import (
    AgentError,
    Attachment,
    NeedsPerson,
    OutOfBudget,
    Permissions,
    Usage,
)
from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.common.processes import owned_by
from squadron_gen.common.values import ABSENT, Json, Piped
from squadron_gen.runtime.actions.commands import Command, Integer, Shell
from squadron_gen.runtime.actions.python_calls import PythonCall
from squadron_gen.runtime.actions.questions import Question
from squadron_gen.runtime.actions.waits import Poll, Wait
from squadron_gen.runtime.control_flow import Interrupted, StepFailed
from squadron_gen.runtime.formatting import Deferred, no_value
from squadron_gen.runtime.leftovers import process_mark
from squadron_gen.runtime.lifecycle_step import LifecycleStep
from squadron_gen.runtime.result import FAILED, Result, shorten
from squadron_gen.runtime.task_context import Action, TaskContext
from squadron_gen.runtime.tools.declarations import Tool
from squadron_gen.runtime.tools.pending import PendingCall, approved_in
from squadron_gen.runtime.writes.breaches import OutOfBounds
from squadron_gen.runtime.writes.steps import running

_ERROR_CHARACTERS = 8_000


class Step(LifecycleStep):
    """One execution of a step. It can be pickled, and needs nothing from the flow."""

    def __init__(self, context: TaskContext) -> None:
        self._context = context
        self._unset: list[str] = []

    def env(self, name: str) -> Json:
        """A variable of the process or the pipeline, or ABSENT."""
        return self._context.read_env(name)

    def required(self, value: Json, written: str) -> Any:
        """A variable's value. If it is absent, the step fails before it runs."""
        if value is ABSENT:
            self._unset.append(written)
        return value

    def shell(
        self,
        command: str,
        /,
        *,
        shell: Shell | None = None,
        stdin: Json = ABSENT,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float = 300,
        **values: Json | Integer,
    ) -> Result:
        """Run a command, with each value in the shell variable of its name.

        Bash stops at the first line or stage that fails. `sh` is the plain /bin/sh.
        """
        action = Command(command, values, stdin, cwd, env or {}, timeout, shell)
        return self._perform(replace(action, is_piped=isinstance(stdin, Piped)))

    def wait(self, duration: Json, /) -> Result:
        """Let a length of time pass, given in seconds or as text such as `30m`."""
        return self._perform(Wait(duration))

    def poll(
        self,
        command: str,
        /,
        *,
        every: Json = "1m",
        shell: Shell | None = None,
        stdin: Json = ABSENT,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float = 3600,
        **values: Json | Integer,
    ) -> Result:
        """As `shell`, again and again until the command succeeds or the time is up."""
        poll = Poll(command, values, stdin, cwd, env or {}, timeout, shell, every=every)
        return self._perform(replace(poll, is_piped=isinstance(stdin, Piped)))

    def python(
        self,
        call: str,
        /,
        *,
        args: Mapping[str, Json] | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float = 300,
    ) -> Result:
        """Call `package.module:function` in a child process. An absent argument is left out."""
        return self._perform(PythonCall(call, args or {}, cwd, env or {}, timeout))

    def ask(
        self,
        task: str,
        /,
        *,
        agent: str | None = None,
        agent_id: str | None = None,
        model: str | None = None,
        fallback: Sequence[str] | None = None,
        thinking: str | None = None,
        runtime: str | None = None,
        mode: str | None = None,
        sandbox: str | None = None,
        permissions: Permissions | None = None,
        writes: Sequence[str] | None = None,
        attachments: Sequence[Attachment] = (),
        system: str | None = None,
        max_turns: int | None = None,
        allow_key_files: Sequence[str] = (),
        tools: Sequence[Tool] = (),
        schema: Json = None,
        needs: Sequence[str] = (),
        reads: Sequence[str] = (),
        input: Json = ABSENT,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float = 600,
    ) -> Result:
        """Give an agent a task of its own.

        Later steps act on the fields of the reply in `needs`, and on any in `reads`.
        """
        options = {"runtime": runtime, "mode": mode, "sandbox": sandbox}
        question = Question(
            kind=ActionKind.SPAWN,
            prompt=task,
            input=input,
            model=model,
            fallback=fallback,
            permissions=permissions,
            writes=writes,
            schema=schema,
            needs=needs,
            reads=reads,
            system=system,
            max_turns=max_turns,
            allow_key_files=allow_key_files,
            tools=tools,
            cwd=cwd,
            env=env or {},
            timeout=timeout,
            agent=agent,
            agent_id=agent_id,
            thinking=thinking,
            attachments=attachments,
            options={name: value for name, value in options.items() if value},
        )
        return self._perform(question)

    def _perform(self, action: Action) -> Result:
        context = self._context
        if context.link.stop.is_set():
            raise Interrupted
        result = context.attempt(
            lambda: _finish(self._carry_out(action), action.kind, context)
        )
        if result.status == FAILED:
            raise StepFailed(result)
        return result

    def _carry_out(self, action: Action) -> Result:
        context = self._context
        approved = approved_in(context.progress)
        try:
            self._check_variables(action)
            action = context.prepare(action)
            with owned_by(process_mark(context.notes.run_id, context.address)):
                if approved and isinstance(action, Question):
                    return action.make_approved(context, approved)
                with _made_known(action, context):
                    return action.perform(context)
        except (OutOfBudget, NeedsPerson) as pause:
            raise Unfinished.of(pause, context) from None
        except OutOfBounds as breach:
            return breach.result
        except (AgentError, UserError, OSError, ValueError) as error:
            return Result(FAILED, error=str(error))
        except Interrupted:
            raise
        except Exception as error:  # noqa: BLE001 (its text has to be masked too)
            return Result(FAILED, error=f"{type(error).__name__}: {error}")

    def _check_variables(self, action: Action) -> None:
        context = self._context
        own = getattr(action, "env", {})
        if unset := [*self._unset, *_unset_in_layers(context, own)]:
            # A secret that is not set has a message of its own.
            context.environment({})
            errors = (no_value(written) for written in dict.fromkeys(unset))
            raise UserError("\n".join(errors))


def _unset_in_layers(context: TaskContext, own: Collection[str]) -> Iterator[str]:
    """The references to unset variables in the `env` of the pipeline and its containers."""
    wanted: set[str] = {name for layer in context.place.layers for name in layer}
    wanted -= {*own}
    # The references that no layer has answered yet, with their variables.
    open_references: dict[str, str] = {}
    for layer in reversed(context.place.layers):
        used = layer.keys() & {*wanted, *open_references.values()}
        wanted -= used
        open_references = {r: v for r, v in open_references.items() if v not in used}
        for value in (layer[name] for name in sorted(used)):
            open_references |= value.variables if isinstance(value, Deferred) else {}
    for written, name in open_references.items():
        if name not in os.environ and name not in context.secret_values:
            yield written


def _made_known(action: Action, context: TaskContext) -> AbstractContextManager[None]:
    """So that an agent beside this step is not blamed for what the step writes."""
    match action:
        case Command():
            return running(context, action.cwd, action.script)
        case PythonCall():
            return running(context, action.cwd, "")
        case Wait() | Question():
            return nullcontext()
    return running(context, action.cwd, None)


class Unfinished(Exception):
    """The budget or a `call` stopped a step, which can go on from `progress`."""

    def __init__(
        self, usage: Usage, progress: Json, call: PendingCall | None, failures: int
    ) -> None:
        super().__init__(usage, progress, call, failures)
        self.usage, self.progress = usage, progress
        self.call, self.failures = call, failures

    @classmethod
    def of(cls, pause: OutOfBudget | NeedsPerson, context: TaskContext) -> Self:
        call = pause.question if isinstance(pause, NeedsPerson) else None
        progress = context.mask(pause.progress)
        return cls(context.usage, progress, call, context.attempts - 1)

    def __str__(self) -> str:
        if self.call:
            return f'the call of "{self.call["tool"]}" waits for a person'
        return "the budget is spent"

    def __repr__(self) -> str:
        return str(self)


def _finish(result: Result, kind: ActionKind, context: TaskContext) -> Result:
    """Masked before it is returned, so that live and replayed values agree."""
    masked = context.mask_result(result, kind)
    return replace(
        masked,
        error=masked.error and shorten(masked.error, _ERROR_CHARACTERS),
        usage=context.usage,
        duration=round((time.time() - context.began) * 1000),
    )
