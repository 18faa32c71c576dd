"""The automation that tells Slack or a webhook that a deployment's gate waits."""

from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.events.actions import CallWebhook, SendNotification
from prefect.events.schemas.automations import AutomationCore, EventTrigger
from prefect.exceptions import ObjectNotFound

from squadron_gen.common.errors import UserError
from squadron_gen.runtime.backend.event_publisher import DEPLOYMENT_LABEL, GATE_WAITING

# The prompt may hold an agent's words, which must not become a link or a mention.
_BODY = """\
```
{{ event.payload.prompt | truncate(1000) | replace("`", "'") | replace("<", "\u2039") }}
```
Answer it at {{ event.payload.url }}
or with: squadron resume --token {{ event.payload.shortId }} --approve yes"""
_SUBJECT = "{{ event.payload.pipeline }} is waiting at {{ event.payload.stepId }}"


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
