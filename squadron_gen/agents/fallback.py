"""Ask a step's models in turn, and tell one that takes over what has been done."""

import hashlib
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from squadron_gen.agents.failures import Unavailable, excerpt
from squadron_gen.agents.models.routing import Route
from squadron_gen.agents.protocol import (
    MESSAGE,
    AccountLimit,
    AgentError,
    GrantedTool,
    NeedsPerson,
    OutOfBudget,
    OutOfQuota,
    Request,
    ToolOutput,
    Usage,
    UsageLimit,
)
from squadron_gen.agents.refusals import check_request

# Keys of a paused step's progress. The first names the model that had taken over.
_TAKEN_OVER, _ROUTE, _WORK = "fallback", "route", "work"
# A hash of the prompt that a failed step had.
_TASK = "task"
_NEW_TASK = "\n\nThe task now reads:\n"
_TOLD = "\n\nA person has added this to the task:\n"
_BEGUN = (
    "\n\nAnother agent began this task and could not finish. "
    "Check what it has already changed before you change anything."
)
_CALLED = (
    "\nThese of its tool calls have been answered, so do not repeat any that had an "
    "effect or that a person decided:\n"
)
_LATEST_CALLS = 20

T = TypeVar("T")


@dataclass
class _Work:
    """What the step's models have done so far."""

    has_begun: bool = False
    # The tool of each granted call, and a line about it.
    calls: list[list[str]] = field(default_factory=list)
    left_out: int = 0
    # The tools that have waited for a person. None of their calls is left out.
    gated: list[str] = field(default_factory=list)
    # What the model that is now at work was told of the others.
    note: str = ""
    # What people have told the agent.
    messages: list[str] = field(default_factory=list)
    # The model calls that gave a reply.
    replies: int = 0

    def watching(self, tool: GrantedTool) -> GrantedTool:
        def call(call_id: str, arguments: Any) -> ToolOutput:
            self.has_begun = True
            try:
                output = tool.call(call_id, arguments)
            except NeedsPerson:
                self.gated = sorted({*self.gated, tool.name})
                raise
            given = excerpt(json.dumps(arguments, ensure_ascii=False))
            ending = "failed" if output.is_error else "gave"
            line = f"- {tool.name} {given} {ending}: {excerpt(output.text)}"
            self.calls.append([tool.name, line.encode(errors="replace").decode()])
            others = [each for each in self.calls if each[0] not in self.gated]
            if len(others) > _LATEST_CALLS:
                self.calls.remove(others[0])
                self.left_out += 1
            return output

        return replace(tool, call=call)

    def hand_over(self, request: Request) -> None:
        can_write = request.permissions not in ("none", "read-only") or request.tools
        self.note = _BEGUN if self.has_begun and can_write else ""
        if self.calls:
            self.note += _CALLED + "\n".join(line for _, line in self.calls)
            names = ", ".join(dict.fromkeys(name for name, _ in self.calls))
            request.warn(f"the next model is told of the calls already made to {names}")
        if self.left_out:
            self.note += f"\n[{self.left_out} earlier calls are left out]"
        self.note += "".join(_TOLD + message for message in self.messages)


class _Refusal(NamedTuple):
    """A model that met a usage limit, and the work as it was then."""

    place: int
    error: UsageLimit
    work: _Work


def ask_with_fallback(
    routes: Sequence[Route], request: Request, ask: Callable[[Route, Request], T]
) -> T:
    """The answer of the first model that is available. All share the one timeout.

    If none is, and one has met a usage limit, it raises OutOfQuota.
    """
    deadline = time.monotonic() + request.timeout
    progress = request.progress or {}
    routes = list(dict.fromkeys(routes))
    # A pool draws anew each time, but the paused work is that of the earlier draw.
    if _is_bound(progress, routes) and (own := Route(**progress[_ROUTE])) != routes[0]:
        request.log(f"The step goes on with {own.model or own.adapter}, which began it")
        routes[0] = own
    for route in routes:
        check_request(route, request)
    names = [each.model or each.adapter for each in routes]
    place, faults, work = 0, [], _Work(**progress.get(_WORK, {}))
    if (message := progress.get(MESSAGE)) and message not in work.messages:
        work.messages = [*work.messages, message]
    if message and progress.get(_TASK) not in (None, _digest(request.prompt)):
        edited = {**progress, MESSAGE: message + _NEW_TASK + request.prompt}
        request = replace(request, progress=edited)
    if paused_at := progress.get(_TAKEN_OVER):
        if paused_at in names[1:]:
            place = names.index(paused_at, 1)
        elif paused_at != names[0]:
            request.warn(
                f"{paused_at} is no longer a fallback, so the step starts again"
            )
            request = replace(request, progress=None)
            work.hand_over(request)

    def spend(usage: Usage, report: Callable[[Usage], None] = request.spend) -> None:
        work.has_begun |= usage.output_tokens > 0
        work.replies += usage.output_tokens > 0
        report(usage)

    def stored(own: Any, place: int, work: _Work) -> Any:
        who = {_TAKEN_OVER: names[place]} if place else {_ROUTE: asdict(routes[0])}
        return {**own, **who, _WORK: asdict(work)}

    def waiting_for(refusal: _Refusal) -> OutOfQuota:
        """Its conversation goes on, unless another model has worked since."""
        error = refusal.error
        limit = AccountLimit(error.account, error.until, str(error))
        if error.progress and refusal.work.replies == work.replies:
            return OutOfQuota(
                stored(error.progress, refusal.place, refusal.work), limit
            )
        work.hand_over(request)
        return OutOfQuota({_WORK: asdict(work)}, limit)

    def failed(error: AgentError, own: Any) -> AgentError:
        task = {_TASK: _digest(request.prompt)}
        error.progress = stored(own, place, work) | task if own else None
        return error

    refusals: list[_Refusal] = []
    request = replace(request, spend=spend, tools=[*map(work.watching, request.tools)])
    while True:
        route, is_last = routes[place], place + 1 == len(routes)
        prompt = request.prompt + work.note
        asked = replace(request, prompt=prompt, has_fallback=not is_last)
        try:
            if request.agent_id and route.adapter != routes[0].adapter:
                # It would work without that agent's instructions and limits.
                raise Unavailable(
                    f'{route.adapter} does not have the agentId "{request.agent_id}"'
                )
            return ask(route, asked)
        except (OutOfBudget, NeedsPerson) as pause:
            pause.progress = stored(pause.progress, place, work)
            raise
        except (Unavailable, UsageLimit) as error:
            faults.append(f"{names[place]}: {error}")
            if isinstance(error, UsageLimit):
                refusals.append(_Refusal(place, error, replace(work)))
            if not is_last and (left := deadline - time.monotonic()) > 0:
                place += 1
                request.warn(f"{names[place]} takes over from {faults[-1]}")
                request = replace(request, progress=None, timeout=left)
                work.hand_over(request)
            elif refusals:
                raise waiting_for(min(refusals, key=lambda r: r.error.until)) from None
            elif is_last and len(faults) == 1:
                raise failed(error, error.progress) from None
            else:
                summary = AgentError(f"no model answered. {'; '.join(faults)}")
                raise failed(summary, error.progress) from None
        except AgentError as error:
            raise failed(error, error.progress) from None


def _digest(prompt: str) -> str:
    return hashlib.sha256(prompt.encode(errors="replace")).hexdigest()


def _is_bound(progress: Any, routes: Sequence[Route]) -> bool:
    """After a stop for the budget alone, another model of the same provider will do."""
    if not (before := progress.get(_ROUTE)):
        return False
    now = routes[0].adapter, routes[0].profile
    has_waited = bool(progress[_WORK]["gated"])
    return has_waited or (before["adapter"], before["profile"]) != now
