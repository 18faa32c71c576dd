"""The automations of a deployment: its alerts, and those that recover a lost run."""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import StateType
from prefect.events.actions import (
    ActionTypes,
    CallWebhook,
    ChangeFlowRunState,
    SendNotification,
)
from prefect.events.schemas.automations import Automation, AutomationCore, EventTrigger
from prefect.exceptions import ObjectNotFound, PrefectHTTPStatusError

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import as_text, map_at
from squadron_gen.deploy.entries import HEARTBEAT_SECONDS, deployment_name
from squadron_gen.project.programs import Program
from squadron_gen.runtime.hosting.events import (
    DEPLOYMENT_LABEL,
    GATE_WAITING,
    PROBLEMS_OPEN,
)
from squadron_gen.runtime.hosting.flow_runs import COST, STEP
from squadron_gen.runtime.hosting.worker import recovery
from squadron_gen.runtime.hosting.worker.pinning import HEARTBEAT

_GATE, _FAILURE = "a gate of {} waits", "a run of {} has failed or crashed"
_LOST, _RESUME = "a run of {} has lost its worker", "resume a crashed run of {}"
_PROBLEMS = "a run of {} has left problems open"
_RUN = "prefect.flow-run."
# After any of these, a run sends no heartbeat until its next pass.
_AT_REST = (
    *("Completed", "Failed", "Crashed", "Cancelled", "Suspended", "Scheduled"),
    *("AwaitingRetry", "AwaitingFinally", "Resuming", recovery.HANDED_BACK),
)
_MISSED_BEATS = 3

# An agent's words may be in it, which must not become a link or a mention.
_QUOTED = """\
```
{{ %s | truncate(1000) | replace("`", "'") | replace("<", "\u2039") }}
```
"""
_GATE_SUBJECT = "{{ event.payload.pipeline }} is waiting at {{ event.payload.stepId }}"
_CHANGES = f"""\
{{% if event.payload.differs %}}It asks again:
{_QUOTED % "event.payload.differs"}{{% endif -%}}
{{% if event.payload.changes %}}{_QUOTED % "event.payload.changes"}{{% endif -%}}
{{% if event.payload.patchUrl %}}The patch: {{{{ event.payload.patchUrl }}}}
{{% endif -%}}
"""
_GATE_BODY = _QUOTED % "event.payload.prompt" + _CHANGES + """\
Answer it at {{ event.payload.url }}
or with: squadron resume --token {{ event.payload.shortId }} --approve yes"""
_PROBLEMS_SUBJECT = "{{ event.payload.pipeline }} has ended with open problems"
_PROBLEMS_BODY = _QUOTED % "event.payload.message" + "See {{ event.payload.url }}"
_FAILED = f"""\
{{%- set error = event.resource["prefect.state-message"].split("\\nSee what happened")[0]
  | replace("Flow run encountered an exception: ", "") | replace("PipelineFailed: ", "") -%}}
{{%- set run = {{
  "pipeline": flow.name,
  "deployment": deployment.name,
  "runId": flow_run.id | string,
  "status": event.resource["prefect.state-name"] | lower,
  "step": flow_run.labels.get("{STEP}") or none,
  "error": error | truncate(4000),
  "costUsd": flow_run.labels.get("{COST}", 0),
  "url": flow_run | ui_url,
  "command": "squadron resume " ~ flow_run.id,
}} -%}}
"""
_FAILED_SUBJECT = "{{ run.deployment }} has {{ run.status }}"
_FAILED_BODY = (
    _QUOTED % '(("At " ~ run.step ~ ": " if run.step else "") ~ run.error)' + """\
It has cost ${{ "%.4f" | format(run.costUsd) }} so far. See {{ run.url }}
Continue it with: {{ run.command }}"""
)


class NotificationBlock(NamedTuple):
    """The block that alerts go to."""

    id: UUID
    is_webhook: bool

    def action(
        self, subject: str, body: str, payload: str, lead: str = ""
    ) -> ActionTypes:
        if self.is_webhook:
            data = f"{lead}{{{{ {payload} | tojson }}}}"
            return CallWebhook(block_document_id=self.id, payload=data)
        return SendNotification(
            block_document_id=self.id, subject=lead + subject, body=lead + body
        )


def find_receiver(client: SyncPrefectClient, block: str) -> NotificationBlock:
    """`block` is TYPE/NAME, or the name of a Slack Webhook block."""
    kind, _, name = block.rpartition("/")
    kind = kind or "slack-webhook"
    try:
        found = client.read_block_document_by_name(name, kind, include_secrets=False)
    except ObjectNotFound:
        raise UserError(
            f'Prefect has no block "{kind}/{name}"; `prefect block ls` lists them'
        ) from None
    can_notify = found.block_schema and "notify" in found.block_schema.capabilities
    if not (kind == "webhook" or can_notify):
        raise UserError(f'"{block}" is neither a notification block nor a webhook')
    return NotificationBlock(found.id, kind == "webhook")


def set_up(
    client: SyncPrefectClient,
    deployment: UUID,
    program: Program,
    to: NotificationBlock | None,
) -> list[str]:
    """Alerts that are there stay, unless a receiver is given. Returns warnings."""
    name, warnings = deployment_name(program), []
    wanted = dict(_recovery(deployment, program))
    wanted |= dict(_alerts(deployment, to)) if to else {}
    for title in {*wanted, _RESUME}:
        earlier = _named(client, title, name, deployment)
        try:
            # Made anew, since the client's update leaves out fields that the server requires.
            if title in wanted and not _has(earlier, *wanted[title]):
                trigger, action = wanted[title]
                about = {
                    "name": _title(title, name),
                    "trigger": trigger,
                    "actions": [action],
                }
                client.create_automation(AutomationCore.model_validate(about))
            elif title in wanted:
                continue
        except PrefectHTTPStatusError as error:
            if title != _LOST:
                raise
            warnings.append(
                f"a run of {name} whose worker dies will stay Running, since Prefect"
                f" refused an automation: {error.response.text[:300]}"
            )
        for each in earlier:
            client.delete_automation(each.id)
    return warnings


def remove(client: SyncPrefectClient, deployment: UUID, name: str) -> None:
    for title in _GATE, _PROBLEMS, _FAILURE, _LOST, _RESUME:
        for each in _named(client, title, name, deployment):
            client.delete_automation(each.id)


def _title(title: str, name: str) -> str:
    return f"squadron: {title.format(name)}"


def _named(
    client: SyncPrefectClient, title: str, name: str, deployment: UUID
) -> list[Automation]:
    """Another flow may have a deployment of the same name."""
    found = client.read_automations_by_name(_title(title, name))
    return [each for each in found if str(deployment) in each.trigger.model_dump_json()]


def _has(earlier: list[Automation], trigger: EventTrigger, action: ActionTypes) -> bool:
    """One that is left alone keeps track of the runs that are under way."""
    fields = {"after", "expect", "within", "posture"}
    return any(
        each.trigger.model_dump(include=fields) == trigger.model_dump(include=fields)
        and [done.model_dump() for done in each.actions] == [action.model_dump()]
        for each in earlier
    )


def _on_runs(deployment: UUID, **conditions: object) -> EventTrigger:
    related = {
        "prefect.resource.role": "deployment",
        "prefect.resource.id": f"prefect.deployment.{deployment}",
    }
    return EventTrigger.model_validate(
        {
            "match": {"prefect.resource.id": f"{_RUN}*"},
            "match_related": related,
            "for_each": ["prefect.resource.id"],
            **conditions,
        }
    )


def _recovery(
    deployment: UUID, program: Program
) -> Iterator[tuple[str, tuple[EventTrigger, ActionTypes]]]:
    own = as_text(map_at(program.deploy.get("jobVariables"), "env").get(HEARTBEAT))
    seconds = _MISSED_BEATS * (int(own) if own.isdecimal() else HEARTBEAT_SECONDS)
    alive = [_RUN + state for state in ("heartbeat", *_AT_REST)]
    silent = _on_runs(
        deployment,
        posture="Proactive",
        after=[f"{_RUN}heartbeat"],
        expect=[*alive, recovery.PASS_ENDED],
        within=timedelta(seconds=seconds),
    )
    message = f"Its worker has sent no heartbeat for {seconds} seconds."
    yield _LOST, (
        silent,
        ChangeFlowRunState(
            state=StateType.CRASHED, name=None, message=message, force=False
        ),
    )
    if program.deploy.get("resumeOnCrash"):
        # The run counts its own crashes, and says at each start whether it has one left.
        crashed = _on_runs(
            deployment,
            after=[recovery.MAY_RESUME],
            expect=[f"{_RUN}Crashed"],
            within=timedelta(days=30),
        )
        again = ChangeFlowRunState(
            state=StateType.SCHEDULED,
            name="AwaitingRetry",
            message="It crashed, and is resumed.",
            force=False,
        )
        yield _RESUME, (crashed, again)


def _alerts(
    deployment: UUID, to: NotificationBlock
) -> Iterator[tuple[str, tuple[EventTrigger, ActionTypes]]]:
    for title, event, subject, body in (
        (_GATE, GATE_WAITING, _GATE_SUBJECT, _GATE_BODY),
        (_PROBLEMS, PROBLEMS_OPEN, _PROBLEMS_SUBJECT, _PROBLEMS_BODY),
    ):
        trigger = EventTrigger.model_validate(
            {
                "expect": [event],
                "match": {DEPLOYMENT_LABEL: str(deployment)},
                # Or two gates that began to wait together would make one message.
                "for_each": ["prefect.resource.id"],
            }
        )
        yield title, (trigger, to.action(subject, body, "event.payload"))
    ended = _on_runs(deployment, expect=[f"{_RUN}Failed", f"{_RUN}Crashed"])
    yield _FAILURE, (ended, to.action(_FAILED_SUBJECT, _FAILED_BODY, "run", _FAILED))
