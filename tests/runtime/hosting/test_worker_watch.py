"""Tell a worker that was killed along with its flow from one that is stopping."""

import subprocess
import sys

import pytest

from squadron_gen.runtime.hosting.worker.worker_watch import is_alive


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows pending signals")
def test_a_killed_worker_counts_as_dead_before_it_has_died():
    # It takes a while to give this much memory back.
    code = "held = b'x' * 2**27; print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as worker:
        worker.stdout.readline()
        assert is_alive(worker.pid)
        worker.kill()
        assert not is_alive(worker.pid)
    assert not is_alive(worker.pid)
