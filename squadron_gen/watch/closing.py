"""Cancel a triggered run when a person closes its issue or its pull request."""

from collections.abc import Collection, Iterable

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.states import Cancelling

from squadron_gen.runs.cancellation import cancel
from squadron_gen.runs.lookup import RunHandle
from squadron_gen.runtime.hosting.worker.wakeups import schedule_last_pass
from squadron_gen.runtime.journal.choices import finally_addresses
from squadron_gen.runtime.journal.drivers import live_driver
from squadron_gen.runtime.journal.finally_records import REQUESTED
from squadron_gen.runtime.journal.records import Records
from squadron_gen.watch.flow_runs import is_live
from squadron_gen.watch.items import Item, Items


def closed_on_run(
    items: Items, numbers: Iterable[int], pulls: Collection[int]
) -> Item | None:
    """The first of `numbers` whose closing ends a run that has these pull requests.

    A merge of one of those closes its issue too, and the run has steps left after it.
    """
    closed = [i for i in map(items.get, sorted(numbers)) if i and not i.issue.is_open]
    own = filter(None, map(items.get, pulls))
    if not closed or any(each.pull.state == "merged" for each in own):
        return None
    return next((each for each in closed if not _is_closed_by_us(each)), None)


def _is_closed_by_us(item: Item) -> bool:
    closings = [each for each in item.events if each.kind in ("closed", "merged")]
    # Until the forge says who it was, it may have been the run.
    item.is_unsettled |= not closings
    return not closings or closings[-1].actor == item.client.me


def begin_cancel(client: SyncPrefectClient, flow_run: FlowRun) -> bool:
    """As `runs cancel`, with no wait for a worker. False if it has to be called again."""
    run = RunHandle(client, client.read_flow_run(flow_run.id))
    journal = run.journal
    is_asked = journal.get(Records.CANCEL, REQUESTED)
    is_under_way = is_asked and run.flow_run.state_type != StateType.PAUSED
    if is_under_way or not is_live(run.flow_run):
        return True
    if not live_driver(journal):
        if cancel(run, lambda _: None, skip_finally=False):
            schedule_last_pass(client, run.id, journal)
        return True
    if finally_addresses(journal):
        # The driver watches for the record. The state would have a worker kill it.
        journal.put(Records.CANCEL, REQUESTED)
        return True
    if run.flow_run.state_type != StateType.CANCELLING:
        client.set_flow_run_state(run.id, Cancelling(), force=True)
    # Its worker may be lost.
    return False
