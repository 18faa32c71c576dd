"""The flow that a run is compared with, as a person would write it.

Usage: python benchmarks/by_hand.py COUNT WRITES
"""

import subprocess
import sys

from prefect import flow, task
from prefect.context import FlowRunContext


@task
def echo(n: int) -> str:
    return subprocess.check_output(f"echo {n}", shell=True, text=True)


@flow
def by_hand(count: int, writes: bool) -> None:
    context = FlowRunContext.get()
    for n in range(count):
        output = echo(n)
        if writes:
            context.client.create_flow_run_input(context.flow_run.id, f"s{n}", output)


if __name__ == "__main__":
    by_hand(int(sys.argv[1]), sys.argv[2] == "1")
