"""How far the watcher has got for one deployment, which is kept in a Prefect variable.

It only saves requests. With an old place, or none, no event starts a second run.
"""

import time
from collections.abc import Iterable
from contextlib import suppress
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import VariableCreate, VariableUpdate
from prefect.client.schemas.responses import DeploymentResponse
from prefect.exceptions import ObjectAlreadyExists
from pydantic import BaseModel, ValidationError

from squadron_gen.forge.values import Issue

# A workflow's first run has to find the event that set it off.
_FIRST_SECONDS = 15 * 60
# A forge may list a change some time after it was made.
_LAG_SECONDS = 60
# A variable takes 5,000 characters.
_MOST_SEEN, _MOST_PUT_OFF = 120, 100


class Place(BaseModel):
    """Times are the forge's. Each map is by the number of an issue or a pull request."""

    # All that happened before this has been dealt with, or is in one of the last two.
    since: int
    # The time of the last change of each that has been dealt with since then.
    seen: dict[int, int] = {}
    # The time from which each one's events still count. These met an error.
    failed: dict[int, int] = {}
    # The same, for those that wait for their run to end.
    deferred: dict[int, int] = {}

    def is_news(self, issue: Issue) -> bool:
        is_seen = self.seen.get(issue.number) == issue.updated
        return issue.updated >= self.since and not is_seen

    def after(
        self, listed: list[Issue], unsettled: Iterable[int], now: float
    ) -> "Place":
        """With nothing listed `since` stays, so the next request has the same ETag."""
        since = max(self.since, int(now) - _LAG_SECONDS) if listed else self.since
        # Within the same second, another change would leave the time as it is.
        settled = [each for each in listed if since <= each.updated < now - 1]
        seen = {each.number: int(each.updated) for each in settled[-_MOST_SEEN:]}
        for number in unsettled:
            seen.pop(number, None)
        return Place(since=since, seen=seen)


def first_place(deployment: DeploymentResponse) -> Place:
    deployed = deployment.created.timestamp() if deployment.created else 0
    return Place(since=int(max(deployed, time.time() - _FIRST_SECONDS)))


def variable_name(deployment: UUID) -> str:
    return f"squadron_watch_{deployment.hex}"


def read_place(client: SyncPrefectClient, deployment: UUID) -> Place | None:
    variable = client.read_variable_by_name(variable_name(deployment))
    try:
        return Place.model_validate(variable.value) if variable else None
    except ValidationError:
        return None


def write_place(
    client: SyncPrefectClient, deployment: UUID, place: Place, *, is_first: bool
) -> None:
    """Of two watchers' places, either will do."""
    if (
        len(put_off := [*place.failed.values(), *place.deferred.values()])
        > _MOST_PUT_OFF
    ):
        place = Place(since=min(put_off))
    name, value = variable_name(deployment), place.model_dump(mode="json")
    if is_first:
        with suppress(ObjectAlreadyExists):
            client.create_variable(VariableCreate(name=name, value=value))
            return
    client.update_variable(VariableUpdate(name=name, value=value))
