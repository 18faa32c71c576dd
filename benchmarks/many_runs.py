"""Store many copies of a finished run, each labelled as one with five agent steps would be.

Usage: python benchmarks/many_runs.py LIKE_RUN COUNT [capped]

The rows go straight into the private server's database, since its API would take minutes.
With `capped` they are runs of one deployment, whose id is printed, and count towards its cap.
"""

import secrets
import sqlite3
import sys
from contextlib import closing
from datetime import datetime, timedelta
from uuid import UUID, uuid4

from prefect.client.orchestration import SyncPrefectClient, get_client

from squadron_gen.agents.protocol import Usage
from squadron_gen.runtime.hosting.flow_runs import write_spending
from squadron_gen.runtime.session.outcome import Spend
from squadron_gen.server.files import ServerFiles

SPENDING = [Spend(f"step-{n}", "a-model", Usage(1000, 100, 0.01)) for n in range(5)]
# So many of the amounts are counted through the API, which marks where the count stands.
COUNTED = 60
Row = dict[str, object]


def rows(
    database: sqlite3.Connection, table: str, column: str, value: str
) -> list[Row]:
    found = database.execute(f"SELECT * FROM {table} WHERE {column} = ?", [value])
    return list(map(dict, found))


def insert(
    database: sqlite3.Connection, table: str, row: Row, **changes: object
) -> None:
    row = row | {"id": str(uuid4())} | changes
    names, marks = ", ".join(f'"{name}"' for name in row), ", ".join("?" * len(row))
    database.execute(f"INSERT INTO {table} ({names}) VALUES ({marks})", [*row.values()])


def copy_run(
    database: sqlite3.Connection, like: str, count: int, deployment: str | None
) -> None:
    """With its state, journal and artifacts. Each is a minute older than the last."""
    (run,) = rows(database, "flow_run", "id", like)
    (state,) = rows(database, "flow_run_state", "id", str(run["state_id"]))
    inputs = rows(database, "flow_run_input", "flow_run_id", like)
    artifacts = rows(database, "artifact", "flow_run_id", like)
    began = datetime.fromisoformat(str(run["expected_start_time"]))
    for age in range(1, count + 1):
        id, state_id = str(uuid4()), str(uuid4())
        start = f"{began - timedelta(minutes=age):%Y-%m-%d %H:%M:%S.%f}"
        own = {"state_id": state_id, "idempotency_key": id, "deployment_id": deployment}
        times = dict.fromkeys(("expected_start_time", "start_time", "end_time"), start)
        insert(database, "flow_run", run, id=id, **own, **times)
        insert(database, "flow_run_state", state, id=state_id, flow_run_id=id)
        for each in inputs:
            insert(database, "flow_run_input", each, flow_run_id=id)
        for each in artifacts:
            key = str(each["key"])
            # Each run has made a tree of its own.
            if key.startswith("audit-"):
                key = f"{key.rpartition('-')[0]}-{secrets.token_hex(20)}"
            insert(database, "artifact", each, flow_run_id=id, key=key)


def count_spending(
    client: SyncPrefectClient,
    database: sqlite3.Connection,
    deployment: UUID,
    count: int,
) -> None:
    from squadron_gen.runtime.hosting.worker.spending import SpendingCounter, _key

    counter = SpendingCounter(client, deployment, "many")
    counter.add(0.05)
    (last,) = rows(database, "flow_run_input", "key", _key(1))
    with database:
        for number in range(2, count - COUNTED):
            insert(database, "flow_run_input", last, key=_key(number))
    for _ in range(COUNTED):
        counter.add(0.05)


def main(like: str, count: str, capped: str = "") -> None:
    file = ServerFiles().folder / "prefect.db"
    with (
        get_client(sync_client=True) as client,
        closing(sqlite3.connect(file, timeout=60)) as database,
    ):
        database.row_factory = sqlite3.Row
        write_spending(client, UUID(like), SPENDING)
        flow = client.read_flow_run(UUID(like)).flow_id
        deployment = client.create_deployment(flow, "many") if capped else None
        with database:
            copy_run(database, like, int(count), deployment and str(deployment))
        if deployment:
            count_spending(client, database, deployment, int(count))
            print(deployment)


main(*sys.argv[1:])
