"""Run a command or a Python call in the sandbox, and hold it to its secrets and `writes`."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeVar

from squadron_gen.agents.protocol import Request
from squadron_gen.agents.tools.sandbox import Sandbox, sandbox_fault
from squadron_gen.common.errors import UserError
from squadron_gen.common.key_files import KeyFiles
from squadron_gen.common.masking import Masker
from squadron_gen.common.processes import ProcessResult
from squadron_gen.common.surrogates import to_bytes
from squadron_gen.common.values import Json
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.forge.token import find_token
from squadron_gen.runtime.task.output import OutputStream
from squadron_gen.runtime.task.writes.bounds import bounds_of
from squadron_gen.runtime.task.writes.guard import WriteGuard
from squadron_gen.runtime.task.writes.targets import words_of
from squadron_gen.runtime.values.sandboxing import Sandboxing

_VARIABLE = re.compile(r"\$\{?(\w+)")

T = TypeVar("T", bound=Json)


class SandboxedProcess:
    """For one attempt. `script` is the command's text, if it is one."""

    def __init__(
        self,
        context: TaskContext,
        settings: Sandboxing,
        cwd: str | None,
        env: Mapping[str, str],
        script: str = "",
    ) -> None:
        self._context, self._settings, self._script = context, settings, script
        self._folder, self._env = context.folder(cwd), context.environment(env)
        self._own = {name: env[name] for name in settings.own_variables}
        self._declared = set(env).union(*context.step_env.layers)

    @cached_property
    def _hide(self) -> Masker:
        """Masks every secret but those in its own `env`."""
        context = self._context
        secrets = [*context.all_secrets().values()]
        if forge := context.step_env.forge:
            secrets.append(find_token(forge, context) or "")
        own = list(self._own.values())
        return Masker([each for each in secrets if Masker([each])(own) == own])

    def without_secrets(self, value: T) -> T:
        """For what the command is handed besides its variables."""
        if (masked := self._hide(value)) != value:
            self._context.warn(
                'a value holds a secret that the sandbox\'s own "env" does not name,'
                " so it is masked"
            )
        return masked

    def run(
        self,
        argv: Sequence[str],
        start: Callable[..., ProcessResult],
        pass_fds: Sequence[int],
        stderr: OutputStream,
    ) -> ProcessResult:
        """As `Sandbox.execute`. What was refused ends its stderr, and so is logged."""
        if fault := sandbox_fault(self._env, self._folder):
            raise UserError(fault)
        request = self._request()
        with self._guarded(request) as begin, Sandbox(request, lambda: 0) as sandbox:
            self._warn_of_withheld(sandbox.variables)

            def begun(*words: object, **options: object) -> ProcessResult:
                begin()
                return start(*words, **options)

            done, refused = sandbox.execute(argv, begun, self._own, pass_fds)
            notes = "".join(f"[{each}]\n" for each in refused)
            if notes and done.stderr and not done.stderr.endswith("\n"):
                notes = f"\n{notes}"
            stderr.feed(to_bytes(notes))
        return replace(done, stderr=done.stderr + notes)

    def _request(self) -> Request:
        context, settings = self._context, self._settings
        env = {n: v for n, v in self._env.items() if n not in context.step_env.secrets}
        around = self._declared & env.keys() - self._own.keys()
        return Request(
            prompt="",
            cwd=self._folder,
            env=env,
            timeout=0,
            network=settings.network,
            own_variables=[n for n in around if context.mask(env[n]) == env[n]],
            homes=context.step_env.homes,
            key_files=KeyFiles.load(self._folder, ()),
            writes=bounds_of(context.step_env, settings.step_cwd, settings.writes),
            warn=context.warn,
        )

    @contextmanager
    def _guarded(self, request: Request) -> Iterator[Callable[[], None]]:
        """Gives what to call as the command starts."""
        if self._settings.is_tool:
            yield lambda: None
            return
        assert request.writes
        guard = WriteGuard(self._context, request.writes, self._folder, "sandboxed", ())
        with guard.watching(self._context.variables):
            yield partial(guard.calling, partial(words_of, self._script))

    def _warn_of_withheld(self, given: Mapping[str, str]) -> None:
        """The command would find them empty, and fail in some way that hides why."""
        named = {*_VARIABLE.findall(self._script)} - {"PWD", "OLDPWD", "SHLVL", "_"}
        withheld = named & self._env.keys() - given.keys() - self._own.keys()
        for name in sorted(withheld):
            if f"{name}=" not in self._script:
                self._context.warn(
                    f"the sandbox is not given {name}; to pass it on, write"
                    f' "{name}: ${{env.{name}}}" under "env"'
                )
