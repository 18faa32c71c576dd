"""Show a deployment's caps in the plan, and wake the runs that a deploy makes room for."""

from collections.abc import Iterator
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient

from squadron_gen.common.caps import Caps, caps_in
from squadron_gen.common.values import list_at
from squadron_gen.compiler.caps import caps_of
from squadron_gen.deploy.entries import deployment_name
from squadron_gen.deploy.inventory import DeploymentInfo
from squadron_gen.project.programs import Program
from squadron_gen.runtime.hosting.worker.caps import WAITS_FOR_BUDGET, paused_runs
from squadron_gen.runtime.hosting.worker.spending import SpendingCounter
from squadron_gen.runtime.hosting.worker.wakeups import wake


def describe_caps(program: Program, before: DeploymentInfo | None) -> Iterator[str]:
    new = caps_of(program.pipeline, program.deploy)
    old = caps_in(map(str, list_at(before.entry, "tags"))) if before else None
    if not (new or old):
        return
    parts = []
    for key, words in ("budget", _budget), ("maxWaiting", _waiting):
        now, notes = words(new or Caps()), []
        if new and key not in program.deploy and now != words(Caps()):
            notes.append("the default")
        if old and words(old) != now:
            notes.append(f"it was {words(old)}")
        parts.append(f"{now} ({'; '.join(notes)})" if notes else now)
    yield f"cap     {deployment_name(program)}: {' and '.join(parts)}"


def _budget(caps: Caps) -> str:
    return caps.budget if caps.usd else "no budget"


def _waiting(caps: Caps) -> str:
    most = caps.max_waiting or "any number of"
    return f"{most} waiting run{'s' * (most != 1)}"


def wake_if_affordable(
    client: SyncPrefectClient, deployment: UUID, program: Program
) -> int:
    """Returns how many runs were waiting for the budget, and now go on."""
    held = [r for r in paused_runs(client, deployment) if WAITS_FOR_BUDGET in r.tags]
    caps = caps_of(program.pipeline, program.deploy)
    if held and caps and caps.usd:
        totals = SpendingCounter(client, deployment, deployment_name(program)).add(0)
        if totals.usd(caps.per) >= caps.usd:
            return 0
    return sum(wake(client, run.id) for run in held)
