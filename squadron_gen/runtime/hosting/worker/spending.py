"""Count what all the runs of a deployment spend, apart from the runs themselves.

The count is a chain of write-once records, each with the totals so far. So a writer that
loses a race adds to the winner's totals, and a reader needs only the last record.

Each month's chain is in a bookkeeping run. That stays paused until the next month's takes
its place, since Prefect Cloud deletes only runs that have ended.
"""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter
from prefect.client.schemas.objects import FlowRun, State, StateType
from prefect.client.schemas.sorting import FlowRunSort
from prefect.states import Completed, Paused
from pydantic import BaseModel

from squadron_gen.common.caps import PERIODS, Period, span_of
from squadron_gen.runtime.hosting.bookkeeping import FLOW, open_record_run
from squadron_gen.runtime.journal.prefect_store import InputStore, reaching
from squadron_gen.runtime.journal.stores import PrefectUnavailable

# A reader asks for this many records at once. A label names the last such block.
_BLOCK_SIZE, _LAST_BLOCK = 50, "squadron.last-block"
_ABOUT = "This runs nothing. It counts what a deployment spends, for its budget."


class Totals(BaseModel):
    """One record of the chain. Its fields are stored data."""

    # For each kind of period, when the latest began and what has been spent in it.
    spent: dict[Period, tuple[float, float]] = {}
    # For each kind of alert, the last occasion on which it was sent.
    alerts: dict[str, str] = {}
    # A request may be sent twice, and must then know its own record.
    writer: str = ""

    def usd(self, period: Period, at: float | None = None) -> float:
        began, usd = self.spent.get(period, (0, 0))
        # Another worker's clock may be in the next period already.
        is_current = began >= span_of(period, at or time.time()).start.timestamp()
        return usd if is_current else 0

    def plus(self, usd: float, at: float) -> "Totals":
        spent: dict[Period, tuple[float, float]] = {}
        for period in PERIODS:
            began, _ = self.spent.get(period, (0, 0))
            start = max(began, span_of(period, at).start.timestamp())
            spent[period] = start, round(self.usd(period, at) + usd, 9)
        return Totals(spent=spent, alerts=self.alerts)


class _Chain:
    def __init__(self, client: SyncPrefectClient, run: FlowRun) -> None:
        self._client, self._id = client, run.id
        self._store = InputStore(client, run.id)
        # The records before this one need not be read.
        self.length = _BLOCK_SIZE * int(run.labels.get(_LAST_BLOCK, 0))
        self.last = Totals()
        self.read_on()

    def read_on(self) -> list[Totals]:
        """The records that have been added since the last look."""
        new: list[Totals] = []
        while True:
            block, known = divmod(self.length, _BLOCK_SIZE)
            keys = [_key(block * _BLOCK_SIZE + place) for place in range(_BLOCK_SIZE)]
            found = self._store.read(f"total-{block}-", without=keys[:known])
            for key in keys[known:]:
                if key not in found:
                    return new
                self.last = Totals.model_validate_json(found[key].value)
                self.length += 1
                new.append(self.last)

    def append(self, totals: Totals) -> bool:
        """False if another writer was first. `last` is then the newest record."""
        totals = totals.model_copy(update={"writer": secrets.token_hex(8)})
        block, place = divmod(self.length, _BLOCK_SIZE)
        if not self._store.create(_key(self.length), totals.model_dump_json()):
            if not (new := self.read_on()):
                raise PrefectUnavailable(f"the run {self._id} has been deleted")
            return new[0].writer == totals.writer
        self.last, self.length = totals, self.length + 1
        if block and not place:
            # Without it a reader is only slower.
            with suppress(httpx.HTTPError):
                self._client.update_flow_run_labels(self._id, {_LAST_BLOCK: block})
        return True


def _key(number: int) -> str:
    return "total-{}-{}".format(*divmod(number, _BLOCK_SIZE))


class SpendingCounter:
    """For one thread at a time. Its methods raise PrefectUnavailable."""

    def __init__(
        self,
        client: SyncPrefectClient,
        deployment: UUID,
        name: str,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._client, self._deployment, self._name = client, deployment, name
        self._clock = clock
        self._chains: dict[str, _Chain] = {}

    def add(self, usd: float) -> Totals:
        """Returns the totals of all runs, as they are now."""
        with reaching(self._client.api_url):
            # A write that succeeds shows that there was nothing new to read.
            chain, is_added = self._chain(reads_on=not usd), not usd
            while not is_added:
                is_added = self._append(chain, chain.last.plus(usd, self._clock()))
            return chain.last

    def claim_alert(self, kind: str, occasion: str) -> bool:
        """True for exactly one of those who have the same occasion for an alert."""
        with reaching(self._client.api_url):
            chain = self._chain()
            while chain.last.alerts.get(kind) != occasion:
                alerts = chain.last.alerts | {kind: occasion}
                if self._append(chain, Totals(spent=chain.last.spent, alerts=alerts)):
                    return True
        return False

    def _append(self, chain: _Chain, totals: Totals) -> bool:
        try:
            return chain.append(totals)
        except PrefectUnavailable:
            # Its run may be gone, so the next call looks for it afresh.
            self._chains.clear()
            raise

    def _chain(self, *, reads_on: bool = False) -> _Chain:
        month = f"{span_of('month', self._clock()).start:%Y-%m}"
        if month not in self._chains:
            self._chains = {month: self._open(month)}
        elif reads_on:
            self._chains[month].read_on()
        return self._chains[month]

    def _open(self, month: str) -> _Chain:
        client, tag = self._client, _tag(self._deployment)
        paused: State[object] = Paused(name="Counting", message=_ABOUT)
        about = f"{tag}:{month}", f"spending-of-{self._name}-{month}"
        run = open_record_run(client, *about, paused, [tag])
        if run.state and run.state.is_cancelled():
            client.set_flow_run_state(run.id, paused, force=True)
        chain = _Chain(client, run)
        if not chain.length:
            counts = _open_counts(client, self._deployment)
            self._carry_over(chain, [r for r in counts if _month_of(r) < month])
        return chain

    def _carry_over(self, chain: _Chain, earlier: list[FlowRun]) -> None:
        """A week goes on into the next month."""
        last = _Chain(self._client, earlier[0]).last if earlier else Totals()
        chain.append(last)
        for run in earlier:
            _end(self._client, run)


def stop_counting(client: SyncPrefectClient, deployment: UUID) -> None:
    for run in _open_counts(client, deployment):
        _end(client, run)


def _tag(deployment: UUID) -> str:
    return f"squadron-spending:{deployment}"


def _month_of(run: FlowRun) -> str:
    return (run.idempotency_key or "").rpartition(":")[2]


def _open_counts(client: SyncPrefectClient, deployment: UUID) -> list[FlowRun]:
    """Newest first."""
    wanted = {
        "tags": {"all_": [_tag(deployment)]},
        "state": {"type": {"any_": [StateType.PAUSED]}},
    }
    return client.read_flow_runs(
        flow_filter=FlowFilter.model_validate({"name": {"any_": [FLOW]}}),
        flow_run_filter=FlowRunFilter.model_validate(wanted),
        sort=FlowRunSort.EXPECTED_START_TIME_DESC,
        limit=200,
        offset=0,
    )


def _end(client: SyncPrefectClient, run: FlowRun) -> None:
    state: State[object] = Completed(name="Counted")
    client.set_flow_run_state(run.id, state, force=True)
