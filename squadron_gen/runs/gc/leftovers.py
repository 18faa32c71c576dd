"""What a run may leave outside Prefect, and whether that run is one of those that go."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.exceptions import ObjectNotFound

ANOTHER_SERVERS = (
    "this Prefect server does not know its run, which may be on another server"
)


@dataclass(frozen=True)
class Leftover:
    # "ref", "clone", "worktree", "report folder" or "prompt-only run".
    kind: str
    name: str
    run: str
    # Raises UserError if it has come to hold work since it was found.
    remove: Callable[[], None] = lambda: None
    why_kept: str | None = None


@dataclass(frozen=True)
class RunCheck:
    client: SyncPrefectClient
    # Those that are to be removed, and the old ones that `gc` has removed before.
    going: Collection[str]
    # All that it has removed before, however lately they ended.
    summarised: Collection[str]
    before: float

    def stays(self, run: str) -> bool:
        """If so, all that is the run's stays too, and needs no word."""
        if run in self.going:
            return False
        return run in self.summarised or _exists(self.client.read_flow_run, run)

    def is_ours(self, run: str, flow: str) -> bool:
        """Of a run that does not stay. A flow outlasts the runs that Prefect deletes."""
        return run in self.going or _exists(self.client.read_flow, flow)

    def is_old(self, run: str, last_used: float) -> bool:
        return run in self.going or last_used < self.before


def is_id(name: str) -> bool:
    with suppress(ValueError):
        return str(UUID(name)) == name
    return False


def _exists(read: Callable[[UUID], object], name: str) -> bool:
    with suppress(ObjectNotFound):
        return is_id(name) and bool(read(UUID(name)))
    return False
