"""Keep on a flow run what lists and alerts need of it, so that they read no journal."""

import json
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient

from squadron_gen.runtime.budget import Ledger
from squadron_gen.runtime.reporting import storable
from squadron_gen.runtime.result import shorten, usage_from_json
from squadron_gen.runtime.spending import Spend

# The run's spending as JSON, from the end of one pass to the start of the next.
SPENDING = "squadron.spending"
# For alerts: the step that a deployed run is at, and its cost so far.
STEP, COST = "squadron.step", "squadron.cost-usd"
# Prefect copies a flow run's labels to each of its task runs.
_MOST_CHARACTERS = 6_000
_PAUSE_SECONDS = 1


def read_spending(labels: Mapping[str, object]) -> list[Spend] | None:
    """None if only the journal can tell."""
    if not (text := labels.get(SPENDING)):
        return None
    rows = json.loads(str(text))
    return [Spend(step, model, usage_from_json(usage)) for step, model, usage in rows]


def write_spending(
    client: SyncPrefectClient, run_id: UUID, spending: Sequence[Spend]
) -> None:
    rows = [(each.step, each.model, asdict(each.usage)) for each in spending]
    if len(text := json.dumps(rows, separators=(",", ":"))) <= _MOST_CHARACTERS:
        # Without it a reader is only slower.
        with suppress(httpx.HTTPError):
            client.update_flow_run_labels(run_id, {SPENDING: text})


class ProgressLabels:
    """A run that is killed can say nothing more, so these are kept up as it goes."""

    def __init__(self, client: SyncPrefectClient, run_id: UUID, ledger: Ledger) -> None:
        self._client, self._id, self._ledger = client, run_id, ledger
        self._step, self._sent_at = "", 0.0
        self._sent: object = None
        self._running: list[str] = []

    def at(self, address: str) -> None:
        self._running.append(address)
        self._step = storable(shorten(address, 200))
        if time.monotonic() - self._sent_at > _PAUSE_SECONDS:
            self.send()

    def ended(self, address: str) -> None:
        """Beside other steps, the run is at the latest of those that go on."""
        with suppress(ValueError, IndexError):
            self._running.remove(address)
            self._step = storable(shorten(self._running[-1], 200))

    def send(self) -> None:
        cost = round(self._ledger.total.cost_usd, 6)
        if (self._step, cost) != self._sent:
            with suppress(httpx.HTTPError):
                now, self._sent_at = (self._step, cost), time.monotonic()
                self._client.update_flow_run_labels(
                    self._id, {STEP: now[0], COST: cost}
                )
                self._sent = now
