"""The exchange of model calls and tool calls that both SDK adapters run."""

import os
from concurrent.futures import wait
from dataclasses import replace

from anyio.from_thread import BlockingPortal, start_blocking_portal

from squadron_gen.agents.adapters.compaction import Compactor
from squadron_gen.agents.adapters.conversation import Conversation
from squadron_gen.agents.adapters.model_api import (
    CallUsage,
    ModelApi,
    ModelMessage,
    ToolCall,
)
from squadron_gen.agents.adapters.repeats import ADVICE, RepeatDetector
from squadron_gen.agents.deadlines import POLL_SECONDS, Deadline
from squadron_gen.agents.failures import ContextOverflow, SchemaRefused, Truncated
from squadron_gen.agents.models.pricing import Tokens, find_price, usage_of
from squadron_gen.agents.protocol import AgentError, OutOfBudget, Reply
from squadron_gen.agents.tools.built_in import ToolFolder, ToolResult, use_tool
from squadron_gen.common.values import JsonMap

_MOST_CALLS = 500
_PROXIES = ("ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY")


def run_tool_loop(api: ModelApi) -> Reply:
    """Call the model, and its tools, until it answers."""
    for name, value in api.request.env.items():
        if name.upper() in _PROXIES and value != os.environ.get(name):
            api.request.warn(
                f"the model's calls do not use this step's {name}; "
                "set it for the process that runs the pipeline"
            )
    with start_blocking_portal() as portal:
        try:
            loop = _Loop(api, portal)
            with loop.workspace.commands:
                return loop.run()
        finally:
            portal.call(api.close)


class _Loop:
    def __init__(self, api: ModelApi, portal: BlockingPortal) -> None:
        self._api, self._portal, self._request = api, portal, api.request
        self._deadline = Deadline(api.request)
        self.workspace = ToolFolder(api.request, self._deadline.seconds_left)
        self._model = api.request.model or ""
        self._price = find_price(self._model, api.request.profile)
        self._conversation = Conversation(api)
        self._compactor = Compactor(api, self._conversation, self._ask_aside)
        self._repeats = RepeatDetector()
        self._refused: list[str] = list((api.request.progress or {}).get("refused", ()))
        # A pause comes only after a call, so a step that resumes has used tools.
        self._used_tools = bool(api.request.progress)
        self._last = Tokens()

    def run(self) -> Reply:
        conversation = self._conversation
        for _ in range(_MOST_CALLS):
            if (said := self._next_message()) is None:
                continue
            conversation.own.append(said.message)
            if not said.calls:
                state = {"profile": self._request.profile, **conversation.stored()}
                return Reply(said.text, state, None, self._refused, self._used_tools)
            self._used_tools = True
            outcomes = [(call, self._use(call)) for call in said.calls]
            conversation.own += self._api.results(outcomes)
        raise AgentError(f"the model was still using tools after {_MOST_CALLS} calls")

    def _next_message(self) -> ModelMessage | None:
        """None if the request has been changed, and is to be sent again."""
        api = self._api
        self._compactor.before_call()
        try:
            said = self._call(self._conversation.messages)
        except ContextOverflow as overflow:
            self._compactor.after(overflow)
        except Truncated as error:
            # A local server says no more than this when its window fills mid-reply.
            total = self._last.read + self._last.output
            if not (api.window and api.window - 8 <= total <= api.window + 8):
                raise
            self._compactor.after(ContextOverflow(str(error), api.window))
        except SchemaRefused as refusal:
            if api.schema is None:
                raise
            api.schema = None
            self._request.warn(f"the schema is only asked for, since {refusal}")
        else:
            if self._last.read:
                self._compactor.measured(self._last.read)
            return said
        return None

    def _use(self, call: ToolCall) -> ToolResult:
        self._deadline.check()
        outcome = use_tool(call.name, call.arguments, self.workspace)
        self._refused += filter(None, [outcome.refused])
        if not self._repeats.add(call.name, call.arguments, outcome.text):
            return outcome
        self._request.log("The agent is repeating itself, and has been told so")
        return replace(outcome, text=f"{outcome.text}\n[{ADVICE}]")

    def _ask_aside(self, prompt: str) -> str:
        return self._call([{"role": "user", "content": prompt}], plain=True).text

    def _call(self, messages: list[JsonMap], *, plain: bool = False) -> ModelMessage:
        return self._deadline.retry(lambda: self._call_once(messages, plain))

    def _call_once(self, messages: list[JsonMap], plain: bool) -> ModelMessage:
        request = self._request
        if request.allowance().spent:
            raise OutOfBudget({**self._conversation.stored(), "refused": self._refused})
        used = CallUsage()
        # The call runs on the portal's thread, where it can be cancelled at any point.
        pending = self._portal.start_task_soon(self._api.call, messages, used, plain)
        try:
            while not wait([pending], POLL_SECONDS).done:
                self._deadline.check()
            return pending.result()
        finally:
            pending.cancel()
            self._last = used.tokens or Tokens()
            if used.tokens:
                cost = used.reported_cost
                request.spend(usage_of(used.tokens, self._model, self._price, cost))
            elif used.begun:
                # The model worked, but the server never said how much.
                request.spend(usage_of(Tokens(), self._model, None))
