"""Sum what runs have spent."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, Literal, NamedTuple, TypeAlias
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun

from squadron_gen.agents.protocol import Usage
from squadron_gen.common.values import JsonMap
from squadron_gen.compiler.emit.module import flow_name
from squadron_gen.runs.cost_cache import CostCache
from squadron_gen.runs.lookup import RunHandle, recent_runs
from squadron_gen.runs.outcomes import Outcomes, read_for_outcomes
from squadron_gen.runs.summaries import RunSummary, read_summaries
from squadron_gen.runtime.hosting.flow_runs import read_spending, write_spending
from squadron_gen.runtime.journal.drivers import look_for_driver
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.session.outcome import Spend, spending_in, usage_to_envelope
from squadron_gen.server.account import Account

# What Prefect Cloud's smallest plan keeps.
_LEAST_DAYS = 7

Grouping: TypeAlias = Literal["pipeline", "model", "step", "day"]


class RunCost(NamedTuple):
    pipeline: str
    began: datetime | None
    spending: list[Spend]


def spending_of(run: RunHandle) -> list[Spend]:
    """From its label. One that is running, was killed or is older has none."""
    if (found := read_spending(run.flow_run.labels)) is not None:
        return found
    journal = run.blank_journal()
    # The costs are in Prefect even if the outputs are not.
    journal.lenient = True
    for kind in Records.STEP, Records.SPEND, Records.METER:
        journal.refresh(kind)
    found, state = spending_in(journal), run.flow_run.state
    if state and (state.is_final() or state.is_paused()):
        is_idle = not look_for_driver(journal)
        if is_idle and run.client.read_flow_run(run.id).state_id == state.id:
            write_spending(run.client, run.id, found)
    return found


def deleted_runs_note(account: Account, since: datetime | None) -> str | None:
    """How far back a sum can see, if that is less than was asked for."""
    if not account.is_cloud:
        return None
    days = account.retention_days()
    horizon = datetime.now(UTC) - timedelta(days=days or _LEAST_DAYS)
    # `--since 7d` was worked out a moment before this.
    if since and since > horizon - timedelta(minutes=10):
        return None
    kept, may = (f"{days} days", "are") if days else ("7 to 30 days, by plan", "may be")
    return (
        f"Prefect Cloud keeps an ended run for {kept}, so runs that ended before"
        f" {horizon:%Y-%m-%d} {may} missing"
    )


def total(spending: Iterable[Spend]) -> Usage:
    return sum((each.usage for each in spending), Usage())


def _added_up(amounts: Collection[Usage]) -> Usage:
    """As `sum` would, without a `Usage` for each of many thousands of subtotals."""
    return Usage(
        sum(each.input_tokens for each in amounts),
        sum(each.output_tokens for each in amounts),
        math.fsum(each.cost_usd for each in amounts),
        tuple(sorted({model for each in amounts for model in each.unpriced})),
    )


def costs_of_runs(
    client: SyncPrefectClient, pipeline: str | None, since: datetime | None
) -> Iterator[RunCost]:
    def spending(run: dict[str, Any]) -> list[Spend]:
        if (found := read_spending(run.get("labels") or {})) is not None:
            return found
        return spending_of(RunHandle(client, FlowRun.model_validate(run)))

    name_of = cache(lambda flow: client.read_flow(UUID(flow)).name)
    listed = CostCache(client, pipeline, spending).read(since)
    for run in listed.values():
        yield RunCost(name_of(run.flow_id), run.began, run.spending)
    for summary in _removed_runs(client, pipeline, since, listed):
        start = datetime.fromtimestamp(summary.began, UTC)
        yield RunCost(summary.flow, start, summary.spending)


def outcomes_of_runs(
    client: SyncPrefectClient, pipeline: str | None, since: datetime | None
) -> Outcomes:
    # The outputs of a run that `gc` has begun on may be gone, so its summary comes first.
    removed = {s.id: s.proposals for s in _removed_runs(client, pipeline, since, ())}
    outcomes = Outcomes()
    for run in recent_runs(client, pipeline, since=since):
        if str(run.id) not in removed:
            outcomes.add(str(run.id), read_for_outcomes(run.blank_journal()))
    for run_id, proposals in removed.items():
        outcomes.include(run_id, proposals)
    return outcomes


def _removed_runs(
    client: SyncPrefectClient,
    pipeline: str | None,
    since: datetime | None,
    without: Collection[str],
) -> Iterator[RunSummary]:
    for summary in read_summaries(client, since):
        is_wanted = not pipeline or summary.flow == flow_name(pipeline)
        if is_wanted and summary.id not in without:
            yield summary


def sum_costs(runs: Iterable[RunCost], by: Grouping) -> JsonMap:
    """The rows stand by cost, or by day. A run counts on the day that it began, in UTC."""
    # For each row: what was spent, and the numbers of the runs that spent it.
    groups: dict[tuple[str, ...], list[Usage]] = defaultdict(list)
    spenders: dict[tuple[str, ...], set[int]] = defaultdict(set)
    count = 0
    for pipeline, began, spending in runs:
        count += 1
        day = f"{began:%Y-%m-%d}" if began else ""
        if not spending and by in ("pipeline", "day"):
            spending = [Spend("", "", Usage())]
        for step, model, usage in spending:
            keys = {"pipeline": (pipeline,), "model": (model,), "day": (day,)}
            key = keys.get(by, (pipeline, step))
            groups[key].append(usage)
            spenders[key].add(count)
    sums = {key: _added_up(group) for key, group in groups.items()}
    order = sorted(sums, key=lambda k: (0 if by == "day" else -sums[k].cost_usd, k))
    names = ("pipeline", "step") if by == "step" else (by,)
    rows: list[JsonMap] = [
        {
            **dict(zip(names, key, strict=True)),
            "runs": len(spenders[key]),
            **usage_to_envelope(sums[key]),
        }
        for key in order
    ]
    whole = usage_to_envelope(sum(sums.values(), Usage()))
    return {"by": by, "runs": count, **whole, "rows": rows}
