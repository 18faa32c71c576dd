"""Register deployments with Prefect, along with their limits and blocks."""

import shlex
import subprocess
import sys
from collections.abc import Sequence
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import (
    GlobalConcurrencyLimitCreate,
    GlobalConcurrencyLimitUpdate,
)
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import IntervalSchedule
from prefect.exceptions import ObjectNotFound

from squadron_gen.common.errors import UserError, suggest
from squadron_gen.common.values import JsonMap, maps_at, number_at, text_at
from squadron_gen.compiler.emit.module import flow_name
from squadron_gen.compiler.model import family
from squadron_gen.deploy.entries import WorkPool, deployment_name
from squadron_gen.deploy.project_file import FILE
from squadron_gen.project.programs import Program
from squadron_gen.runtime.task.model_limits import limit_name


def find_pool(client: SyncPrefectClient, name: str) -> WorkPool:
    pools = {pool.name: pool.type for pool in client.read_work_pools(limit=200)}
    if name not in pools:
        raise UserError(
            f'no work pool is called "{name}"; {suggest(name, pools)}\n'
            f"To make one: prefect work-pool create {shlex.quote(name)} --type process"
        )
    return WorkPool(name, pools[name])


def find_deployment(client: SyncPrefectClient, program: Program) -> DeploymentResponse:
    name = f"{flow_name(program.pipeline.name)}/{deployment_name(program)}"
    try:
        return client.read_deployment_by_name(name)
    except ObjectNotFound:
        others = ", ".join(program.pipeline.deploy.get("environments", ()))
        advice = (
            f", or give --env one of: {others}"
            if others and not program.environment
            else ""
        )
        raise UserError(
            f'"{deployment_name(program)}" is not deployed to {client.api_url}; use'
            f" `squadron deploy` or `squadron serve` first{advice}"
        ) from None


def keep_anchors(client: SyncPrefectClient, program: Program, entry: JsonMap) -> None:
    """Have each interval of the entry go on from where the deployed one counts."""
    intervals = [each for each in maps_at(entry, "schedules") if "interval" in each]
    if not intervals:
        return
    try:
        deployed = [
            each.schedule for each in find_deployment(client, program).schedules
        ]
    except UserError:
        return
    anchors = {
        (each.interval.total_seconds(), each.timezone): each.anchor_date.isoformat()
        for each in deployed
        if isinstance(each, IntervalSchedule) and each.anchor_date
    }
    for each in intervals:
        key = number_at(each, "interval"), text_at(each, "timezone") or "UTC"
        each["anchor_date"] = anchors.get(key, each["anchor_date"])


def check_blocks(client: SyncPrefectClient, program: Program) -> None:
    """A missing one would otherwise show only when a run fails, perhaps at night."""
    deploy = program.deploy
    secrets = [
        *deploy.get("secrets", {}).values(),
        deploy.get("git", {}).get("token"),
        *(
            block
            for each in family(program.pipeline)
            for block in each.secrets.values()
        ),
    ]
    blocks = [f"secret/{name.removeprefix('secret/')}" for name in secrets if name]
    missing = []
    for block in dict.fromkeys(
        filter(None, [*blocks, program.pipeline.hosting.get("results")])
    ):
        kind, _, name = block.partition("/")
        try:
            client.read_block_document_by_name(name, kind, include_secrets=False)
        except ObjectNotFound:
            missing.append(block)
    if missing:
        raise UserError(
            f"{program.pipeline.path} needs blocks that Prefect lacks:"
            f" {', '.join(missing)}; create them in its UI, under Blocks"
        )


def set_model_limits(client: SyncPrefectClient, limits: dict[str, int]) -> None:
    for model, limit in limits.items():
        name = limit_name(model)
        try:
            update = GlobalConcurrencyLimitUpdate(limit=limit)
            client.update_global_concurrency_limit(name, update)
        except ObjectNotFound:
            new = GlobalConcurrencyLimitCreate(name=name, limit=limit)
            client.create_global_concurrency_limit(new)


def register(client: SyncPrefectClient, programs: Sequence[Program]) -> list[UUID]:
    """Through `prefect deploy`, so that the file means what it would mean to anyone."""
    names = [f"--name={deployment_name(program)}" for program in programs]
    done = subprocess.run(
        [sys.executable, "-P", "-m", "prefect", "--no-prompt", "deploy", *names],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    # It passes over a file or an entry that it cannot use, and still succeeds.
    if done.returncode != 0 or done.stdout.count("successfully") < len(programs):
        said = done.stdout.strip()
        if "Traceback" in said:
            said = "\n".join(said.splitlines()[-6:])
        raise UserError(f"{FILE} is written, but `prefect deploy` refused it:\n{said}")
    return [drop_old_schedules(client, program) for program in programs]


def drop_old_schedules(client: SyncPrefectClient, program: Program) -> UUID:
    """The deployment's id. Prefect keeps old schedules when it is given no new ones."""
    deployment = find_deployment(client, program)
    if not program.deploy.get("schedules"):
        for schedule in deployment.schedules:
            client.delete_deployment_schedule(deployment.id, schedule.id)
    return deployment.id
