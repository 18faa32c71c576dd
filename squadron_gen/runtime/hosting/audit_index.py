"""Let `squadron audit` find a run by a git tree, whatever the number of runs.

Each entry is an artifact, since Prefect has an index on an artifact's key. It has none on
tags, and a flow run's events can carry only so many of those.
"""

from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import ArtifactFilter
from prefect.client.schemas.sorting import ArtifactSort

from squadron_gen.common.errors import UserError
from squadron_gen.runtime.hosting import artifacts
from squadron_gen.runtime.session.evidence import (
    keep_evidence,
    made_commits,
    seen_trees,
)
from squadron_gen.runtime.session.session import Session

# The run made a commit of this tree; or it only checked, reviewed, showed or left it.
MADE, SEEN = "audit-made-", "audit-seen-"
_PAGE = 200


def add_run(client: SyncPrefectClient, run: UUID, session: Session) -> None:
    """At the end of a pass, whose outcome stands whatever happens here."""
    try:
        if keep_evidence(session):
            _add_trees(client, run, session)
    except (UserError, OSError, httpx.HTTPError) as error:
        session.warn(f"`squadron audit` may not find this run: {error}")


def _add_trees(client: SyncPrefectClient, run: UUID, session: Session) -> None:
    made = {tree for tree, _ in made_commits(session.journal).values()}
    seen = seen_trees(session.journal) - made
    keys = {MADE + tree for tree in made} | {SEEN + tree for tree in seen}
    wanted = {"flow_run_id": {"any_": [run]}, "key": {"like_": "audit-"}}
    own = ArtifactFilter.model_validate(wanted)
    listed: list[str | None] = []
    while page := client.read_artifacts(
        artifact_filter=own, sort=ArtifactSort.KEY_ASC, limit=_PAGE, offset=len(listed)
    ):
        listed += [artifact.key for artifact in page]
    text = "By this, `squadron audit` finds the run from a commit's tree."
    for key in sorted(keys.difference(listed)):
        artifacts.publish(client, run, key, text)


def runs_under(client: SyncPrefectClient, key: str, most: int) -> list[UUID]:
    """The newest first."""
    found = client.read_artifacts(
        artifact_filter=ArtifactFilter.model_validate({"key": {"any_": [key]}}),
        sort=ArtifactSort.CREATED_DESC,
        limit=most,
        offset=0,
    )
    return [artifact.flow_run_id for artifact in found if artifact.flow_run_id]
