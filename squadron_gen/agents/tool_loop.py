"""The exchange of model calls and tool calls that both SDK adapters run."""

import os
from collections.abc import Sequence
from concurrent.futures import wait
from dataclasses import dataclass
from typing import Protocol

from anyio.from_thread import BlockingPortal, start_blocking_portal

from squadron_gen.agents.patience import POLL_SECONDS, Patience, Transient
from squadron_gen.agents.pricing import Tokens, find_price, priced
from squadron_gen.agents.protocol import AgentError, OutOfBudget, Reply, Request
from squadron_gen.agents.tools import Outcome, Workspace, use_tool
from squadron_gen.agents.wording import excerpt
from squadron_gen.values import Json, parse_number

# It names no folder or time, so that it can be cached across steps.
INSTRUCTIONS = (
    "You are carrying out one step of an automated pipeline. Nobody can answer "
    "questions, and your last message is the step's result. Paths are relative "
    "to the working directory. If the task needs a tool that you lack, say so; "
    "never claim a change that you did not make."
)
_MOST_CALLS = 500


@dataclass(frozen=True)
class ToolCall:
    """A model's request to use a tool. `arguments` is JSON text."""

    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Said:
    """One whole message from the model, and the parts of it that matter here."""

    message: Json
    text: str
    calls: Sequence[ToolCall]


@dataclass
class Bill:
    """What a call has used so far, kept apart so that a failure cannot lose it."""

    tokens: Tokens | None = None
    reported_cost: float | None = None
    begun: bool = False


class Api(Protocol):
    """How one provider's API spells a conversation."""

    def question(self) -> Json:
        """The message that holds the prompt and its attachments."""

    async def call(self, messages: list[Json], bill: Bill) -> Said:
        """Call the model once, or raise AgentError."""

    def results(self, outcomes: Sequence[tuple[ToolCall, Outcome]]) -> list[Json]:
        """The messages that answer tool calls."""

    async def close(self) -> None:
        """Release the client's connections."""


def converse(api: Api, request: Request) -> Reply:
    """Call the model, and its tools, until it answers."""
    patience = Patience(request)
    workspace = Workspace(request, patience.seconds_left)
    model = request.model or ""
    price = find_price(model, request.profile)
    earlier = _earlier_messages(request)
    progress = request.progress or {"messages": [api.question()], "refused": []}
    messages, refused = list(progress["messages"]), list(progress["refused"])

    def call_model(portal: BlockingPortal) -> Said:
        if request.allowance().spent:
            raise OutOfBudget({"messages": messages, "refused": refused})
        bill = Bill()
        # The call runs on the portal's thread, where it can be cancelled at any point.
        pending = portal.start_task_soon(api.call, earlier + messages, bill)
        try:
            while not wait([pending], POLL_SECONDS).done:
                patience.check()
            return pending.result()
        finally:
            pending.cancel()
            if bill.tokens:
                request.spend(priced(bill.tokens, model, price, bill.reported_cost))
            elif bill.begun:
                # The model worked, but the server never said how much.
                request.spend(priced(Tokens(), model, None))

    with start_blocking_portal() as portal:
        try:
            for _ in range(_MOST_CALLS):
                said = patience.retry(lambda: call_model(portal))
                messages.append(said.message)
                if not said.calls:
                    state = {"profile": request.profile, "messages": messages}
                    return Reply(said.text, state, refused=refused)
                outcomes = []
                for call in said.calls:
                    patience.check()
                    outcomes.append(
                        (call, use_tool(call.name, call.arguments, workspace))
                    )
                refused += [each.refused for _, each in outcomes if each.refused]
                messages += api.results(outcomes)
        finally:
            portal.call(api.close)
    raise AgentError(f"the model was still using tools after {_MOST_CALLS} calls")


def ambient_headers(variable: str) -> list[str]:
    """The headers that an SDK takes from this process's `variable`, for any host."""
    lines = os.environ.get(variable, "").splitlines()
    return [line.partition(":")[0].strip() for line in lines if ":" in line]


def http_failure(status: int, detail: str, retry_after: str | None) -> AgentError:
    """The error for an HTTP status, which is Transient if it may pass."""
    message = f"the model's server answered {status}: {excerpt(detail)}"
    if status in (408, 409, 429) or status >= 500:
        return Transient(message, parse_number(retry_after or ""))
    return AgentError(message)


def unreachable(url: object, error: Exception) -> AgentError:
    """The error for a server that cannot be reached."""
    return Transient(f"cannot reach {url}: {error.__cause__ or error}", tries=3)


def _earlier_messages(request: Request) -> list[Json]:
    messages: list[Json] = []
    for turn in request.history:
        # One provider's signatures and ids mean nothing to another.
        if turn.state and turn.state["profile"] == request.profile:
            messages += turn.state["messages"]
        else:
            messages.append({"role": "user", "content": turn.prompt or "[Nothing]"})
            messages.append({"role": "assistant", "content": turn.reply or "[Nothing]"})
    return messages
