"""Hold a model call within Prefect's limit for that model, and trace it."""

import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from opentelemetry import trace
from prefect.client.orchestration import get_client
from prefect.concurrency.asyncio import ConcurrencySlotAcquisitionError
from prefect.concurrency.sync import concurrency
from prefect.context import TaskRunContext
from prefect.exceptions import ObjectNotFound

from squadron_gen.agents.calls import CheckedReply, ask_agent
from squadron_gen.agents.models.routing import Route
from squadron_gen.agents.protocol import AgentError, Request, Usage
from squadron_gen.runtime.journal.prefect_store import reaching
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.output import log

_LONGEST_WAIT_SECONDS = 10


def limit_name(model: str) -> str:
    return "squadron-model-" + re.sub(r"[/%&<>]", "-", model)


def consult(
    context: TaskContext,
    route: Route,
    request: Request,
    begins: Callable[[float], None] = lambda seconds: None,
) -> CheckedReply:
    """As the agents' own `ask_agent`. Time spent in the queue is not the step's.

    `begins` is told the agent's timeout once its turn has come.
    """
    if not TaskRunContext.get():
        begins(request.timeout)
        return ask_agent(route, request)
    spent: list[Usage] = []

    def spend(usage: Usage) -> None:
        spent.append(usage)
        request.spend(usage)

    tracer = trace.get_tracer("squadron")
    with (
        _slot(route.model, context),
        # An error's text is left out, since it has not been masked yet.
        tracer.start_as_current_span(
            f"invoke_agent {route.model or route.adapter}",
            kind=trace.SpanKind.CLIENT,
            record_exception=False,
            set_status_on_exception=False,
        ) as span,
    ):
        begins(timeout := context.seconds_left(request.timeout))
        try:
            return ask_agent(route, replace(request, spend=spend, timeout=timeout))
        except AgentError:
            span.set_status(trace.StatusCode.ERROR)
            raise
        finally:
            total = sum(spent, Usage())
            span.set_attributes(
                {
                    "gen_ai.operation.name": "invoke_agent",
                    "gen_ai.request.model": route.model or "",
                    "gen_ai.usage.input_tokens": total.input_tokens,
                    "gen_ai.usage.output_tokens": total.output_tokens,
                    "squadron.adapter": route.adapter,
                    "squadron.step": context.address,
                    "squadron.cost_usd": total.cost_usd,
                }
            )


def _has_limit(name: str) -> bool:
    # Asked first, since Prefect warns of each attempt on a limit that nobody made.
    with get_client(sync_client=True) as client, reaching(client.api_url):
        try:
            client.read_global_concurrency_limit_by_name(name)
        except ObjectNotFound:
            return False
    return True


@contextmanager
def _slot(model: str | None, context: TaskContext) -> Iterator[None]:
    pause = 0.0
    with ExitStack() as stack:
        while model and (pause or _has_limit(limit_name(model))):
            try:
                # One try at a time: Prefect's own wait cannot be stopped.
                stack.enter_context(concurrency(limit_name(model), max_retries=0))
                break
            except ConcurrencySlotAcquisitionError:
                if not pause:
                    log(logging.INFO, f"Waiting for a turn at {model}")
            pause = min(pause + 0.5, _LONGEST_WAIT_SECONDS)
            if context.link.stop.wait(pause) or time.time() > context.step_env.deadline:
                raise AgentError(f"gave up waiting for a turn at {model} (timeout)")
        yield
