"""What `squadron gc` keeps of a run that it removes. All of it is stored data.

Prefect cannot delete a run's logs or its states' messages, except with the run. So what
`costs` and `audit` need is kept in artifacts that belong to no run.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from itertools import count, islice
from typing import Any, NamedTuple
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import ArtifactCreate
from prefect.client.schemas.filters import ArtifactFilter
from prefect.client.schemas.objects import Artifact
from prefect.client.schemas.sorting import ArtifactSort

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import JsonMap
from squadron_gen.runs.outcomes import RunProposals
from squadron_gen.runtime.journal.records import usage_from_json
from squadron_gen.runtime.session.outcome import Spend

_PREFIX = "squadron-removed-"
_SUMMARY = f"{_PREFIX}run-"
_PAGE = 200
_ID_LENGTH = 36


class RunFolders(NamedTuple):
    """The worktrees that a local run made, and the one that it had as a fork."""

    worktrees: list[str]
    fork: str | None


class RunSummary(NamedTuple):
    id: str
    flow: str
    began: float
    ended: float
    # The folder of the project that it was removed from, if it was that project's.
    project: str | None
    spending: list[Spend]
    proposals: RunProposals
    # The keys under which `audit` found the run.
    audit_keys: list[str]
    folders: RunFolders
    # With `project`: the machine that removed it, and the commit that was checked out.
    machine: str | None = None
    commit: str | None = None

    @property
    def key(self) -> str:
        return _SUMMARY + self._ending

    @property
    def index_keys(self) -> list[str]:
        return [f"{_PREFIX}{key}-{self._ending}" for key in self.audit_keys]

    @property
    def _ending(self) -> str:
        """With this, keys sort by the runs' start."""
        return f"{datetime.fromtimestamp(self.began, UTC):%Y%m%d%H%M%S}-{self.id}"

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {
            "spending": [(s.step, s.model, asdict(s.usage)) for s in self.spending],
            "proposals": self.proposals.to_json(),
            "folders": self.folders._asdict(),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "RunSummary":
        fields = {name: stored[name] for name in cls._fields if name in stored}
        fields["spending"] = [
            Spend(step, model, usage_from_json(usage))
            for step, model, usage in stored["spending"]
        ]
        fields["proposals"] = RunProposals.from_json(stored["proposals"])
        fields["folders"] = RunFolders(**stored["folders"])
        return cls(**fields)


def store(client: SyncPrefectClient, summary: RunSummary, audit: JsonMap) -> None:
    """It is safe to repeat. The summary comes last, so with it all else is there."""
    wanted: dict[str, Mapping[str, object]] = {
        _audit_key(summary.id): audit,
        **{key: {"id": summary.id} for key in summary.index_keys},
        summary.key: summary.to_json(),
    }
    present = {each.key for each in find_artifacts(client, key={"any_": [*wanted]})}
    if summary.key in present:
        return
    about = f"What `squadron gc` has kept of run {summary.id}."
    for key, data in wanted.items():
        if key not in present:
            client.create_artifact(
                ArtifactCreate(
                    key=key, type="table", data=json.dumps([data]), description=about
                )
            )


def artifacts_of(client: SyncPrefectClient, summary: RunSummary) -> list[Artifact]:
    """The summary's own is the last."""
    keys = [_audit_key(summary.id), *summary.index_keys, summary.key]
    found = find_artifacts(client, key={"any_": keys})
    return sorted(found, key=lambda artifact: artifact.key == summary.key)


def read_summaries(
    client: SyncPrefectClient, since: datetime | None = None
) -> Iterator[RunSummary]:
    """Newest first, and each once."""
    seen = set()
    for artifact in _starting_with(client, _SUMMARY):
        summary = RunSummary.from_json(_data(artifact))
        # Within one second, the keys are in no order.
        if since and summary.began < since.timestamp() - 1:
            return
        if summary.id not in seen and not (since and summary.began < since.timestamp()):
            seen.add(summary.id)
            yield summary


def read_audit(client: SyncPrefectClient, run: UUID) -> JsonMap | None:
    found = find_artifacts(client, key={"any_": [_audit_key(str(run))]})
    return next(map(_data, found), None) or None


def removed_runs_under(client: SyncPrefectClient, key: str, most: int) -> list[UUID]:
    """As `audit_index.runs_under`."""
    found = islice(_starting_with(client, f"{_PREFIX}{key}-"), most)
    return [UUID(str(artifact.key)[-_ID_LENGTH:]) for artifact in found]


def refuse_removed(client: SyncPrefectClient, part_of_id: str) -> None:
    """Raises UserError if a removed run's id starts or ends so."""
    for artifact in find_artifacts(client, key={"like_": f"{_SUMMARY}%{part_of_id}"}):
        run = str(artifact.key)[-_ID_LENGTH:]
        if run.startswith(part_of_id) or run.endswith(part_of_id):
            when = f" on {artifact.created:%Y-%m-%d}" if artifact.created else ""
            raise UserError(
                f"`squadron gc` removed run {run}{when}. Only `squadron costs` and"
                " `squadron audit` still know of it"
            )


def find_artifacts(client: SyncPrefectClient, **criteria: object) -> Iterator[Artifact]:
    """By key, from last to first."""
    for offset in count(0, _PAGE):
        page = client.read_artifacts(
            artifact_filter=ArtifactFilter.model_validate(criteria),
            sort=ArtifactSort.KEY_DESC,
            limit=_PAGE,
            offset=offset,
        )
        yield from page
        if len(page) < _PAGE:
            return


def _starting_with(client: SyncPrefectClient, start: str) -> Iterator[Artifact]:
    # Prefect finds the text anywhere in a key.
    found = find_artifacts(client, key={"like_": f"{start}%"})
    return (artifact for artifact in found if str(artifact.key).startswith(start))


def _audit_key(run: str) -> str:
    return f"{_PREFIX}audit-{run}"


def _data(artifact: Artifact) -> dict[str, Any]:
    data: dict[str, Any] = json.loads(str(artifact.data))[0]
    return data
