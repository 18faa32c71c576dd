"""Run an agent program, and read the events that it prints as JSON lines."""

import json
import os
import re
import secrets
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import psutil

from squadron_gen.agents.adapters.attachments import Media, split_attachments
from squadron_gen.agents.adapters.repeats import ADVICE, RepeatDetector
from squadron_gen.agents.deadlines import Deadline
from squadron_gen.agents.failures import (
    STOPPED,
    TOO_LONG,
    TransientError,
    excerpt,
    timed_out,
)
from squadron_gen.agents.models.requirements import find_program
from squadron_gen.agents.protocol import AgentError, OutOfBudget, Reply, Request, Turn
from squadron_gen.common import descendants
from squadron_gen.common.processes import ProcessResult, Stream, run_process
from squadron_gen.common.values import JsonMap

_CARRY_ON = "You were interrupted. Carry on from there, without repeating any work."
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


class SessionGone(Exception):
    """The program does not have the session that it was asked to continue."""


class _Repeating(Exception):
    """The program is to be interrupted, and told that it repeats itself."""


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

    def on_event(self, event: JsonMap) -> None:
        """Take in one line of output."""

    def poll(self) -> None:
        """Called ten times a second while the program runs."""

    def start(
        self, arguments: Sequence[str], stdin: str = "", output: Path | None = None
    ) -> ProcessResult:
        """Run it until it exits by itself, or raise AgentError.

        Its standard output goes to the file `output`, if one is given.
        """
        request, lines = self.request, JsonLines()
        if (program := find_program(self.adapter, request.env, request.cwd)) is None:
            raise AgentError(f"the program for {self.adapter} is not on PATH")

        def on_output(stream: Stream, data: bytes) -> None:
            for event in lines.feed(data) if stream == "stdout" else ():
                self.on_event(event)

        def should_stop() -> bool:
            self.poll()
            return request.should_stop()

        redirect = ["/bin/sh", "-c", 'exec "$@" >"$0"', str(output)] if output else []
        with _ending_leftovers(request.log) as mark:
            finished = run_process(
                [*redirect, program, *arguments],
                cwd=request.cwd,
                # OpenCode trusts an inherited PWD over its real working directory.
                env={**request.env, **self.env, **mark, "PWD": str(request.cwd)},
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


@dataclass
class SessionProgram(AgentProgram, ABC):
    """One start of a program that keeps sessions."""

    session: str | None = None
    refused: list[str] = field(default_factory=list)
    # Whether the session holds work that starting again would repeat.
    worked: bool = False
    # Told each finished tool call's name, arguments and result.
    on_result: Callable[[str, str, str], None] = lambda *call: None

    @abstractmethod
    def run(self, prompt: str, media: Sequence[Media], parent: str | None) -> str:
        """The reply, in a copy of the session `parent`, which stays as it was."""

    def denied(self, label: str, *, is_change: bool) -> None:
        """A change that the step's permissions refuse fails it. Others are warned of."""
        if is_change:
            self.refused.append(label)
        else:
            self.request.warn(f"the agent's call to {excerpt(label, 200)} was denied")


def ask_in_session(kind: type[SessionProgram], request: Request) -> Reply:
    """Ask in the session that the history left, or in a new one if that has gone."""
    deadline = Deadline(request)
    question, attached = split_attachments(request)
    # The session that holds this question's unfinished work.
    begun: str | None = (request.progress or {}).get("session")
    refused: list[str] = list((request.progress or {}).get("refused", ()))
    repeats, advised, carry_on = RepeatDetector(), False, _CARRY_ON

    def on_result(name: str, arguments: str, result: str) -> None:
        if repeats.add(name, arguments, result) and not advised:
            raise _Repeating

    def launch(prompt: str, media: Sequence[Media], parent: str | None) -> Reply:
        nonlocal begun
        with tempfile.TemporaryDirectory(prefix="squadron-") as scratch:
            program = kind(request, deadline, Path(scratch), on_result=on_result)
            try:
                text = program.run(prompt, media, parent)
            except (TransientError, OutOfBudget, _Repeating):
                begun = program.session if program.worked else begun
                raise
            finally:
                refused.extend(program.refused)
        worked = program.worked or bool(begun)
        return Reply(text, program.session, program.session, refused, worked)

    def attempt() -> Reply:
        if request.allowance().spent:
            raise OutOfBudget
        if begun:
            with suppress(SessionGone):
                return launch(carry_on, (), begun)
        history = request.history
        if own := [place for place, turn in enumerate(history) if turn.state]:
            prompt = with_transcript(history[own[-1] + 1 :], question)
            with suppress(SessionGone):
                return launch(prompt, attached, history[own[-1]].state)
        if begun or own:
            request.log("The agent's session has gone, so it starts a new one")
        return launch(with_transcript(history, question), attached, None)

    try:
        with suppress(_Repeating):
            return deadline.retry(attempt)
        request.log("The agent is repeating itself, and has been told so")
        advised, carry_on = True, ADVICE
        return deadline.retry(attempt)
    except OutOfBudget:
        raise OutOfBudget({"session": begun, "refused": refused}) from None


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
