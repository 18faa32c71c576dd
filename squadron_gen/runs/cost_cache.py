"""Keep the costs of ended runs on this machine, so that `costs` reads only what is new.

The cache holds the runs that had ended by some time. One that is resumed gets a later end
or none, and so is read again. If any has been deleted, Prefect's count tells.
"""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from prefect.client.orchestration import SyncPrefectClient
from pydantic import BaseModel, ValidationError

from squadron_gen.common.errors import UserError
from squadron_gen.common.files import write_file
from squadron_gen.common.folders import state_dir
from squadron_gen.runs.lookup import listed_runs, run_filters
from squadron_gen.runtime.session.outcome import Spend

# By then, no process of the run is left to record more.
_SETTLING = timedelta(hours=1)


class ListedCost(NamedTuple):
    flow_id: str
    began: datetime | None
    ended: datetime | None
    spending: list[Spend]


class _Cache(BaseModel):
    # It has the runs that began after the first of these, and ended before the second.
    since: datetime | None
    until: datetime
    runs: dict[str, ListedCost]


class CostCache:
    def __init__(
        self,
        client: SyncPrefectClient,
        pipeline: str | None,
        spending_of: Callable[[dict[str, Any]], list[Spend]],
    ) -> None:
        self._client, self._pipeline, self._spending_of = client, pipeline, spending_of
        name = hashlib.sha256(json.dumps([str(client.api_url), pipeline]).encode())
        self._file = state_dir() / "costs" / f"{name.hexdigest()[:16]}.json"

    def read(self, since: datetime | None) -> dict[str, ListedCost]:
        """By run, as they are on the server now."""
        until, cache = datetime.now(UTC) - _SETTLING, self._load(since)
        if cache and (runs := self._brought_up_to_date(cache)) is not None:
            floor = cache.since
        else:
            runs, floor, cache = dict(self._listed(since)), since, None
        settled = {id: r for id, r in runs.items() if r.ended and r.ended < until}
        if settled != (cache.runs if cache else {}):
            self._save(_Cache.model_construct(since=floor, until=until, runs=settled))
        return {
            id: run
            for id, run in runs.items()
            if not since or (run.began and run.began >= since)
        }

    def _brought_up_to_date(self, cache: _Cache) -> dict[str, ListedCost] | None:
        """None if the server no longer has just those runs."""
        until = cache.until.isoformat()
        new = dict(self._listed(cache.since, end_time={"is_null_": True}))
        new |= self._listed(cache.since, end_time={"after_": until})
        old = run_filters(self._pipeline, cache.since, end_time={"before_": until})
        count = self._client.request("POST", "/flow_runs/count", json=old).json()
        is_same = count == len(cache.runs.keys() - new.keys())
        return cache.runs | new if is_same else None

    def _listed(
        self, since: datetime | None, **criteria: object
    ) -> Iterator[tuple[str, ListedCost]]:
        wanted = run_filters(self._pipeline, since, **criteria)
        for run in listed_runs(self._client, wanted):
            times = _time(run.get("expected_start_time")), _time(run.get("end_time"))
            yield run["id"], ListedCost(run["flow_id"], *times, self._spending_of(run))

    def _load(self, since: datetime | None) -> _Cache | None:
        try:
            cache = _Cache.model_validate_json(self._file.read_bytes())
        except (OSError, ValidationError):
            return None
        reaches_back = not cache.since or (since and cache.since <= since)
        return cache if reaches_back else None

    def _save(self, cache: _Cache) -> None:
        # Without it the next reader is only slower.
        with suppress(OSError, UserError, ValueError):
            write_file(self._file, cache.model_dump_json())


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text).astimezone(UTC) if text else None
