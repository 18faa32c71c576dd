"""`costs` keeps ended runs on this machine, and still answers as the server would."""

from datetime import UTC, datetime, timedelta

import pytest
from prefect.states import Failed, Running

from squadron_gen.agents.protocol import Usage
from squadron_gen.runs import cost_cache
from squadron_gen.runs.costs import costs_of_runs, sum_costs
from squadron_gen.runtime.hosting.flow_runs import TAG, write_spending
from squadron_gen.runtime.session.outcome import Spend
from squadron_gen.server.connection import connect


@pytest.fixture
def client(api, monkeypatch):
    monkeypatch.setattr(cost_cache, "_SETTLING", timedelta(0))
    with connect(lambda: None) as connection:
        yield connection.client


def test_it_follows_new_resumed_and_deleted_runs(client, api, name):
    flow = str(client.create_flow_from_name(name))

    def spend(usd, run=None, *, ends=True):
        made = {"flow_id": flow, "tags": [TAG]}
        run = run or api.post("/flow_runs/", json=made).json()["id"]
        client.set_flow_run_state(run, Running(), force=True)
        write_spending(client, run, [Spend("a", "m", Usage(1, 1, usd, ("x",)))])
        if ends:
            client.set_flow_run_state(run, Failed(), force=True)
        return run

    def total(since=None):
        return sum_costs(costs_of_runs(client, name, since), "day")["costUsd"]

    first, between, second = spend(1), datetime.now(UTC), spend(2)
    assert (total(between), total(), total(between)) == (2, 3, 2)
    # No run changes a label after its end, so this shows that the run is not read again.
    write_spending(client, first, [Spend("a", "m", Usage(1, 1, 100))])
    assert total() == 3
    spend(4, first, ends=False)
    assert total() == 6
    spend(8, first)
    spend(16, second)
    assert total() == 24
    client.delete_flow_run(second)
    spend(32)
    assert total() == 40
    for file in (cost_cache.state_dir() / "costs").iterdir():
        file.write_text("{")
    assert total() == 40
