"""Hold a deployed run to its deployment's `budget` and `maxWaiting`."""

import logging
import math
import shlex
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count, islice
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, State, StateType
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.sorting import FlowRunSort
from prefect.exceptions import Abort, ObjectNotFound
from prefect.states import Cancelled, Scheduled

from squadron_gen.common.caps import DEFAULT_CAPS, Caps, caps_in, span_of
from squadron_gen.common.default_budget import UNPRICED_TOKENS_PER_USD
from squadron_gen.runtime.hosting.events import (
    BUDGET_SPENT,
    RUN_SKIPPED,
    Notice,
    send_notice,
)
from squadron_gen.runtime.hosting.flow_runs import SKIPPED
from squadron_gen.runtime.hosting.worker.spending import SpendingCounter
from squadron_gen.runtime.hosting.worker.triggered import cause_of
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.prefect_store import reaching
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.journal.stores import PrefectUnavailable
from squadron_gen.runtime.session.outcome import moment
from squadron_gen.runtime.session.session import Session
from squadron_gen.runtime.task.output import log
from squadron_gen.runtime.values.budget import CHECK_SECONDS, SpentCap

# On a run that has suspended for its deployment's budget.
WAITS_FOR_BUDGET = "squadron-waits-for-budget"
_PAGE = 200
# How long a run at work may take to notice a lower budget.
_REREAD_SECONDS = 120
# How long a run is put off for at a time.
_SHORTEST_DELAY, _LONGEST_DELAY = timedelta(minutes=5), timedelta(hours=1)
_UNPRICED = (
    f"a model with no price counts as $1 for each {UNPRICED_TOKENS_PER_USD:,.0f} tokens"
)


def caps_now(deployment: DeploymentResponse, of_module: Caps | None) -> Caps:
    """A deployment that `squadron deploy` did not make has no tag."""
    usual = DEFAULT_CAPS if deployment.schedules else Caps()
    return caps_in(deployment.tags) or of_module or usual


def budget_note(run: FlowRun) -> str:
    """For people, of a suspended run. It is empty unless the budget holds that."""
    is_held = WAITS_FOR_BUDGET in run.tags
    return "Its deployment's budget is spent" if is_held else ""


def paused_runs(client: SyncPrefectClient, deployment: UUID) -> Iterator[FlowRun]:
    """Oldest first."""
    paused = FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": [deployment]},
            "state": {"type": {"any_": [StateType.PAUSED]}},
        }
    )
    order = FlowRunSort.EXPECTED_START_TIME_ASC
    for offset in count(0, _PAGE):
        page = client.read_flow_runs(
            flow_run_filter=paused, sort=order, limit=_PAGE, offset=offset
        )
        yield from page
        if len(page) < _PAGE:
            return


def count_waiting(client: SyncPrefectClient, deployment: UUID, most: int) -> int:
    """Up to `most`. Those that wait for the budget count, or they would pile up instead."""

    def waits(run: FlowRun) -> bool:
        is_at_gate = run.state and run.state.state_details.run_input_keyset
        return bool(is_at_gate) or WAITS_FOR_BUDGET in run.tags

    return len(list(islice(filter(waits, paused_runs(client, deployment)), most)))


def skip_if_many_wait(
    client: SyncPrefectClient,
    run: FlowRun,
    journal: Journal,
    deployment: DeploymentResponse,
    of_module: Caps | None,
) -> None:
    """Raises Abort, unless the run has begun or there is room for it."""
    most = caps_now(deployment, of_module).max_waiting
    if not most or journal.every(Records.DRIVER):
        return
    if count_waiting(client, deployment.id, most) < most:
        return
    others = "another run waits" if most == 1 else f"{most} other runs wait"
    state = _turned_away(run, f"since {others} already (deploy.maxWaiting)")
    message = str(state.message)
    today = span_of("day", time.time()).start
    counter = SpendingCounter(client, deployment.id, deployment.name)
    if counter.claim_alert(RUN_SKIPPED, f"{today:%F}"):
        advice = "No new run starts until one of those is answered or cancelled."
        pipeline = f"--pipeline={Launch.read(journal).pipeline}"
        command = shlex.join(["squadron", "runs", pipeline, "--status=waiting"])
        notice = Notice(RUN_SKIPPED, f"{message}. {advice}", command)
        send_notice(client, run, journal, notice)
    log(logging.WARNING, message)
    client.set_flow_run_state(run.id, state, force=True)
    raise Abort(message)


def _turned_away(run: FlowRun, why: str) -> State[object]:
    """A schedule fires again, but a person asks on the forge only once."""
    if not cause_of(run):
        return Cancelled(name=SKIPPED, message=f"This run is skipped, {why}")
    now = datetime.now(UTC)
    # Each look takes a worker, so they thin out.
    age = now - (run.created or now)
    delay = min(max(age / 2, _SHORTEST_DELAY), _LONGEST_DELAY)
    return Scheduled(scheduled_time=now + delay, message=f"This run is put off, {why}")


class CapWatch:
    """Adds one pass's spending to the deployment's, and tells the ledger what is left."""

    def __init__(
        self,
        client: SyncPrefectClient,
        run: FlowRun,
        deployment: DeploymentResponse,
        of_module: Caps | None,
        session: Session,
    ) -> None:
        self._client, self._run, self._session = client, run, session
        self._deployment, self._of_module = deployment.id, of_module
        self._ledger = session.link.ledger
        self._counter = SpendingCounter(client, deployment.id, deployment.name)
        self._caps, self._read_at = caps_now(deployment, of_module), time.monotonic()
        # How much of the run's spending is in the count. A killed pass leaves some out.
        counted = choices.counted_usd(session.journal)
        own = self._own_usd
        self._counted = own if counted is None else min(counted, own)
        self._is_noted = counted is not None
        # As of the last count: its time, and what all runs had spent in the period.
        self._counted_at, self._period_usd = time.time(), 0.0
        self._checked_at = -math.inf
        self._spent: SpentCap | None = None
        # The budget that has kept an agent of this pass from starting, if one has.
        self._held_by: Caps | None = None
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._has_begun = False
        if WAITS_FOR_BUDGET in run.tags:
            self._set_tag(is_waiting=False)

    @property
    def _own_usd(self) -> float:
        return self._ledger.counted_usd

    def check(self) -> SpentCap | None:
        """As an agent starts. Those that start together share the requests."""
        asked_at = time.monotonic()
        with self._lock:
            self._begin()
            # Each item of a wide loop comes here in turn, and is told the same.
            was_spent = self._spent and time.time() < self._spent.until
            fresh_since = asked_at - (CHECK_SECONDS / 2 if was_spent else 0)
            if self._checked_at < fresh_since:
                self._update(must_know=bool(self._caps.usd))
            self._spent = self._hold() if self._ledger.is_at_ceiling else None
            return self._spent

    def report(self) -> None:
        """As a step ends, so that other runs know at once."""
        if self._caps.usd and (unpriced := self._ledger.total.unpriced):
            self._session.warn_once(
                f"{', '.join(unpriced)}: towards the deployment's budget, {_UNPRICED}"
            )
        if self._own_usd > self._counted:
            with self._lock:
                self._update(must_know=False)

    def close(self) -> None:
        """Before the run is released, or its next pass would count the same again."""
        if not self._closed.is_set():
            self.report()
        with self._lock:
            self._closed.set()

    def before_suspending(self) -> None:
        if self._held_by:
            self._set_tag(is_waiting=True)

    def has_been_changed(self) -> bool:
        """Whether a deploy has changed the budget since it held this run."""
        return bool(self._held_by) and self._read_caps() != self._held_by

    def _begin(self) -> None:
        if self._has_begun:
            return
        if not self._is_noted:
            choices.note_counted_usd(self._session.journal, self._counted)
        self._has_begun = True
        threading.Thread(target=self._keep_up, daemon=True).start()

    def _keep_up(self) -> None:
        while not self._closed.wait(self._seconds_until_due()):
            with self._lock:
                if not self._seconds_until_due():
                    self._update(must_know=False)

    def _seconds_until_due(self) -> float:
        return max(0, self._checked_at + CHECK_SECONDS - time.monotonic())

    def _update(self, *, must_know: bool) -> None:
        """An agent that is at work goes on through an outage, with what it had left."""
        if self._closed.is_set():
            return
        self._checked_at = time.monotonic()
        try:
            self._count()
        except PrefectUnavailable:
            if must_know:
                self._checked_at -= CHECK_SECONDS
                raise

    def _count(self) -> None:
        own, now = self._own_usd, time.time()
        new = max(0, own - self._counted)
        if not (new or self._caps.usd or self._is_time_to_reread):
            return
        totals = self._counter.add(new)
        if new:
            self._counted = own
            choices.note_counted_usd(self._session.journal, own)
        is_spent = 0 < self._caps.usd <= totals.usd(self._caps.per, now)
        if is_spent or self._is_time_to_reread:
            self._caps = self._read_caps()
        self._counted_at, self._period_usd = now, totals.usd(self._caps.per, now)
        left = round(self._caps.usd - self._period_usd, 9)
        self._ledger.ceiling = own + left if self._caps.usd else None

    @property
    def _is_time_to_reread(self) -> bool:
        return time.monotonic() - self._read_at > _REREAD_SECONDS

    def _read_caps(self) -> Caps:
        with reaching(self._client.api_url), suppress(ObjectNotFound):
            deployment = self._client.read_deployment(self._deployment)
            self._read_at = time.monotonic()
            return caps_now(deployment, self._of_module)
        return self._caps

    def _hold(self) -> SpentCap:
        """The first run that a budget holds in a period sends the alert."""
        caps, journal = self._caps, self._session.journal
        self._held_by = caps
        start, end = span_of(caps.per, self._counted_at)
        spent = self._period_usd + max(0, self._own_usd - self._counted)
        why = f"the deployment's budget of {caps.budget} is spent: ${spent:,.4f} so far"
        if self._ledger.total.unpriced:
            why += f" ({_UNPRICED})"
        if self._counter.claim_alert(BUDGET_SPENT, f"{start:%F} {caps.budget}"):
            message = (
                f"Runs wait, since {why}. They go on at {moment(end.timestamp())},"
                " or when a deploy raises deploy.budget."
            )
            pipeline = Launch.read(journal).pipeline
            words = ["costs", f"--pipeline={pipeline}", f"--since={start:%F}"]
            notice = Notice(BUDGET_SPENT, message, shlex.join(["squadron", *words]))
            send_notice(self._client, self._run, journal, notice, self._session)
        return SpentCap(why, end.timestamp())

    def _set_tag(self, *, is_waiting: bool) -> None:
        with reaching(self._client.api_url):
            tags = self._client.read_flow_run(self._run.id).tags
            others = [tag for tag in tags if tag != WAITS_FOR_BUDGET]
            own = [WAITS_FOR_BUDGET] if is_waiting else []
            self._client.update_flow_run(self._run.id, tags=[*others, *own])
