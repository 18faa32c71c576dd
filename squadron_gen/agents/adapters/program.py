"""Run an agent program, and read the events that it prints as JSON lines."""

import json
import os
import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import psutil

from squadron_gen.agents.deadlines import Deadline
from squadron_gen.agents.failures import (
    STOPPED,
    TOO_LONG,
    excerpt,
    timed_out,
)
from squadron_gen.agents.models.requirements import find_program
from squadron_gen.agents.protocol import (
    AgentError,
    Request,
    Turn,
    Usage,
)
from squadron_gen.agents.tools.sandbox_limits import trusted_path
from squadron_gen.common import descendants
from squadron_gen.common.processes import ProcessResult, Stream, run_process
from squadron_gen.common.program_versions import version_fault
from squadron_gen.common.values import Json, JsonMap, as_text, dig, text_at

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


class JsonLines:
    """JSON objects, one to a line, out of bytes that arrive in any pieces."""

    def __init__(self) -> None:
        self._rest = bytearray()

    def feed(self, data: bytes) -> Iterator[JsonMap]:
        self._rest += data
        if b"\n" in data:
            *lines, self._rest = self._rest.split(b"\n")
            for line in lines:
                # Programs and their launchers also print notices.
                with suppress(ValueError):
                    if isinstance(event := json.loads(line), dict):
                        yield event


class JsonLinesFile:
    """The JSON lines that have been added to a file since it was last read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = 0
        self._lines = JsonLines()

    def read(self) -> Iterator[JsonMap]:
        with self.path.open("rb") as file:
            file.seek(self.size)
            data = file.read()
        self.size += len(data)
        return self._lines.feed(data)


@dataclass
class AgentProgram:
    """An adapter's program, at work on one request. A method that raises ends it."""

    adapter: ClassVar[str]
    request: Request
    deadline: Deadline
    scratch: Path
    # What the adapter adds to the step's environment.
    env: dict[str, str] = field(default_factory=dict)

    @property
    def start_folder(self) -> Path:
        return self.request.cwd

    def on_event(self, event: JsonMap) -> None:
        """Take in one line of output."""

    def on_stderr(self, data: bytes) -> None:
        """Take in a piece of what it prints there."""

    def poll(self) -> None:
        """Called ten times a second while the program runs."""

    def start(
        self, arguments: Sequence[str], stdin: str = "", output: Path | None = None
    ) -> ProcessResult:
        """Run it until it exits by itself, or raise AgentError.

        Its standard output goes to the file `output`, if one is given.
        """
        request, lines = self.request, JsonLines()
        env = request.adapter_env | self.env
        if request.permissions == "sandboxed":
            # The program runs outside, so it may start nothing that the agent wrote.
            env["PATH"] = trusted_path(env, request.cwd.resolve()) or os.defpath
        if (program := find_program(self.adapter, env, request.cwd)) is None:
            raise AgentError(f"the program for {self.adapter} is not on PATH")
        if fault := version_fault(Path(program).name, program, env):
            raise AgentError(fault)

        def on_output(stream: Stream, data: bytes) -> None:
            if stream == "stderr":
                self.on_stderr(data)
            for event in lines.feed(data) if stream == "stdout" else ():
                self.on_event(event)

        def should_stop() -> bool:
            self.poll()
            return request.should_stop()

        redirect = ["/bin/sh", "-c", 'exec "$@" >"$0"', str(output)] if output else []
        with _ending_leftovers(request.log) as mark:
            finished = run_process(
                [*redirect, program, *arguments],
                cwd=self.start_folder,
                # OpenCode trusts an inherited PWD over its real working directory.
                env={**env, **mark, "PWD": str(self.start_folder)},
                timeout=self.deadline.seconds_left(),
                stdin=stdin,
                on_output=on_output,
                should_stop=should_stop,
            )
        if finished.ending == "timeout":
            raise AgentError(timed_out(request.timeout, self.deadline.last_fault))
        if finished.ending != "exit":
            raise AgentError(STOPPED if finished.ending == "stopped" else TOO_LONG)
        return finished

    def crashed(self, finished: ProcessResult) -> AgentError:
        """The error for an exit with no result."""
        cause = excerpt(_COLOURS.sub("", finished.stderr or finished.stdout))
        code = finished.exit_code
        return AgentError(f"{self.adapter} gave no result (exit {code}): {cause}")


def unreported(total: Usage, reported: Usage) -> Usage:
    """What a program's closing figures add to those that it gave call by call."""
    return Usage(
        max(0, total.input_tokens - reported.input_tokens),
        max(0, total.output_tokens - reported.output_tokens),
        max(0.0, round(total.cost_usd - reported.cost_usd, 9)),
        total.unpriced,
    )


def content_text(content: Json) -> str:
    """A message's or a result's text. A part that has none shows as its type."""
    if not isinstance(content, list):
        return as_text(content or "")
    return "\n".join(
        (
            text_at(part, "text")
            if dig(part, "text") is not None
            else f"[{dig(part, 'type')}]"
        )
        for part in content
    )


def with_transcript(history: Sequence[Turn], prompt: str) -> str:
    """`prompt`, after the turns that the program has no memory of."""
    if not history:
        return prompt
    turns = "".join(
        f"<user>\n{turn.prompt}\n</user>\n<assistant>\n{turn.reply}\n</assistant>\n"
        for turn in history
    )
    return f"<earlier-conversation>\n{turns}</earlier-conversation>\n\n{prompt}"


@contextmanager
def _ending_leftovers(log: Callable[[str], None]) -> Iterator[dict[str, str]]:
    """End what a program leaves running. Gives the variable to add to its environment."""
    mark = secrets.token_hex(8)

    def search() -> list[psutil.Process]:
        return list(filter(_has_lost_its_shell, descendants.find(mark)))

    try:
        yield {descendants.MARKS: f"{os.environ.get(descendants.MARKS, '')} {mark}"}
    finally:
        if left := search():
            log(f"Ending {len(left)} processes that its commands left running")
            descendants.kill(search)


def _has_lost_its_shell(process: psutil.Process) -> bool:
    """A program's own daemon, which other steps may be using, leads its session."""
    with suppress(OSError):
        return not psutil.pid_exists(os.getsid(process.pid))
    return False
