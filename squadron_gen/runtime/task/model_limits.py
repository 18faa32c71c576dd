"""Hold a model call within Prefect's limit for that model, and trace it."""

import logging
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from opentelemetry import trace
from prefect.client.orchestration import get_client
from prefect.concurrency.asyncio import ConcurrencySlotAcquisitionError
from prefect.concurrency.sync import concurrency
from prefect.context import TaskRunContext
from prefect.exceptions import ObjectNotFound

from squadron_gen.agents.calls import CheckedReply, ask_agent
from squadron_gen.agents.models import catalog
from squadron_gen.agents.models.routing import Route
from squadron_gen.agents.protocol import AgentError, Request, Usage
from squadron_gen.common.hashing import fingerprint
from squadron_gen.runtime.journal.prefect_store import reaching
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.output import log
from squadron_gen.runtime.values.addresses import without_counts

_LONGEST_WAIT_SECONDS = 10
# By cloud, profile or adapter, where OpenTelemetry has another name for the provider.
_PROVIDERS = {
    **dict.fromkeys(["sdk", "claude-code", "foundry"], "anthropic"),
    **dict.fromkeys(["openai-oauth", "codex"], "openai"),
    "bedrock": "aws.bedrock",
    "vertex": "gcp.vertex_ai",
    "gemini": "gcp.gemini",
    "azure": "azure.ai.openai",
}


def limit_name(model: str) -> str:
    return "squadron-model-" + re.sub(r"[/%&<>]", "-", model)


def account_of(route: Route, settings: Mapping[str, str]) -> str:
    """The same for routes that reach one provider with the same keys and settings."""
    return fingerprint(
        [route.adapter, _provider(route), dict(sorted(settings.items()))]
    )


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

    names = _span_names(context.address, route, request)
    tracer = trace.get_tracer("squadron")
    with (
        _slot(route.model, context),
        # An error's text is left out, since it has not been masked yet.
        tracer.start_as_current_span(
            f"invoke_agent {names['gen_ai.agent.name']}",
            kind=trace.SpanKind.CLIENT,
            attributes=names,
            record_exception=False,
            set_status_on_exception=False,
        ) as span,
    ):
        begins(timeout := context.seconds_left(request.timeout))
        try:
            return ask_agent(route, replace(request, spend=spend, timeout=timeout))
        except AgentError as error:
            span.set_status(trace.StatusCode.ERROR)
            span.set_attribute("error.type", type(error).__name__)
            raise
        finally:
            total = sum(spent, Usage())
            span.set_attributes(
                {
                    "gen_ai.usage.input_tokens": total.input_tokens,
                    "gen_ai.usage.output_tokens": total.output_tokens,
                    "squadron.adapter": route.adapter,
                    "squadron.step": context.address,
                    "squadron.cost_usd": total.cost_usd,
                }
            )


def _span_names(address: str, route: Route, request: Request) -> dict[str, str]:
    """Who is asked, in the terms of OpenTelemetry's GenAI conventions."""
    step = without_counts(address).rpartition("/")[2]
    names = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.provider.name": _provider(route),
        "gen_ai.agent.name": request.agent_id or step,
    }
    return names | ({"gen_ai.request.model": route.model} if route.model else {})


def _provider(route: Route) -> str:
    if route.adapter in ("opencode", "openclaw") and "/" in (route.model or ""):
        return str(route.model).partition("/")[0]
    profile = catalog.profiles().entries.get(route.profile or "")
    name = (profile and profile.cloud) or route.profile or route.adapter
    return _PROVIDERS.get(name, name)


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
