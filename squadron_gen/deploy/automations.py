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

from squadron_gen.common.durations import describe_duration
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import as_text, map_at
from squadron_gen.deploy import alert_texts
from squadron_gen.deploy.alert_texts import PULL_FAILED, AlertText
from squadron_gen.deploy.entries import HEARTBEAT_SECONDS
from squadron_gen.project.programs import Program
from squadron_gen.runtime.hosting.events import (
    BUDGET_SPENT,
    DEPLOYMENT_LABEL,
    GATE_WAITING,
    PROBLEMS_OPEN,
    RUN_SKIPPED,
)
from squadron_gen.runtime.hosting.worker import recovery, wakeups
from squadron_gen.runtime.hosting.worker.pinning import HEARTBEAT

# Their names, by which later deploys find them.
NEEDS_PERSON = "squadron: a gate waits, or a run has left problems open"
WITHOUT_GATES = "squadron: a cap is reached, or a run has left problems open"
FAILURE = "squadron: a run has failed or crashed"
LATE = "squadron: a run is late"
LOST = "squadron: a run has lost its worker"
RESUME = "squadron: resume a crashed run"
REWAKE = "squadron: repeat a wake-up that was lost"
# In place of a block, it turns alerts off.
NOBODY = "none"
_RUN = "prefect.flow-run."
# After any of these, a run sends no heartbeat until its next pass.
_AT_REST = (
    *("Completed", "Failed", "Crashed", "Cancelled", "Suspended", "Scheduled"),
    *("AwaitingRetry", "AwaitingFinally", "Resuming", recovery.HANDED_BACK),
)
_MISSED_BEATS = 3
# In these, a run needs a worker now. Prefect marks only a run that has not begun as Late.
_DUE = (
    *("Late", "Resuming", "AwaitingRetry", "AwaitingFinally", recovery.HANDED_BACK),
    "Pending",
)
# In these, it needs none for the moment.
_PUT_OFF = (
    *("Scheduled", "AwaitingConcurrencySlot"),
    *("Cancelling", "Cancelled", wakeups.UNNEEDED),
)
_WAKE_UP_TIME = timedelta(minutes=10)
# The Crashed state that follows a failed pull step within this time sends no second message.
_ONE_FAILURE = timedelta(seconds=10)


class NotificationBlock(NamedTuple):
    """The block that alerts go to."""

    id: UUID
    is_webhook: bool

    def action(self, text: AlertText) -> ActionTypes:
        lead, subject, body = text
        if self.is_webhook:
            data = lead + "{{ run | tojson }}"
            return CallWebhook(block_document_id=self.id, payload=data)
        return SendNotification(
            block_document_id=self.id, subject=lead + subject, body=lead + body
        )


def find_receiver(
    client: SyncPrefectClient, block: str | None
) -> NotificationBlock | None:
    """`block` is TYPE/NAME, or the name of a Slack Webhook block."""
    if block is None or block == NOBODY:
        return None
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


class Rule(NamedTuple):
    """Deployments that have the same rule share one automation."""

    name: str
    receiver: NotificationBlock | None = None
    # How long a run may go without a heartbeat, or be late.
    seconds: int = 0

    def automation(self, deployments: Collection[str]) -> AutomationCore:
        """`deployments` are ids."""
        ids = sorted(deployments)
        if self.receiver:
            trigger, text = self._alert(ids)
            action = self.receiver.action(text)
        elif self.name == LOST:
            trigger, action = _lost_worker(ids, self.seconds)
        elif self.name == REWAKE:
            trigger, action = _repeat_wakeup()
        else:
            trigger, action = _resume()
        return AutomationCore(name=self.name, trigger=trigger, actions=[action])

    def _alert(self, deployments: list[str]) -> tuple[EventTrigger, AlertText]:
        if self.name == FAILURE:
            return _on_failure(deployments), alert_texts.FAILED_RUN
        if self.name == LATE:
            text = alert_texts.late_run(describe_duration(self.seconds))
            return _on_late_run(deployments, self.seconds), text
        trigger = _on_own_events(deployments, with_gates=self.name == NEEDS_PERSON)
        return trigger, alert_texts.OWN_EVENT


def recovery_rules(program: Program) -> set[Rule]:
    own = as_text(map_at(program.deploy.get("jobVariables"), "env").get(HEARTBEAT))
    seconds = _MISSED_BEATS * (int(own) if own.isdecimal() else HEARTBEAT_SECONDS)
    resume = [Rule(RESUME)] if program.deploy.get("resumeOnCrash") else []
    return {Rule(LOST, seconds=seconds), Rule(REWAKE), *resume}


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
    alive = _events("heartbeat", *_AT_REST)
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


def _repeat_wakeup() -> tuple[EventTrigger, ActionTypes]:
    """It names no deployment either. Until its flow begins, a run has no heartbeat.

    One that crashes would do so again and again, and its alert says how to go on.
    """
    taken = _on_runs(
        None,
        match={
            "prefect.resource.id": f"{_RUN}*",
            "prefect.resource.name": f"{wakeups.ALARM_NAME}*",
        },
        posture="Proactive",
        after=[f"{_RUN}Pending"],
        expect=_events("Pending", wakeups.RANG, "Crashed", "Failed", *_PUT_OFF),
        within=_WAKE_UP_TIME,
    )
    return taken, ChangeFlowRunState(
        state=StateType.SCHEDULED,
        name="AwaitingRetry",
        message="A worker took this wake-up, and did not carry it out.",
        force=False,
    )


def _events(*states: str) -> list[str]:
    return [_RUN + state for state in states]


def _on_own_events(deployments: list[str], *, with_gates: bool) -> EventTrigger:
    gates = [GATE_WAITING] if with_gates else []
    return EventTrigger.model_validate(
        {
            "expect": [*gates, PROBLEMS_OPEN, BUDGET_SPENT, RUN_SKIPPED],
            "match": {DEPLOYMENT_LABEL: deployments},
            # Or two gates that began to wait together would make one message.
            "for_each": ["prefect.resource.id"],
        }
    )


def _on_failure(deployments: list[str]) -> EventTrigger:
    ends = [*_events("Failed", "Crashed"), PULL_FAILED]
    return _on_runs(deployments, expect=ends, within=_ONE_FAILURE)


def _on_late_run(deployments: list[str], seconds: int) -> EventTrigger:
    """An event that is in both lists starts the time afresh."""
    ends = "Completed", "Failed", "Crashed"
    return _on_runs(
        deployments,
        posture="Proactive",
        after=_events(*_DUE),
        expect=_events(*_DUE, "Running", *_PUT_OFF, *ends),
        within=timedelta(seconds=seconds),
    )
