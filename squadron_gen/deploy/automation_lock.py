"""Let one deploy at a time edit the shared automations.

Prefect has no conditional write for those, so a deploy could undo another's edit.
"""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import State
from prefect.states import Completed

from squadron_gen.common.errors import UserError
from squadron_gen.runtime.hosting.bookkeeping import open_record_run
from squadron_gen.runtime.journal.prefect_store import InputStore
from squadron_gen.runtime.journal.stores import Store, Stored

_NAME = "squadron-automation-lock"
_ABOUT = "This runs nothing. Deploys take turns by it, and it may be deleted."
# A deploy that has held the lock for so long is taken to have been killed.
_LAPSE_SECONDS = 120
_LOOK_SECONDS = 1


@contextmanager
def editing_automations(client: SyncPrefectClient) -> Iterator[None]:
    state: State[object] = Completed(name="Lock", message=_ABOUT)
    store = InputStore(client, open_record_run(client, _NAME, _NAME, state).id)
    turn = _take_turn(store)
    try:
        yield
    finally:
        store.create(f"lock-{turn}-free", "true")


def _take_turn(store: Store) -> int:
    """Each turn is a write-once record, and so is its end."""
    own = f'"{secrets.token_hex(8)}"'
    records: dict[str, Stored] = {}
    # By turn. It bounds the wait, whatever this machine's clock says.
    first_seen: dict[int, float] = {}
    while True:
        records |= store.read("lock-", without=records.keys())
        turn = max((int(key.split("-")[1]) for key in records), default=0)
        holder = records.get(f"lock-{turn}")
        if holder and holder.value == own:
            return turn
        if holder and f"lock-{turn}-free" not in records:
            since = min(holder.created, first_seen.setdefault(turn, time.time()))
            if time.time() - since < _LAPSE_SECONDS:
                time.sleep(_LOOK_SECONDS)
                continue
        if store.create(f"lock-{turn + 1}", own):
            return turn + 1
        if not store.read(f"lock-{turn + 1}"):
            raise UserError(f"the run {_NAME} was deleted just now; deploy again")
