"""Poll each repository once, for all the deployments that work with it."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from prefect.client.orchestration import SyncPrefectClient

from squadron_gen.common.errors import UserError
from squadron_gen.forge.connecting import connect
from squadron_gen.forge.rest import Patience, Unavailable
from squadron_gen.forge.settings import Location
from squadron_gen.watch.items import Items
from squadron_gen.watch.place import first_place, read_place
from squadron_gen.watch.targets import Target
from squadron_gen.watch.tick import Output, Tick, Watched

# A longer rate limit is left to pass while the other repositories are seen to.
_PATIENCE = Patience(seconds=10)


class Watcher:
    def __init__(
        self, client: SyncPrefectClient, targets: Sequence[Target], output: Output
    ) -> None:
        self._client, self._targets, self._output = client, targets, output
        self._location, self._token = cache(Target.location), cache(Target.token)
        # When each one's rate limit ends.
        self._limited: dict[Location, float] = {}

    def tick(self) -> None:
        """Each failure goes to the output, and stops only the part that it is of."""
        for (location, token), watched in self._by_repository().items():
            if time.time() >= self._limited.get(location, 0):
                with self._apart(location.repository):
                    self._poll(location, token, watched)

    @contextmanager
    def _apart(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001
            # It may have been replaced.
            self._token.cache_clear()
            self._output.fail(what, error)

    def _by_repository(self) -> dict[tuple[Location, str], list[Watched]]:
        groups, undeployed = defaultdict(list), 0
        for target in self._targets:
            with self._apart(target.name):
                if not (deployment := target.deployment(self._client)):
                    undeployed += 1
                    continue
                location = self._location(target)
                stored = read_place(self._client, deployment.id)
                place = stored or first_place(deployment)
                watched = Watched(target, deployment, location, place, not stored)
                groups[location, self._token(target)].append(watched)
        if undeployed == len(self._targets):
            names = ", ".join(each.name for each in self._targets)
            advice = "use `squadron deploy` or `squadron serve` first"
            error = UserError(f"not deployed to {self._client.api_url}; {advice}")
            self._output.fail(names, error)
        return groups

    def _poll(self, location: Location, token: str, watched: list[Watched]) -> None:
        try:
            # A new client each time, since one remembers who may write.
            with connect(location, token, _PATIENCE) as forge:
                items = Items(forge, min(each.place.since for each in watched))
                for each in watched:
                    self._carry_out(each, items)
        except Unavailable as error:
            self._limited[location] = error.until or 0
            raise

    def _carry_out(self, watched: Watched, items: Items) -> None:
        try:
            Tick(self._client, watched, items, self._output).carry_out()
        except Unavailable:
            raise
        except Exception as error:  # noqa: BLE001
            self._output.fail(watched.target.name, error)
