"""A sandboxed command on a real worker."""

import shutil

import pytest

from tests.support.loopback import WebServer

pytestmark = pytest.mark.slow


@pytest.mark.skipif(not shutil.which("bwrap"), reason="install bubblewrap")
def test_a_worker_keeps_to_the_network_and_saves_the_work(site):
    with WebServer() as listed, WebServer() as other:
        site.pipeline(f"""
            steps:
              - id: fetch
                run: curl -s http://{listed.address}/ > page; curl -s http://{other.address}/
                permissions: sandboxed
                network: ["{listed.address}"]
                writes: page
              - {{id: approve, gate: "Go on?"}}
              - {{id: read, run: cat page, permissions: sandboxed}}
            """)
        site.push()
        site.worker()
        site.deploy()
        run = site.sq("run", "main.yaml", "--deployment", code=2).json["runId"]
    assert (listed.seen, other.seen) == (["/"], [])
    assert f"the sandbox refused {other.address}" in site.sq("logs", run).stdout
    assert site.resume(run, "--approve", "yes").json["output"] == "hello"
