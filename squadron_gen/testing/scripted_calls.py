"""Stand in for an agent that calls tools: make the calls that its mock lists."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field

from squadron_gen.agents.protocol import NeedsPerson, ToolOutput
from squadron_gen.common.errors import UserError, suggest
from squadron_gen.common.values import ABSENT, Json, JsonMap
from squadron_gen.runtime.journal.records import PendingCall
from squadron_gen.runtime.task.agent import Question
from squadron_gen.runtime.task.context import Action, TaskContext
from squadron_gen.runtime.task.step import Unfinished
from squadron_gen.runtime.task.tools.declarations import CommandTool, McpServer
from squadron_gen.runtime.task.tools.offers import Offer, command_of
from squadron_gen.runtime.task.tools.toolbox import Toolbox, served_name
from squadron_gen.runtime.values.result import Result
from squadron_gen.syntax.document import Item


@dataclass
class ToolUse:
    """One call, under the names that a test asserts on."""

    tool: str
    args: Json
    # Only if the call was made.
    command: Json = ABSENT
    result: Json = ABSENT
    failed: bool = False
    gate: str = "none"


@dataclass
class ScriptedAgent:
    """For one attempt at a step. It lasts through the step's gates."""

    mock: Item
    # Whether a tool with no scripted result really runs.
    is_live: bool
    commands: Mapping[str, str]
    # Raises UserError if a command must not really run.
    before_real: Callable[[Action], None]
    uses: list[ToolUse] = field(default_factory=list)

    @property
    def current(self) -> Item:
        return self.mock["calls"].items()[len(self.uses) - 1]

    def make_calls(self, action: Question, context: TaskContext) -> None:
        """Raises Unfinished at a call that waits, and makes it again the next time."""
        done = sum(use.result is not ABSENT for use in self.uses)
        try:
            with _Toolbox(self, action, context).granting() as granted:
                tools = {tool.name: tool for tool in granted}
                context.progress = None
                for number, item in enumerate(self.mock["calls"].items()[done:], done):
                    written, args = item["tool"].text, item["args"].data({})
                    self.uses[number:] = self.uses[number:] or [ToolUse(written, args)]
                    server, dot, own = written.partition(".")
                    name = served_name(server, own) if dot else written
                    if name not in tools:
                        hint = suggest(written, (tool.name for tool in action.tools))
                        raise UserError(
                            f'the mock calls "{written}", which the step is not granted; {hint}'
                        )
                    output = tools[name].call(str(number), args)
                    self.uses[-1].result = output.text
                    self.uses[-1].failed = output.is_error
        except NeedsPerson as pause:
            raise Unfinished.of(pause, context) from None

    def make_approved(
        self, action: Question, context: TaskContext, call: PendingCall
    ) -> Result:
        return _Toolbox(self, action, context).make_approved(call)

    def runs(self, item: Item) -> bool:
        return self.is_live and not item.entries().keys() & {"result", "error"}


class _Toolbox(Toolbox):
    """Checks arguments and waits as the real one does, but takes results from the mock."""

    def __init__(
        self, agent: ScriptedAgent, action: Question, context: TaskContext
    ) -> None:
        super().__init__(
            action.tools, context, action.cwd, action.env, action.timeout, action.writes
        )
        self._agent = agent

    def served_by(self, server: McpServer, stack: ExitStack) -> list[Offer]:
        calls = [
            (item, own)
            for item in self._agent.mock["calls"].items()
            for name, _, own in [item["tool"].text.partition(".")]
            if name == server.name and own and server.only in (None, own)
        ]
        if any(self._agent.runs(item) for item, _ in calls):
            return super().served_by(server, stack)
        return [
            Offer(server, served_name(server.name, own), "", {}) for _, own in calls
        ]

    def run(self, offer: Offer, arguments: JsonMap) -> ToolOutput:
        agent, item = self._agent, self._agent.current
        if isinstance(offer.source, CommandTool):
            command = command_of(offer.source, arguments, None, {}, 0)
            if agent.runs(item):
                agent.before_real(command)
            shown = command.preview(agent.commands)
            agent.uses[-1].command = self.context.mask(shown["command"])
        if agent.runs(item):
            return super().run(offer, arguments)
        if item["error"]:
            return ToolOutput(item["error"].text, is_error=True)
        return ToolOutput(item["result"].text if item["result"] else "A mocked result.")
