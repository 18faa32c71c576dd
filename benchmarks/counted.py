"""Run a `squadron` command, or check a cap. Then print the seconds, CPU time and requests.

Usage: python benchmarks/counted.py COMMAND... | --cap DEPLOYMENT_ID
"""

import json
import sys
import time
from unittest import mock
from uuid import UUID

import httpx

CHECKS = 20


def run_command() -> tuple[float, float]:
    from squadron_gen.cli import main

    began = time.perf_counter()
    try:
        main()
    except SystemExit as ending:
        assert not ending.code
    return time.perf_counter() - began, time.process_time()


def check_cap(deployment: UUID) -> tuple[float, float]:
    """As a run does before its first agent. A run has imported Prefect by then."""
    from prefect.client.orchestration import get_client

    from squadron_gen.runtime.hosting.worker.caps import count_waiting
    from squadron_gen.runtime.hosting.worker.spending import SpendingCounter

    with get_client(sync_client=True) as client:
        began, used = time.perf_counter(), time.process_time()
        for _ in range(CHECKS):
            assert not count_waiting(client, deployment, 25)
            assert SpendingCounter(client, deployment, "many").add(0).usd("month")
        return time.perf_counter() - began, time.process_time() - used


with mock.patch.object(
    httpx.Client, "send", autospec=True, side_effect=httpx.Client.send
) as send:
    times = check_cap(UUID(sys.argv[2])) if sys.argv[1] == "--cap" else run_command()
print(json.dumps([*times, send.call_count]))
