"""Turn a step's declarations into the tools that its agent calls."""

import re
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from squadron_gen.agents.failures import STOPPED, timed_out
from squadron_gen.agents.protocol import (
    AgentError,
    AgentEvent,
    GrantedTool,
    NeedsPerson,
    OutOfBudget,
    ToolOutput,
)
from squadron_gen.common.capabilities import FILE_AND_SHELL_TOOLS, LONGEST_TOOL_NAME
from squadron_gen.common.errors import UserError
from squadron_gen.common.hashing import fingerprint
from squadron_gen.common.values import Json, JsonMap, compact_json
from squadron_gen.runtime.journal.records import (
    AnsweredCall,
    PendingCall,
    answered_in,
    with_answered,
)
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.tools.declarations import (
    CommandTool,
    McpServer,
    Tool,
    waits,
)
from squadron_gen.runtime.task.tools.environment import for_command
from squadron_gen.runtime.task.tools.offers import (
    Offer,
    command_of,
    output_of,
    own_offer,
)
from squadron_gen.runtime.task.tools.property_names import PropertyNames
from squadron_gen.runtime.values.control_flow import Interrupted
from squadron_gen.runtime.values.result import COMPLETED, Result, shorten

if TYPE_CHECKING:
    from squadron_gen.runtime.task.tools.mcp import McpConnection

_RESULT_CHARACTERS = 50_000


class Toolbox:
    """For one attempt at a step, whose `cwd`, `env`, `timeout` and `writes` these are."""

    def __init__(
        self,
        tools: Sequence[Tool],
        context: TaskContext,
        cwd: str | None,
        env: Mapping[str, str],
        timeout: float,
        writes: Sequence[str] | None = None,
    ) -> None:
        self.context, self._tools, self._writes = context, tools, writes
        self._cwd, self._env, self._timeout = cwd, env, timeout
        self._answered: list[AnsweredCall] = []
        self._connections: dict[str, McpConnection] = {}
        # By the name that the agent calls, the name that the tool's server has for it.
        self._served: dict[str, str] = {}
        self._lock = threading.Lock()
        self.start_clock(context.seconds_left(timeout))

    def start_clock(self, seconds: float) -> None:
        """No call outlasts the time that its agent has."""
        self._deadline = time.monotonic() + seconds

    @contextmanager
    def granting(self) -> Iterator[list[GrantedTool]]:
        """Start the servers, for as long as the agent works."""
        self._answered = answered_in(self.context.progress)
        try:
            with ExitStack() as stack:
                yield [*map(self._grant, self._offers(self._tools, stack).values())]
        except (OutOfBudget, NeedsPerson) as pause:
            pause.progress = with_answered(pause.progress, self._answered)
            raise

    def make_approved(self, call: PendingCall) -> Result:
        """Make the call that a person has approved, with no agent at work."""
        name, context = call["tool"], self.context
        with ExitStack() as stack:
            own = [tool for tool in self._tools if tool.name == call["source"]]
            if not (offer := self._offers(own, stack).get(name)):
                raise UserError(f'the tool "{name}" is no longer offered')
            context.record(AgentEvent("call", compact_json(call["arguments"]), name))
            output = self._output(offer, call["arguments"])
        context.record(AgentEvent("result", output.text, name, None, output.is_error))
        return Result(COMPLETED, {"text": output.text, "is_error": output.is_error})

    def _offers(self, tools: Sequence[Tool], stack: ExitStack) -> dict[str, Offer]:
        found: dict[str, Offer] = {}
        for tool in tools:
            offers = (
                self.served_by(tool, stack)
                if isinstance(tool, McpServer)
                else [own_offer(tool)]
            )
            for offer in offers:
                other = found.setdefault(offer.name, offer)
                if offer.name in FILE_AND_SHELL_TOOLS or not _is_same(offer, other):
                    raise UserError(
                        f'two of the step\'s tools are called "{offer.name}";'
                        f' rename "{tool.name}"'
                    )
        return found

    def served_by(self, server: McpServer, stack: ExitStack) -> list[Offer]:
        # Imported here, since the SDK takes a second.
        from squadron_gen.runtime.task.tools.mcp import McpConnection

        if server.name not in self._connections:
            context = self.context
            env, folder = context.environment(self._env), context.folder(self._cwd)
            self._connections[server.name] = McpConnection(
                server, env, folder, context.mask, self._check, stack
            )
        listed = self._connections[server.name].granted(server.only)
        if not listed:
            raise UserError(f'the MCP server "{server.name}" offers no tool')
        offers = []
        for tool in listed:
            name = served_name(server.name, tool.name)
            self._served[name] = tool.name
            names, description = (
                PropertyNames(tool.input_schema),
                tool.description or "",
            )
            offers.append(Offer(server, name, description, names.schema, names.restore))
        return offers

    def _grant(self, offer: Offer) -> GrantedTool:
        description = self.context.mask(offer.description)
        call = partial(self._call, offer)
        parameters = self.context.mask(offer.parameters)
        return GrantedTool(offer.name, description, parameters, call)

    def _call(self, offer: Offer, _id: str, given: Json) -> ToolOutput:
        try:
            if not isinstance(given, dict):
                raise UserError("the arguments must be a JSON object")
            arguments = offer.check(given)
        except UserError as error:
            return ToolOutput(self.context.mask(f"Not run: {error}"), is_error=True)
        if not waits(offer.source):
            return self._output(offer, arguments)
        if self.context.mask(arguments) != arguments:
            why = "a person has to see the arguments, and they hold a secret"
            return ToolOutput(f"Not run: {why}", is_error=True)
        # Only the flow makes such a call, once, and hands the result back to here.
        digest = fingerprint([offer.name, arguments])
        with self._lock:
            for each in self._answered:
                if fingerprint([each["tool"], each["arguments"]]) == digest:
                    self._answered.remove(each)
                    return ToolOutput(each["text"], each["is_error"])
        source = offer.source.name
        raise NeedsPerson(
            PendingCall(source=source, tool=offer.name, arguments=arguments)
        )

    def _output(self, offer: Offer, arguments: JsonMap) -> ToolOutput:
        self._check()
        try:
            output = self.run(offer, arguments)
        except UserError as error:
            output = ToolOutput(f"Not run: {error}", is_error=True)
        except Interrupted:
            raise AgentError(STOPPED) from None
        if output.is_error:
            self._check()  # It may be the step's own time that ran out.
        # Masked first, or the cut could leave a part of a secret.
        text = shorten(self.context.mask(output.text), _RESULT_CHARACTERS)
        return replace(output, text=text)

    def run(self, offer: Offer, arguments: JsonMap) -> ToolOutput:
        if not isinstance(tool := offer.source, CommandTool):
            return self._connections[tool.name].call(
                self._served[offer.name], arguments
            )
        seconds = min(tool.timeout, self._deadline - time.monotonic())
        command = command_of(
            tool, arguments, self._cwd, self._env, seconds, self._writes
        )
        return output_of(command.perform(for_command(self.context, tool.run)))

    def _check(self) -> None:
        if self.context.link.stop.is_set():
            raise AgentError(STOPPED)
        if time.monotonic() >= self._deadline:
            raise AgentError(timed_out(self._timeout))


def served_name(server: str, tool: str) -> str:
    """What the agent calls a server's tool. A hash keeps apart those that had to change."""
    name = f"{server}__{tool}"
    fitting = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if fitting == name and len(name) <= LONGEST_TOOL_NAME:
        return name
    return f"{fitting[: LONGEST_TOOL_NAME - 7]}_{fingerprint(name)[:6]}"


def _is_same(one: Offer, other: Offer) -> bool:
    """A step may grant a server, and one of its tools as well."""
    sources = (each.source for each in (one, other))
    first, second = (s.tool("") if isinstance(s, McpServer) else s for s in sources)
    return first == second
