"""Transcripts that a worker or a Dask cluster writes, read from another process."""

import json
import re
import sys

import pytest

from tests.support.hosts import free_port, until
from tests.support.model_server import ModelServer, call
from tests.support.terminal import Terminal

pytestmark = pytest.mark.slow

FIX = "{id: fix, spawn: {agent: anthropic, model: haiku, permissions: full, task: Go}}"


def holding(site):
    """A model whose one call waits for the file `go`."""
    wait = f"until test -e {site.root}/go; do sleep 0.1; done"
    return ModelServer(call("shell", command=f"{wait}; echo confi''dential"), "Done")


def watch(site, *args):
    """Run on a terminal, and return the run's id."""
    with Terminal(site, "run", "main.yaml", *args) as terminal:
        until(lambda: re.search("120 tokens.*  shell", terminal.text), "the call")
        log = site.sq("logs", "latest", "fix", "--json").json
        (running,) = log["executions"]
        assert (running["status"], running["usage"]["inputTokens"]) == ("running", 100)
        follower = site.start("logs", log["runId"], "--follow")
        until(lambda: "call shell" in follower.stdout, "the call")
        (site.root / "go").touch()
        terminal.finish(0)
    text = follower.wait().stdout
    assert text.count("call shell") == text.count("    confidential\n") == 1
    assert ": completed, 200 tokens in" in text
    return log["runId"]


def test_a_worker_keeps_transcripts_in_result_storage(site, prefect):
    storage = site.root / "storage"
    prefect.block("local-file-system", site.name, basepath=str(storage))
    site.pipeline(f"results: local-file-system/{site.name}\nsteps: [{FIX}]\n")
    site.env |= site.reach
    with holding(site) as model:
        site.worker(env=model.env())
        site.deploy()
        run = watch(site, "--deployment")
    in_prefect = json.dumps([prefect.inputs(run), prefect.artifacts(run)])
    assert "dential" not in in_prefect and f"squadron logs {run} fix" in in_prefect

    storage.rename(site.root / "gone")
    text = site.sq("logs", run).stdout
    assert "cannot be read from here" in text and "  completed, 200 tokens in" in text


def test_a_task_on_dask_writes_its_own(site, prefect):
    site.write(
        f"{{name: far, steps: [{{id: all, parallel: {{branches: {{b: [{FIX}]}}}}}}]}}"
    )
    address, dask = f"tcp://127.0.0.1:{free_port()}", (sys.executable, "-m", "dask")
    quiet = "--no-dashboard", "--dashboard-address=127.0.0.1:0"
    site.service([*dask, "scheduler", f"--host={address}", *quiet])
    with holding(site) as model:
        argv = [*dask, "worker", address, "--host=127.0.0.1", "--no-nanny", *quiet]
        worker = site.service(argv, model.env())
        until(lambda: "Registered" in worker.log.read_text(), "a Dask worker")
        site.env |= site.reach | model.env() | {"SQUADRON_DASK_ADDRESS": address}
        run = watch(site)
    assert "confidential" in json.dumps(prefect.artifacts(run))
