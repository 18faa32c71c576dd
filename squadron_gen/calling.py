"""Run a deployed pipeline from another flow, and wait for its result."""

import time
from collections.abc import Mapping
from typing import Any, cast

from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun
from prefect.deployments import run_deployment

from squadron_gen.runs.lookup import RunHandle
from squadron_gen.runs.remote import Follower
from squadron_gen.runtime import Outcome, PipelineFailed
from squadron_gen.runtime.journal.prefect_store import reaching
from squadron_gen.runtime.task.output import Reporter

# The automation of `resumeOnCrash` takes a moment to schedule a crashed run again.
_CRASH_SECONDS = 60


def run_pipeline(
    deployment: str,
    args: Mapping[str, object] | None = None,
    *,
    poll_interval: float = 5,
    **options: Any,
) -> Outcome:
    """Start the deployment "FLOW/NAME", and return its outcome when the run has ended.

    `args` are the pipeline's arguments. Further `options`, such as `idempotency_key`, go
    to Prefect's `run_deployment`. Your flow keeps its worker while it waits. Cancelling
    your flow does not cancel the pipeline's run.

    If the run fails or is cancelled, this raises `squadron_gen.runtime.PipelineFailed`.
    A run that a person rejected has completed, so look at `outcome.problems`.

    The run is not a subflow, so it can wait at its gates. Prefect cannot pause a subflow.
    So a pipeline with a gate fails before its first step if your flow calls its function,
    or starts it with a plain `run_deployment`. A pipeline with no gate can be a subflow,
    but fails if it comes to need a person, as for a spent budget.
    """
    start = cast(Any, run_deployment)
    run: FlowRun = start(
        deployment,
        parameters=dict(args or {}),
        as_subflow=False,
        timeout=0,
        _sync=True,
        **options,
    )
    with get_client(sync_client=True) as client, reaching(client.api_url):
        while not _has_ended(run):
            time.sleep(poll_interval)
            run = client.read_flow_run(run.id)
        outcome = Follower(RunHandle(client, run), Reporter()).outcome()
    if outcome.status != "completed":
        raise PipelineFailed(outcome)
    return outcome


def _has_ended(run: FlowRun) -> bool:
    if not (run.state and run.state.is_final()):
        return False
    age = time.time() - run.state.timestamp.timestamp()
    return not run.state.is_crashed() or age > _CRASH_SECONDS
