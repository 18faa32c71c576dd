"""Run an agent program that keeps sessions and prints its events as JSON lines."""

import json
import re
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from squadron_gen.agents.adapters.attachments import Media, unpack
from squadron_gen.agents.adapters.leftovers import ending_leftovers
from squadron_gen.agents.adapters.repeats import ADVICE, Repeats
from squadron_gen.agents.deadlines import Deadline
from squadron_gen.agents.error_texts import STOPPED, TOO_LONG, excerpt, timed_out
from squadron_gen.agents.failures import Transient
from squadron_gen.agents.models.readiness import find_program
from squadron_gen.agents.protocol import AgentError, OutOfBudget, Reply, Request, Turn
from squadron_gen.common.processes import Finished, Stream, run_process
from squadron_gen.common.values import Json

_CARRY_ON = "You were interrupted. Carry on from there, without repeating any work."
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


class SessionGone(Exception):
    """The program does not have the session that it was asked to continue."""


class _Repeating(Exception):
    """The program is to be interrupted, and told that it repeats itself."""


class Lines:
    """JSON objects, one to a line, out of bytes that arrive in any pieces."""

    def __init__(self) -> None:
        self._rest = bytearray()

    def feed(self, data: bytes) -> Iterator[Json]:
        self._rest += data
        if b"\n" in data:
            *lines, self._rest = self._rest.split(b"\n")
            for line in lines:
                # Programs and their launchers also print notices.
                with suppress(ValueError):
                    if isinstance(event := json.loads(line), dict):
                        yield event


class Tail:
    """The JSON lines that have been added to a file since it was last read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = 0
        self._lines = Lines()

    def read(self) -> Iterator[Json]:
        with self.path.open("rb") as file:
            file.seek(self.size)
            data = file.read()
        self.size += len(data)
        return self._lines.feed(data)


class ProgramLaunch(ABC):
    """One start of a program. A method that raises ends the program."""

    def __init__(self, request: Request, deadline: Deadline, scratch: Path) -> None:
        self.request = request
        self.deadline = deadline
        self.scratch = scratch
        self.session: str | None = None
        self.refused: list[str] = []
        # Whether the session holds work that starting again would repeat.
        self.worked = False
        # Told each finished tool call's name, arguments and result.
        self.on_result: Callable[[str, str, str], None] = lambda *call: None

    @abstractmethod
    def run(self, prompt: str, media: Sequence[Media], parent: str | None) -> str:
        """The reply, in a copy of the session `parent`, which stays as it was."""

    @abstractmethod
    def on_event(self, event: Json) -> None:
        """Take in one line of output."""

    def denied(self, label: str, *, is_change: bool) -> None:
        """A change that the step's permissions refuse fails it. Others are warned of."""
        if is_change:
            self.refused.append(label)
        else:
            self.request.warn(f"the agent's call to {excerpt(label, 200)} was denied")

    def poll(self) -> None:  # noqa: B027 (most programs need none)
        """Called ten times a second while the program runs."""

    def start(
        self,
        adapter: str,
        arguments: Sequence[str],
        stdin: str,
        env: Mapping[str, str],
        output: Path | None = None,
    ) -> Finished:
        lines = Lines()

        def on_output(stream: Stream, data: bytes) -> None:
            for event in lines.feed(data) if stream == "stdout" else ():
                self.on_event(event)

        return run_program(
            adapter,
            arguments,
            self.request,
            self.deadline,
            stdin=stdin,
            env=env,
            output=output,
            on_output=on_output,
            poll=self.poll,
        )


def hold_session(kind: type[ProgramLaunch], request: Request) -> Reply:
    """Ask in the session that the history left, or in a new one if that has gone."""
    deadline = Deadline(request)
    question, attached = unpack(request)
    # The session that holds this question's unfinished work.
    begun: str | None = (request.progress or {}).get("session")
    refused: list[str] = list((request.progress or {}).get("refused", ()))
    repeats, advised, carry_on = Repeats(), False, _CARRY_ON

    def on_result(name: str, arguments: str, result: str) -> None:
        if repeats.add(name, arguments, result) and not advised:
            raise _Repeating

    def launch(prompt: str, media: Sequence[Media], parent: str | None) -> Reply:
        nonlocal begun
        with tempfile.TemporaryDirectory(prefix="squadron-") as scratch:
            program = kind(request, deadline, Path(scratch))
            program.on_result = on_result
            try:
                text = program.run(prompt, media, parent)
            except (Transient, OutOfBudget, _Repeating):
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


def run_program(
    adapter: str,
    arguments: Sequence[str],
    request: Request,
    deadline: Deadline,
    *,
    stdin: str = "",
    env: Mapping[str, str],
    output: Path | None = None,
    on_output: Callable[[Stream, bytes], None] = lambda stream, data: None,
    poll: Callable[[], None] = lambda: None,
) -> Finished:
    """Run an adapter's program until it exits by itself, or raise AgentError.

    Its standard output goes to the file `output`, if one is given.
    """
    if (program := find_program(adapter, request.env, request.cwd)) is None:
        raise AgentError(f"the program for {adapter} is not on PATH")

    def should_stop() -> bool:
        poll()
        return request.should_stop()

    redirect = ["/bin/sh", "-c", 'exec "$@" >"$0"', str(output)] if output else []
    with ending_leftovers(request.log) as mark:
        finished = run_process(
            [*redirect, program, *arguments],
            cwd=request.cwd,
            # OpenCode trusts an inherited PWD over its real working directory.
            env={**request.env, **env, **mark, "PWD": str(request.cwd)},
            timeout=deadline.seconds_left(),
            stdin=stdin,
            on_output=on_output,
            should_stop=should_stop,
        )
    match finished.ending:
        case "timeout":
            raise AgentError(timed_out(request.timeout, deadline.last_fault))
        case "stopped":
            raise AgentError(STOPPED)
        case "overflow":
            raise AgentError(TOO_LONG)
    return finished


def crashed(adapter: str, finished: Finished) -> AgentError:
    """The error for a program that ended with no result."""
    cause = excerpt(_COLOURS.sub("", finished.stderr or finished.stdout))
    return AgentError(f"{adapter} gave no result (exit {finished.exit_code}): {cause}")
