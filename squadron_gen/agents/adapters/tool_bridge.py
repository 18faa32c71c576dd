"""Lend a step's tools to an agent program, and carry out its calls one at a time."""

import contextvars
import json
import secrets
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from squadron_gen.agents.protocol import (
    AgentEvent,
    GrantedTool,
    NeedsPerson,
    ToolOutput,
)
from squadron_gen.agents.tools.built_in import (
    ToolFolder,
    fit_for_model,
    offered_tools,
    use_tool,
)
from squadron_gen.common.values import Json, JsonMap

# The name of the MCP server, which programs put before the name of each tool.
SERVER = "squadron"
_WAITS = ToolOutput(
    "This call waits for a person. You will be paused, and then given its result. "
    "Do not make it again."
)
_NOT_MADE = ToolOutput(
    "This call was not made, because an earlier one waits for a person. "
    "Make it again once you have that result, if you still need it.",
    is_error=True,
)


@dataclass(frozen=True)
class BridgedCall:
    """A call of one of the step's tools."""

    tool: str
    arguments: JsonMap
    id: str = field(default_factory=lambda: f"call_{secrets.token_hex(8)}")

    def event(self) -> AgentEvent:
        text = json.dumps(self.arguments, ensure_ascii=False)
        return AgentEvent("call", text, self.tool, self.id)

    def result(self, output: ToolOutput) -> AgentEvent:
        return AgentEvent("result", output.text, self.tool, self.id, output.is_error)


def make_call(tools: Sequence[GrantedTool], call: BridgedCall) -> ToolOutput:
    for tool in tools:
        if tool.name == call.tool:
            output = tool.call(call.id, call.arguments)
            return ToolOutput(fit_for_model(output.text), output.is_error)
    return ToolOutput(f"There is no tool called {call.tool}", is_error=True)


def file_and_shell_tools(
    folder: ToolFolder, on_refusal: Callable[[str], None]
) -> Iterator[GrantedTool]:
    """The tools of the SDK adapters, for a program whose own are turned off."""

    def call(name: str, _: str, arguments: Json) -> ToolOutput:
        result = use_tool(name, json.dumps(arguments), folder)
        if result.refused:
            on_refusal(result.refused)
        return ToolOutput(result.text, result.failed)

    for name, description, schema in offered_tools(folder.request):
        yield GrantedTool(name, description, schema, partial(call, name))


class ToolBridge:
    """The server only queues calls. `poll` starts them, and reports how they end.

    A tool runs on a thread of its own, so that the program is still read meanwhile.
    """

    def __init__(
        self,
        tools: Sequence[GrantedTool],
        record: Callable[[AgentEvent], None],
        *,
        answers_waiting_call: bool,
    ) -> None:
        self.tools = tools
        self.url = ""
        self.token = secrets.token_urlsafe(32)
        self.was_listed = False
        # The call that needs a person, and its question. No call is made after it.
        self.waiting: tuple[BridgedCall, Json] | None = None
        self._record = record
        self._answers_waiting_call = answers_waiting_call
        self._queue: deque[tuple[BridgedCall, Future[ToolOutput]]] = deque()
        self._running: Future[ToolOutput] | None = None
        self._received: list[Json] = []
        self._worker = ThreadPoolExecutor(1)

    @contextmanager
    def serving(self) -> Iterator[None]:
        """A call that has begun is seen to its end, even if the program has gone."""
        if not self.tools:
            yield
            return
        # Imported here because it is slow, and most steps have no tools.
        from squadron_gen.agents.adapters.mcp_server import serve

        with serve(SERVER, self._list, self._submit, self.token) as self.url:
            try:
                yield
            finally:
                self._worker.shutdown()
                self._finish()

    def poll(self) -> None:
        self._finish()
        while self._queue and not self._running:
            call, answer = self._queue[0]
            if not answer.set_running_or_notify_cancel():
                self._queue.popleft()
                continue
            self._record(call.event())
            if self.waiting:
                self._answer(_NOT_MADE)
            else:
                run = contextvars.copy_context().run
                self._running = self._worker.submit(run, make_call, self.tools, call)

    def received(self, arguments: Json) -> bool:
        """Whether a call that the program reports got this far. Ask once for each."""
        if found := arguments in self._received:
            self._received.remove(arguments)
        return found

    def _list(self) -> Sequence[GrantedTool]:
        self.was_listed = True
        return self.tools

    def _submit(self, tool: str, arguments: JsonMap) -> Future[ToolOutput]:
        answer: Future[ToolOutput] = Future()
        self._received.append(arguments)
        self._queue.append((BridgedCall(tool, arguments), answer))
        return answer

    def _finish(self) -> None:
        if not (self._running and self._running.done()):
            return
        ended, self._running = self._running, None
        try:
            self._answer(ended.result())
        except NeedsPerson as wait:
            call, answer = self._queue.popleft()
            self.waiting = call, wait.question
            if self._answers_waiting_call:
                answer.set_result(_WAITS)

    def _answer(self, output: ToolOutput) -> None:
        call, answer = self._queue.popleft()
        self._record(call.result(output))
        answer.set_result(output)
