"""The automations that deployments need: alerts, and those that recover a lost run."""

from collections.abc import Collection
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
from prefect.events.schemas.automations import AutomationCore, EventTrigger
from prefect.exceptions import ObjectNotFound

from squadron_gen.common.editions import OLD_WORKER
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import as_text, map_at
from squadron_gen.deploy.entries import HEARTBEAT_SECONDS
from squadron_gen.deploy.worker_check import require_edition
from squadron_gen.project.programs import Program
from squadron_gen.runtime.hosting.events import (
    DEPLOYMENT_LABEL,
    GATE_WAITING,
    PROBLEMS_OPEN,
)
from squadron_gen.runtime.hosting.flow_runs import COST, STEP
from squadron_gen.runtime.hosting.worker import recovery
from squadron_gen.runtime.hosting.worker.pinning import HEARTBEAT

# Their names, by which later deploys find them.
NEEDS_PERSON = "squadron: a gate waits, or a run has left problems open"
FAILURE = "squadron: a run has failed or crashed"
LOST = "squadron: a run has lost its worker"
RESUME = "squadron: resume a crashed run"
# What `--notify` takes to turn a deployment's alerts off.
NOBODY = "none"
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
Answer it with: {{ event.payload.command
  or "squadron resume --token " ~ event.payload.shortId ~ " --approve yes" }}
or, once the run has paused, at {{ event.payload.url }}"""
_PROBLEMS_SUBJECT = "{{ event.payload.pipeline }} has ended with open problems"
_PROBLEMS_BODY = _QUOTED % "event.payload.message" + "See {{ event.payload.url }}"
# A pull step that fails leaves only an exit code in the run's state. Its event says more.
_PULL_FAILED = f"{_RUN}pull-step.failed"
# The Crashed state that follows that event within this time sends no second message.
_ONE_FAILURE = timedelta(seconds=10)
_CAUSE = f"""\
{{%- set error = event.resource.get("prefect.state-message", "").split("\\nSee what happened")[0]
  | replace("Flow run encountered an exception: ", "") | replace("PipelineFailed: ", "") -%}}
{{%- set why = " To see why: squadron logs " ~ flow_run.id -%}}
{{%- set has_begun = event.event != "{_PULL_FAILED}"
  and (event.payload.initial_state or {{}}).get("type") != "PENDING" -%}}
{{%- if event.event != "{_PULL_FAILED}" -%}}
  {{%- if not has_begun and "exited with" in error -%}}
    {{%- set error = "The worker could not load the flow." ~ why -%}}
  {{%- endif -%}}
{{%- elif event.payload.step_name == "git_clone" -%}}
  {{%- set error = "The worker could not clone " ~ event.payload.inputs.repository ~ "." ~ why -%}}
{{%- elif event.payload.step_name == "{require_edition.__name__}" -%}}
  {{%- set error = "{OLD_WORKER}" -%}}
{{%- else -%}}
  {{%- set error = "The worker failed in the pull step " ~ event.payload.step_name ~ "." ~ why -%}}
{{%- endif -%}}
"""
_FAILED = f"""{_CAUSE}\
{{%- set run = {{
  "pipeline": (flow or deployment).name,
  "deployment": deployment.name,
  "runId": flow_run.id | string,
  "status": event.resource.get("prefect.state-name", "Crashed") | lower,
  "step": (has_begun and flow_run.labels.get("{STEP}")) or none,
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


def find_receivers(
    client: SyncPrefectClient, block: str | None
) -> list[NotificationBlock] | None:
    """`block` is TYPE/NAME, or the name of a Slack Webhook block. None changes nothing."""
    if block is None:
        return None
    if block == NOBODY:
        return []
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
    return [NotificationBlock(found.id, kind == "webhook")]


class Rule(NamedTuple):
    """Deployments that have the same rule share one automation."""

    name: str
    receiver: NotificationBlock | None = None
    # How long a run may go without a heartbeat.
    seconds: int = 0

    def automation(self, deployments: Collection[str]) -> AutomationCore:
        """`deployments` are ids."""
        ids = sorted(deployments)
        if self.receiver:
            alert = _failure if self.name == FAILURE else _needs_person
            trigger, action = alert(ids, self.receiver)
        elif self.name == LOST:
            trigger, action = _lost_worker(ids, self.seconds)
        else:
            trigger, action = _resume()
        return AutomationCore(name=self.name, trigger=trigger, actions=[action])


def recovery_rules(program: Program) -> set[Rule]:
    own = as_text(map_at(program.deploy.get("jobVariables"), "env").get(HEARTBEAT))
    seconds = _MISSED_BEATS * (int(own) if own.isdecimal() else HEARTBEAT_SECONDS)
    resume = [Rule(RESUME)] if program.deploy.get("resumeOnCrash") else []
    return {Rule(LOST, seconds=seconds), *resume}


def alert_rules(receivers: Collection[NotificationBlock]) -> set[Rule]:
    return {Rule(name, to) for to in receivers for name in (NEEDS_PERSON, FAILURE)}


def _on_runs(deployments: list[str] | None, **conditions: object) -> EventTrigger:
    related = {
        "prefect.resource.role": "deployment",
        "prefect.resource.id": [f"prefect.deployment.{id}" for id in deployments or ()],
    }
    return EventTrigger.model_validate(
        {
            "match": {"prefect.resource.id": f"{_RUN}*"},
            "match_related": {} if deployments is None else related,
            "for_each": ["prefect.resource.id"],
            **conditions,
        }
    )


def _lost_worker(
    deployments: list[str], seconds: int
) -> tuple[EventTrigger, ActionTypes]:
    alive = [_RUN + state for state in ("heartbeat", *_AT_REST)]
    silent = _on_runs(
        deployments,
        posture="Proactive",
        after=[f"{_RUN}heartbeat"],
        expect=[*alive, recovery.PASS_ENDED],
        within=timedelta(seconds=seconds),
    )
    message = f"{recovery.NO_HEARTBEAT} for {seconds} seconds."
    return silent, ChangeFlowRunState(
        state=StateType.CRASHED, name=None, message=message, force=False
    )


def _resume() -> tuple[EventTrigger, ActionTypes]:
    """It names no deployment, since an edit would make it forget the runs under way."""
    # The run counts its own crashes, and says at each start whether it has one left.
    crashed = _on_runs(
        None,
        after=[recovery.MAY_RESUME],
        expect=[f"{_RUN}Crashed"],
        within=timedelta(days=30),
    )
    return crashed, ChangeFlowRunState(
        state=StateType.SCHEDULED,
        name="AwaitingRetry",
        message=recovery.RESUMED,
        force=False,
    )


def _needs_person(
    deployments: list[str], to: NotificationBlock
) -> tuple[EventTrigger, ActionTypes]:
    trigger = EventTrigger.model_validate(
        {
            "expect": [GATE_WAITING, PROBLEMS_OPEN],
            "match": {DEPLOYMENT_LABEL: deployments},
            # Or two gates that began to wait together would make one message.
            "for_each": ["prefect.resource.id"],
        }
    )
    subject = _by_event(_GATE_SUBJECT, _PROBLEMS_SUBJECT)
    body = _by_event(_GATE_BODY, _PROBLEMS_BODY)
    return trigger, to.action(subject, body, "event.payload")


def _by_event(gate: str, problems: str) -> str:
    condition = f'{{% if event.event == "{GATE_WAITING}" %}}'
    return condition + gate + "{% else %}" + problems + "{% endif %}"


def _failure(
    deployments: list[str], to: NotificationBlock
) -> tuple[EventTrigger, ActionTypes]:
    ends = [f"{_RUN}Failed", f"{_RUN}Crashed", _PULL_FAILED]
    ended = _on_runs(deployments, expect=ends, within=_ONE_FAILURE)
    return ended, to.action(_FAILED_SUBJECT, _FAILED_BODY, "run", _FAILED)
