"""Start the one run that an issue's events call for."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentFlowRunCreate
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import DeploymentResponse
from prefect.states import Scheduled, to_state_create

from squadron_gen.common.forge_triggers import UPDATED, triggers_in
from squadron_gen.forge.issues import why_not_to_start
from squadron_gen.runtime.hosting.flow_runs import TAG
from squadron_gen.runtime.hosting.worker.triggered import (
    STARTED_BY_FORGE,
    Cause,
    cause_of,
)
from squadron_gen.runtime.hosting.worker.wakeups import create_run
from squadron_gen.watch.events import find_events
from squadron_gen.watch.flow_runs import is_live, runs_tagged
from squadron_gen.watch.items import Item


class Starter(NamedTuple):
    client: SyncPrefectClient
    deployment: DeploymentResponse
    # The flow's name for the argument `number`.
    parameter: str
    # The deployment's, those that a person started included.
    live_runs: Sequence[FlowRun]
    say: Callable[[str], None]

    def live_run(self, number: int) -> FlowRun | None:
        own = (r for r in self.live_runs if r.parameters.get(self.parameter) == number)
        return next(own, None)

    def start(self, item: Item, since: float) -> bool:
        """False if an event has to wait for the issue's live run to end."""
        if not (events := find_events(item, triggers_in(self.deployment.tags), since)):
            return True
        runs = runs_tagged(self.client, self.deployment.id, _tag(item))
        history = [(run, cause) for run in runs if (cause := cause_of(run))]
        used = {cause.key for _, cause in history}
        last = history[-1][0] if history else None
        live = last if last and is_live(last) else self.live_run(item.number)
        is_done = True
        unused = (each for each in events if each.cause.key not in used)
        for cause, flaw, anyone in unused:
            trigger = cause.trigger
            what = f'{trigger.event} on #{item.number} by "{trigger.by.login}"'
            why = flaw or why_not_to_start(item.client, trigger.by, from_anyone=anyone)
            if why := why or self._obstacle(cause, live, last):
                self.say(f"ignored {what}, since {why}")
            elif live:
                self.say(f"postponed {what}, until run {live.id} has ended")
                is_done = False
            else:
                live = self._create(item, cause, last)
                self.say(f"started run {live.id} for {what}")
                # Another watcher may have been quicker, with an earlier event.
                is_done = is_done and cause_of(live) == cause
        return is_done

    def _obstacle(
        self, cause: Cause, live: FlowRun | None, last: FlowRun | None
    ) -> str | None:
        if self.deployment.paused:
            return "the deployment is paused"
        # A push is owed a run of its own, since the one before has not seen it.
        if cause.trigger.event == UPDATED:
            return None
        if live:
            return f"run {live.id} has yet to end"
        # The event's time is that of the start of its second.
        if (
            last
            and last.state
            and cause.trigger.at + 1 <= last.state.timestamp.timestamp()
        ):
            return f"run {last.id} had yet to end"
        return None

    def _create(self, item: Item, cause: Cause, last: FlowRun | None) -> FlowRun:
        """A run can have only one successor, so Prefect settles any race for it."""
        turn = f"{item.number}-after-{last.id if last else 'none'}"
        wanted = DeploymentFlowRunCreate(
            parameters={self.parameter: item.number},
            tags=[TAG, _tag(item)],
            labels={**cause.labels},
            idempotency_key=f"{STARTED_BY_FORGE}{self.deployment.id}-{turn}",
            state=to_state_create(Scheduled()),
        )
        return create_run(self.client, self.deployment.id, wanted)


def _tag(item: Item) -> str:
    return f"squadron-for:#{item.number}"
