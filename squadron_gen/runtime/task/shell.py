"""Run a shell command, once or until it succeeds, or let time pass."""

import errno
import logging
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, TYPE_CHECKING, ClassVar, Literal

from squadron_gen.common import limits
from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.durations import parse_duration
from squadron_gen.common.errors import UserError
from squadron_gen.common.processes import ProcessResult, run_process, unnamed_file
from squadron_gen.common.values import (
    ABSENT,
    Json,
    StandIn,
    as_text,
    json_or_text,
    parse_number,
)
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.values.control_flow import Interrupted
from squadron_gen.runtime.values.result import COMPLETED, FAILED, LOSSY, Result
from squadron_gen.runtime.values.sandboxing import Sandboxing
from squadron_gen.runtime.values.text import fill
from squadron_gen.syntax.commands import Words, is_shipping, simple_commands
from squadron_gen.syntax.pipes import with_pipe_checks

if TYPE_CHECKING:
    from squadron_gen.runtime.task.sandboxed import SandboxedProcess

_RAW = re.compile(r"\$\{(sq_\w+)\|raw\}")
_VARIABLE = re.compile(r"\bsq_\w+")
_TWIN = re.compile(r"__(printed|parsed)\Z")
# A failed line inside `$( )` counts too, from bash 4.4 on.
_STRICT = "shopt -s inherit_errexit 2>/dev/null || :"
_END_LINES, _END_CHARACTERS = 20, 2_000

Shell = Literal["sh", "bash"]


@dataclass(frozen=True)
class Integer:
    value: Json


def integer(value: Json) -> Integer:
    """Require a whole number for a value in `$(( ))`, where other text could run as code."""
    return Integer(1 if isinstance(value, StandIn) else value)


@dataclass(frozen=True)
class Command:
    kind: ClassVar[ActionKind] = ActionKind.RUN

    script: str
    values: Mapping[str, Json | Integer]
    stdin: Json
    cwd: str | None
    env: Mapping[str, str]
    timeout: float
    # None is bash too.
    shell: Shell | None = None
    # Whether stdin is a step's untrimmed stdout. Stored fingerprints hold it trimmed.
    is_piped: bool = False
    sandbox: Sandboxing | None = None

    def fingerprint_data(self) -> Json:
        # By position, so that the compiler is free to name the variables better.
        texts = self._texts()
        # `${id}` and `${id.json}` count as one variable, unless their texts differ.
        twins = {
            name: first
            for name in texts
            if (first := _TWIN.sub("", name)) != name
            and texts.get(first) == texts[name]
        }
        texts = {name: text for name, text in texts.items() if name not in twins}
        numbers = {name: f"sq_{n}" for n, name in enumerate(texts)}
        numbers |= {name: numbers[first] for name, first in twins.items()}
        script = _VARIABLE.sub(
            lambda found: numbers.get(found[0], found[0]), self.script
        )
        return [
            script,
            list(texts.values()),
            as_text(self.stdin).strip() if self.is_piped else as_text(self.stdin),
            self.cwd,
            self.env,
            # The default was sh once, so stored fingerprints name neither.
            *(["bash"] if self.shell == "bash" else []),
            *(self.sandbox.fingerprint_items() if self.sandbox else []),
        ]

    def ships(self) -> bool:
        """Whether it may push, publish, or open or merge a pull request."""
        return any(map(is_shipping, self._commands()))

    def only_pushes(self) -> bool:
        """Whether it pushes the commits that there are, and makes none."""
        # Each step is asked, and parsing costs more than looking.
        if "push" not in "".join([self.script, *self._texts().values()]):
            return False
        starts = {words[:2] for words in self._commands()}
        return ("git", "push") in starts and ("git", "commit") not in starts

    def _commands(self) -> list[Words]:
        texts = self._texts()
        script = _RAW.sub(lambda found: texts.get(found[1], found[0]), self.script)
        return simple_commands(script, texts)

    def preview(self, commands: Mapping[str, str]) -> dict[str, Json]:
        written = commands.get(self.script)
        command = fill(written, self._texts().get) if written else self.script
        shown: dict[str, Json] = {"command": command}
        shown |= {"shell": self.shell} if self.shell else {}
        return shown | (self.sandbox.settings() if self.sandbox else {})

    def _argv(self, assignments: IO[bytes], script: str) -> list[str]:
        load = f". /dev/fd/{assignments.fileno()}"
        if self.shell == "sh":
            return ["/bin/sh", "-c", f"{load}; {script}"]
        # By our own PATH, which the step's may leave out.
        if not (bash := shutil.which("bash")):
            raise UserError('bash is not installed; install it, or write "shell: sh"')
        return [bash, "--norc", "-ec", f"{load}; {_STRICT}; {with_pipe_checks(script)}"]

    def _texts(self) -> dict[str, str]:
        return {
            name: as_text(value.value if isinstance(value, Integer) else value)
            for name, value in self.values.items()
        }

    def _checked_texts(self) -> dict[str, str]:
        texts = self._texts()
        for name, text in texts.items():
            if "\0" in text:
                raise UserError(
                    f'"{name[3:]}" holds a NUL character, which a shell cannot; use "input"'
                )
            if isinstance(self.values[name], Integer):
                if not isinstance(number := parse_number(text), int):
                    raise UserError(
                        f'$(( )) needs a whole number, but "{name[3:]}" is "{text}"'
                    )
                texts[name] = str(number)
        return texts

    def perform(self, context: TaskContext) -> Result:
        texts, stdin = self._checked_texts(), as_text(self.stdin)
        if box := sandboxed(context, self.sandbox, self.cwd, self.env, self.script):
            texts, stdin = box.without_secrets(texts), box.without_secrets(stdin)
        script = _RAW.sub(lambda found: texts.get(found[1], found[0]), self.script)
        assigned = texts
        if context.command_variables:
            is_bash = self.shell != "sh"
            script, more = context.command_variables.applied_to(script, is_bash=is_bash)
            assigned = texts | more
        # Arguments and the environment are capped at 128 KiB; a file is not.
        assignments = "".join(
            f"{name}={shlex.quote(text)}\n" for name, text in assigned.items()
        )
        seconds = context.seconds_left(self.timeout)
        context.running(self.script, texts, stdin)
        with unnamed_file(assignments) as file:
            argv = self._argv(file, script)
            finished = run_logged(
                argv, context, self.cwd, self.env, seconds, stdin, file, box
            )
        result = printed(finished.stdout, finished.stderr.strip(), finished.margins)
        if finished.is_lossy:
            result = replace(result, notes={LOSSY: True})
        if finished.exit_code == 0:
            return replace(result, output=json_or_text(str(result.stdout)))
        # Masked first, or the cut could leave a part of a secret.
        end = end_of(context.mask(result.stdout or ""))
        if end and result.stderr:
            # As from `make test`. It stays out of the error, which `retryOn` reads.
            message = f"{context.address}: the end of stdout:\n{end}"
            context.link.reporter.note(logging.INFO, message)
        return _failure(result, finished, seconds, result.stderr or end)


def sandboxed(
    context: TaskContext,
    settings: Sandboxing | None,
    cwd: str | None,
    env: Mapping[str, str],
    script: str = "",
) -> "SandboxedProcess | None":
    if not settings:
        return None
    # Imported here, so that other commands do not pay for the agents.
    from squadron_gen.runtime.task.sandboxed import SandboxedProcess

    return SandboxedProcess(context, settings, cwd, env, script)


def run_logged(
    argv: Sequence[str],
    context: TaskContext,
    cwd: str | None,
    env: Mapping[str, str],
    seconds: float,
    stdin: str,
    file: IO[bytes],
    box: "SandboxedProcess | None" = None,
) -> ProcessResult:
    """Run a step's process, which inherits `file`, and log its output as it comes."""
    outputs = {stream: context.output(stream) for stream in ("stdout", "stderr")}

    def should_stop() -> bool:
        for output in outputs.values():
            output.tick()
        return context.link.stop.is_set()

    start = partial(
        run_process,
        timeout=seconds,
        stdin=stdin,
        on_output=lambda stream, data: outputs[stream].feed(data),
        should_stop=should_stop,
        trims=True,
    )
    try:
        if box:
            finished = box.run(argv, start, [file.fileno()], outputs["stderr"])
        else:
            folder, variables = context.folder(cwd), context.environment(env)
            finished = start(argv, cwd=folder, env=variables, pass_fds=[file.fileno()])
    except OSError as error:
        if error.errno != errno.E2BIG:
            raise
        raise UserError(
            'the command or its "env" is too long; pass large data as a value'
        ) from None
    finally:
        for output in outputs.values():
            output.close()
    if finished.ending == "stopped":
        raise Interrupted
    if finished.ending == "overflow":
        most = limits.OUTPUT_BYTES // limits.MIB
        raise UserError(f"Command printed more than the limit of {most} MiB")
    return finished


def printed(raw: str, stderr: str, trimmed: tuple[str, str] = ("", "")) -> Result:
    """The result of a command that succeeds, as yet without its output.

    `trimmed` is the white space that has been taken off each end of `raw` already.
    """
    if not (stdout := raw.strip()):
        return Result(COMPLETED, ABSENT, "", stderr, 0, margins=("", raw.join(trimmed)))
    start = raw.index(stdout[0])
    margins = trimmed[0] + raw[:start], raw[start + len(stdout) :] + trimmed[1]
    return Result(COMPLETED, ABSENT, stdout, stderr, 0, margins=margins)


def end_of(stdout: str) -> str:
    end = "\n".join(stdout[-_END_CHARACTERS:].split("\n")[-_END_LINES:])
    return end if end == stdout else f"[...] {end}"


def _failure(
    result: Result, finished: ProcessResult, seconds: float, cause: str
) -> Result:
    code = finished.exit_code
    if code is None:
        error = f"Command timed out after {round(seconds, 1):g} s (timeout)"
        error += f": {cause}" if cause else ""
    else:
        error = f"Command failed (exit {code}): {cause}"
    return replace(result, status=FAILED, exit_code=code or ABSENT, error=error)


@dataclass(frozen=True)
class Wait:
    kind: ClassVar[ActionKind] = ActionKind.WAIT
    cwd: ClassVar[None] = None

    duration: Json

    @property
    def seconds(self) -> float:
        """It may be 0, so that an argument can switch a wait off."""
        is_off = as_text(self.duration).strip().rstrip("smhd") == "0"
        return 0 if is_off else parse_duration(self.duration)

    def fingerprint_data(self) -> Json:
        return [self.kind, as_text(self.duration)]

    def preview(self, commands: Mapping[str, str]) -> dict[str, Json]:
        return {"wait": as_text(self.duration)}

    def perform(self, context: TaskContext) -> Result:
        return Result(COMPLETED, {"seconds": self.seconds})


@dataclass(frozen=True, kw_only=True)
class Poll(Command):
    """`timeout` is for all the tries together. Carried out alone, it tries once."""

    kind = ActionKind.WAIT

    every: Json

    @property
    def seconds(self) -> float:
        return parse_duration(self.every)

    def fingerprint_data(self) -> Json:
        return [self.kind, super().fingerprint_data()]

    def preview(self, commands: Mapping[str, str]) -> dict[str, Json]:
        return {**super().preview(commands), "every": as_text(self.every)}

    def perform(self, context: TaskContext) -> Result:
        if not context.last_poll:
            return super().perform(context)
        context.running(self.script, self._texts(), as_text(self.stdin))
        return context.last_poll
