"""Hand a question on to the next model when one is unavailable."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from squadron_gen.agents.asking import CheckedReply
from squadron_gen.agents.failures import Unavailable
from squadron_gen.agents.models.routing import Route
from squadron_gen.agents.protocol import AgentError, OutOfBudget, Request, Usage

# The key, in a paused step's progress, of the model that had taken over.
_TAKEN_OVER = "fallback"
_BEGUN = (
    "\n\nAnother agent began this task and could not finish. "
    "Check what it has already changed before you change anything."
)


def consult_in_turn(
    routes: Sequence[Route],
    request: Request,
    consult: Callable[[Route, Request], CheckedReply],
) -> CheckedReply:
    """The answer of the first model that is available. All share the one timeout."""
    deadline = time.monotonic() + request.timeout
    routes = list(dict.fromkeys(routes))
    names = [each.model or each.adapter for each in routes]
    place, faults, has_begun = 0, [], False
    if paused_at := (request.progress or {}).get(_TAKEN_OVER):
        if paused_at in names:
            place = names.index(paused_at)
        else:
            request.warn(
                f"{paused_at} is no longer a fallback, so the step starts again"
            )
            request = replace(request, progress=None)

    def spend(usage: Usage, report: Callable[[Usage], None] = request.spend) -> None:
        nonlocal has_begun
        has_begun |= usage.output_tokens > 0
        report(usage)

    while True:
        route, is_last = routes[place], place + 1 == len(routes)
        asked = replace(request, spend=spend, has_fallback=not is_last)
        if has_begun and request.permissions in ("edit", "full"):
            asked = replace(asked, prompt=request.prompt + _BEGUN)
        if request.agent_id and route.adapter != routes[0].adapter:
            request.warn(
                f'{route.adapter} runs without the agentId "{request.agent_id}"'
            )
            asked = replace(asked, agent_id=None)
        try:
            return consult(route, asked)
        except OutOfBudget as pause:
            taken_over = {_TAKEN_OVER: names[place]} if place else {}
            raise OutOfBudget(pause.progress | taken_over) from None
        except Unavailable as error:
            faults.append(f"{names[place]}: {error}")
            if is_last and len(faults) == 1:
                raise
            if is_last or (left := deadline - time.monotonic()) <= 0:
                raise AgentError(f"no model answered. {'; '.join(faults)}") from None
            place += 1
            request.warn(f"{names[place]} takes over from {faults[-1]}")
            request = replace(request, progress=None, timeout=left)
