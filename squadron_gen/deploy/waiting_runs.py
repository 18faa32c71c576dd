"""Tell what a new deployment means for the runs that wait at its gates."""

from collections import Counter
from collections.abc import Iterator
from itertools import count
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import StateType
from prefect.client.schemas.sorting import FlowRunSort

from squadron_gen.deploy.sources import CodeSource, GitSource
from squadron_gen.project.programs import Program
from squadron_gen.runtime.approvals.module_facts import ModuleFacts
from squadron_gen.runtime.approvals.versions import version_that_asked
from squadron_gen.runtime.hosting.flow_runs import TAG
from squadron_gen.runtime.hosting.worker.pinning import pinned_commit
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.prefect_store import InputStore
from squadron_gen.runtime.journal.records import Records

_PAGE = 200
_PINNED = "and will finish on it; `squadron resume RUN --accept-changes` moves one"
_ASKS_AGAIN = "that is no longer available, and will ask again"
_UNPINNED = "from an earlier release, and will take the new code without asking again"


def describe_waiting(
    client: SyncPrefectClient,
    deployment: UUID,
    program: Program,
    source: CodeSource,
) -> list[str]:
    code = ModuleFacts(program.module.text).code
    fates = Counter(
        _fate(Journal(InputStore(client, run)), code, source)
        for run in _waiting(client, deployment)
    )
    return [
        f"{n} {'run waits' if n == 1 else 'runs wait'} on older code {fate}"
        for fate, n in fates.items()
        if fate
    ]


def _fate(journal: Journal, code: str, source: CodeSource) -> str | None:
    pin = pinned_commit(journal.refresh("gate").refresh("commit"))
    if pin and isinstance(source, GitSource):
        return _PINNED if pin["commit"] != source.commit else None
    gates = journal.every(Records.GATE)
    if not any("checkout" in gate for gate in gates):
        return _UNPINNED if gates else None
    asked = version_that_asked(journal.refresh("version"), gates[-1])
    is_older = asked and ModuleFacts(asked["module"]).code != code
    return _ASKS_AGAIN if is_older or pin or isinstance(source, GitSource) else None


def _waiting(client: SyncPrefectClient, deployment: UUID) -> Iterator[UUID]:
    paused = FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": [deployment]},
            "state": {"type": {"any_": [StateType.PAUSED]}},
        }
    )
    for offset in count(0, _PAGE):
        page = client.read_flow_runs(
            flow_run_filter=paused, sort=FlowRunSort.ID_DESC, limit=_PAGE, offset=offset
        )
        yield from (run.id for run in page)
        if len(page) < _PAGE:
            return


def count_unfinished(client: SyncPrefectClient, deployment: UUID) -> int:
    """The runs that have begun and not ended. One that is only scheduled has no tag yet."""
    active = ["PAUSED", "RUNNING", "PENDING", "CANCELLING", "SCHEDULED"]
    unfinished = {
        "deployment_id": {"any_": [str(deployment)]},
        "tags": {"all_": [TAG]},
        "state": {"type": {"any_": active}},
    }
    starting = {
        "deployment_id": unfinished["deployment_id"],
        "state": {"type": {"any_": ["PENDING", "RUNNING"]}},
    }
    counts = (
        client.request("POST", "/flow_runs/count", json={"flow_runs": each}).json()
        for each in (unfinished, starting)
    )
    return int(max(counts))
