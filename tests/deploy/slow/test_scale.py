"""One wide loop over a Dask cluster, and many runs over several workers."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.hosts import DASK, Prefect, Site, free_port, until

pytestmark = pytest.mark.slow

WIDE = """
name: wide
steps:
  - id: squares
    loop:
      over: 200
      maxConcurrent: 8
      steps:
        - id: square
          run: echo "${env.PLACE}" >> places; echo $((${item} * ${item}))
  - id: broken
    onError: continue
    parallel:
      branches:
        only: [{id: fails, run: "echo no luck >&2; exit 3", retry: 2}]
  - id: all
    run: echo "${env.PLACE}" > last-place; cat
    input: $squares.json
"""


def test_a_loop_on_dask_gives_what_threads_give(site):
    site.write(WIDE)
    address = f"tcp://127.0.0.1:{free_port()}"
    quiet = "--no-dashboard", "--dashboard-address=127.0.0.1:0"
    site.service([*DASK, "scheduler", f"--host={address}", *quiet])
    for name in ("dask-1", "dask-2"):
        argv = [*DASK, "worker", address, "--host=127.0.0.1", "--nthreads=2"]
        worker = site.service([*argv, "--no-nanny", *quiet], {"PLACE": name})
        until(lambda w=worker: "Registered" in w.log.read_text(), "a Dask worker")

    on_threads = site.sq("run", "main.yaml", env={"PLACE": "here"}).json
    assert site.lines("places") == ["here"] * 200
    (site / "places").unlink()
    env = {"PLACE": "here", "SQUADRON_DASK_ADDRESS": address}
    on_dask = site.sq("run", "main.yaml", env=env).json

    assert on_dask["output"] == [n * n for n in range(200)]
    assert on_dask["steps"] == on_threads["steps"]
    assert "no luck" in on_dask["steps"]["broken"]["error"]
    assert len(site.lines("places")) == 200
    assert set(site.lines("places")) == {"dask-1", "dask-2"}
    assert site.lines("last-place") == ["here"]


@pytest.fixture
def postgres():
    """The URL of a PostgreSQL server of this test's own."""
    folder, port = Path(tempfile.mkdtemp(prefix="squadron-postgres-")), free_port()
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    if user:
        shutil.chown(folder, user)

    def call(*argv):
        subprocess.run(argv, cwd=folder, user=user, check=True)

    call("initdb", "--username=prefect", "--auth=trust", "--encoding=UTF8", "data")
    options = f"-h 127.0.0.1 -p {port} -k {folder}"
    call("pg_ctl", "--pgdata=data", "--log=log", f"--options={options}", "start")
    yield f"postgresql+asyncpg://prefect@127.0.0.1:{port}/postgres"
    call("pg_ctl", "--pgdata=data", "--mode=immediate", "stop")
    shutil.rmtree(folder)


# No run ends its first step until all twenty are in theirs.
TOGETHER = """
args: {n: {type: number, required: true}}
steps:
  - id: meet
    timeout: 1200
    run: |
      echo ${args.n} >> "$STEPS"
      until [ "$(wc -l < "$STEPS")" -ge 20 ]; do sleep 2; done
  - {id: twice, run: "echo $((2 * ${args.n}))"}
"""


def test_twenty_runs_at_once_on_postgresql(tmp_path, postgres):
    env = {"PREFECT_SERVER_DATABASE_CONNECTION_URL": postgres}
    prefect = Prefect.start(tmp_path / "server", env)
    site = Site(tmp_path, prefect)
    site.services.append(prefect.service)
    try:
        assert not list(tmp_path.rglob("prefect.db"))
        site.pipeline(TOGETHER)
        site.deploy()
        for _ in range(2):
            site.worker("--limit=10")
        runs = [prefect.start_run(site.name, n=n) for n in range(20)]
        until(lambda: len(site.steps()) >= 20, "all runs to start", seconds=1200)
        for run in runs:
            prefect.await_state(run, "Completed")
        assert sorted(map(int, site.steps())) == list(range(20))
        assert site.sq("runs", "show", runs[7], "--json").json["output"] == 14
    finally:
        site.end_processes()
