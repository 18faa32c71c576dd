"""Register deployments with Prefect, along with their limits, blocks and notifications."""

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
from prefect.events.actions import CallWebhook, SendNotification
from prefect.events.schemas.automations import AutomationCore, EventTrigger
from prefect.exceptions import ObjectNotFound

from squadron_gen.common.errors import UserError, suggest
from squadron_gen.compiler.emit.module import flow_name
from squadron_gen.compiler.model import family
from squadron_gen.deploy.entries import WorkPool, deployment_name
from squadron_gen.deploy.project_file import FILE
from squadron_gen.project.programs import Program
from squadron_gen.runtime.backend.event_publisher import DEPLOYMENT_LABEL, GATE_WAITING
from squadron_gen.runtime.backend.model_limits import limit_name

# The prompt may hold an agent's words, which must not become a link or a mention.
_BODY = """\
```
{{ event.payload.prompt | truncate(1000) | replace("`", "'") | replace("<", "\u2039") }}
```
Answer it at {{ event.payload.url }}
or with: squadron resume --token {{ event.payload.shortId }} --approve yes"""
_SUBJECT = "{{ event.payload.pipeline }} is waiting at {{ event.payload.stepId }}"


def find_pool(client: SyncPrefectClient, name: str) -> WorkPool:
    pools = {pool.name: pool.type for pool in client.read_work_pools()}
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
        raise UserError(
            f'"{program.pipeline.name}" is not deployed to {client.api_url}; use'
            " `squadron deploy` or `squadron serve` first"
        ) from None


def check_blocks(client: SyncPrefectClient, program: Program) -> None:
    """A missing one would otherwise show only when a run fails, perhaps at night."""
    deploy = program.pipeline.deploy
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
    if not program.pipeline.deploy.get("schedules"):
        for schedule in deployment.schedules:
            client.delete_deployment_schedule(deployment.id, schedule.id)
    return deployment.id


def find_action(
    client: SyncPrefectClient, block: str
) -> CallWebhook | SendNotification:
    """`block` is TYPE/NAME, or the name of a Slack Webhook block."""
    kind, _, name = block.rpartition("/")
    kind = kind or "slack-webhook"
    try:
        found = client.read_block_document_by_name(name, kind, include_secrets=False)
    except ObjectNotFound:
        raise UserError(
            f'Prefect has no block "{kind}/{name}"; `prefect block ls` lists them'
        ) from None
    if kind == "webhook":
        payload = "{{ event.payload | tojson }}"
        return CallWebhook(block_document_id=found.id, payload=payload)
    if not found.block_schema or "notify" not in found.block_schema.capabilities:
        raise UserError(f'"{block}" is neither a notification block nor a webhook')
    return SendNotification(block_document_id=found.id, subject=_SUBJECT, body=_BODY)


def notify_of_gates(
    client: SyncPrefectClient,
    deployment: UUID,
    name: str,
    action: CallWebhook | SendNotification,
) -> None:
    trigger = EventTrigger.model_validate(
        {
            "expect": [GATE_WAITING],
            "match": {DEPLOYMENT_LABEL: str(deployment)},
            # Or two gates that began to wait together would make one message.
            "for_each": ["prefect.resource.id"],
        }
    )
    automation = AutomationCore(
        name=f"squadron: a gate of {name} waits", trigger=trigger, actions=[action]
    )
    # Made anew, since the client's update leaves out fields that the server requires.
    earlier = client.read_automations_by_name(automation.name)
    client.create_automation(automation)
    for each in earlier:
        client.delete_automation(each.id)
