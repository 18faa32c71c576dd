"""The exchange of model calls and tool calls that both SDK adapters run."""

from concurrent.futures import wait
from dataclasses import replace
from itertools import chain, repeat

from anyio.from_thread import BlockingPortal, start_blocking_portal

from squadron_gen.agents.adapters.batches import ALTERED, ToolCallBatch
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
from squadron_gen.agents.failures import (
    ContextOverflow,
    SchemaRefused,
    Truncated,
    excerpt,
    too_many_turns,
)
from squadron_gen.agents.models.pricing import Tokens, find_price, usage_of
from squadron_gen.agents.protocol import (
    AgentError,
    AgentEvent,
    NeedsPerson,
    OutOfBudget,
    Reply,
)
from squadron_gen.agents.tools.built_in import ToolFolder, ToolResult, use_tool
from squadron_gen.agents.tools.granted import use_granted
from squadron_gen.common.surrogates import well_formed
from squadron_gen.common.values import JsonMap, int_at

# For a step with no `maxTurns`.
_MOST_CALLS = 500
_OUT_OF_TURNS = ToolResult("This call was not made, since no turn is left.", True)
_NOT_MADE = ToolResult("This call was not made, since the step was stopped.", True)
_CUT_OFF = ToolResult("This call was cut off. It may have done part of its work.", True)


def run_tool_loop(api: ModelApi) -> Reply:
    """Call the model, and its tools, until it answers."""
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
        if not api.request.progress:
            api.request.record(AgentEvent("system", api.instructions))
        self._conversation = Conversation(api)
        self._compactor = Compactor(api, self._conversation, self._ask_aside)
        self._repeats = RepeatDetector()
        progress = api.request.progress or {}
        self._refused: list[str] = list(progress.get("refused", ()))
        self._turns = max(int_at(progress, "turns"), api.request.turns_taken)
        self._batch = ToolCallBatch.restored(progress)
        # The transcript already has the call that waited.
        self._is_recorded = bool(self._batch.calls)
        # A pause comes only after a call, so a step that resumes has used tools.
        self._used_tools = bool(progress)
        self._last = Tokens()
        # The result of the batch's next call, should the step fail now.
        self._result_so_far = _NOT_MADE
        if api.request.message:
            self._turns = 0
            self._conversation.tell(api.request.message)

    def run(self) -> Reply:
        try:
            return self._converse()
        except AgentError as error:
            if self._used_tools:
                self._close_batch(self._result_so_far)
                error.progress = self._progress()
            raise

    def _converse(self) -> Reply:
        conversation, request = self._conversation, self._request
        while True:
            self._finish_batch()
            self._check_turns()
            if (said := self._next_message()) is None:
                continue
            self._turns += 1
            self._record_text(*said.remarks, said.text)
            conversation.own.append(said.message)
            if not said.calls:
                state = {"profile": request.profile, **conversation.stored()}
                refused, used = self._refused, self._used_tools
                return Reply(said.text, state, None, refused, used, self._turns)
            self._used_tools, self._batch = True, ToolCallBatch(said.calls)
            # No call is made, and nobody is asked, for a result that cannot be read.
            self._check_turns()

    def _check_turns(self) -> None:
        limit = self._request.max_turns
        if self._turns < (_MOST_CALLS if limit is None else limit):
            return
        for call in self._batch.calls:
            self._record_call(call)
            self._record_result(call, _OUT_OF_TURNS)
        self._close_batch(_OUT_OF_TURNS, _OUT_OF_TURNS)
        if limit is not None:
            raise AgentError(too_many_turns(limit))
        raise AgentError(f"the model was still using tools after {_MOST_CALLS} calls")

    def _finish_batch(self) -> None:
        batch = self._batch
        for call in batch.calls[len(batch.results) :]:
            self._deadline.check()
            if not self._is_recorded:
                self._record_call(call)
            self._is_recorded, self._result_so_far = False, _CUT_OFF
            try:
                outcome = ALTERED if call in batch.altered else self._use(call)
            except NeedsPerson as pause:
                raise NeedsPerson(pause.question, self._progress()) from None
            self._record_result(call, outcome)
            batch.results.append(outcome)
            self._result_so_far = _NOT_MADE
        self._close_batch()

    def _close_batch(
        self, first: ToolResult = _NOT_MADE, others: ToolResult = _NOT_MADE
    ) -> None:
        """A provider wants a result for every call. These are for those that lack one."""
        if calls := self._batch.calls:
            results = chain(self._batch.results, [first], repeat(others))
            outcomes = list(zip(calls, results, strict=False))
            self._conversation.own += self._api.results(outcomes)
            self._batch = ToolCallBatch()

    def _progress(self) -> JsonMap:
        counts: JsonMap = {"refused": self._refused, "turns": self._turns}
        return self._conversation.stored() | self._batch.stored() | counts

    def _record_text(self, *texts: str) -> None:
        for text in filter(str.strip, texts):
            self._request.record(AgentEvent("message", text))

    def _record_call(self, call: ToolCall) -> None:
        arguments = call.arguments or "{}"
        self._request.record(AgentEvent("call", arguments, call.name, call.id))

    def _record_result(self, call: ToolCall, outcome: ToolResult) -> None:
        event = AgentEvent("result", outcome.text, call.name, call.id, outcome.failed)
        self._request.record(event)

    def _next_message(self) -> ModelMessage | None:
        """None if the request has been changed, and is to be sent again."""
        api = self._api
        self._compactor.before_call()
        try:
            said = self._call(self._conversation.messages)
        except ContextOverflow as overflow:
            self._compactor.after(overflow)
        except Truncated as error:
            self._record_text(error.text)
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
        if tool := self._api.granted.get(call.name):
            self._request.log(excerpt(f"{call.name} {call.arguments}", 200))
            outcome = use_granted(tool, call.id, call.arguments)
        else:
            outcome = use_tool(call.name, call.arguments, self.workspace)
        self._result_so_far = outcome
        self._refused += filter(None, [outcome.refused])
        if not self._repeats.add(call.name, call.arguments, outcome.text):
            return outcome
        self._request.log("The agent is repeating itself, and has been told so")
        return replace(outcome, text=f"{outcome.text}\n[{ADVICE}]")

    def _ask_aside(self, prompt: str) -> str:
        return self._call([{"role": "user", "content": prompt}], plain=True).text

    def _call(self, messages: list[JsonMap], *, plain: bool = False) -> ModelMessage:
        sendable = well_formed(messages)
        return self._deadline.retry(lambda: self._call_once(sendable, plain))

    def _call_once(self, messages: list[JsonMap], plain: bool) -> ModelMessage:
        request = self._request
        if request.allowance().spent:
            raise OutOfBudget(self._progress())
        if limit := request.account_limit():
            raise limit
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
