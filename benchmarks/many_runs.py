"""Store many finished runs, each labelled as one with five agent steps would be.

Usage: python benchmarks/many_runs.py LIKE_RUN COUNT
"""

import sys
from uuid import UUID

from prefect.client.orchestration import get_client

from squadron_gen.agents.protocol import Usage
from squadron_gen.runtime.hosting.flow_runs import write_spending
from squadron_gen.runtime.session.outcome import Spend

SPENDING = [Spend(f"step-{n}", "a-model", Usage(1000, 100, 0.01)) for n in range(5)]

with get_client(sync_client=True) as client:
    like = client.read_flow_run(UUID(sys.argv[1]))
    run = {
        "flow_id": str(like.flow_id),
        "tags": like.tags,
        "state": {"type": "COMPLETED"},
    }
    for _ in range(int(sys.argv[2])):
        made = client.request("POST", "/flow_runs/", json=run).json()
        write_spending(client, UUID(made["id"]), SPENDING)
