"""A script that outlives a pass which is killed: RUN STATE DRIVER WORKER_PID.

A process worker that is told to stop kills its flows outright, and leaves their runs
Running. This waits on stdin, which the pass holds, and says so to Prefect in its place.
"""

import re
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

# A worker that was killed along with its flow is gone by then. One that stops is not.
_MOMENT_SECONDS = 0.05


def is_alive(pid: int) -> bool:
    """On a busy machine a killed process takes long to die, but Linux shows its signal."""
    with suppress(OSError):
        status = Path(f"/proc/{pid}/status").read_bytes()
        pending = re.search(rb"^ShdPnd:\s*(\w+)", status, re.MULTILINE)
        if pending and int(pending[1], 16) & 1 << (signal.SIGKILL - 1):
            return False
    with suppress(psutil.Error):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def main(run: str, state: str, driver: str, worker_pid: str) -> None:
    for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
        signal.signal(number, signal.SIG_IGN)
    if sys.stdin.read():
        return
    time.sleep(_MOMENT_SECONDS)
    was_stopped = is_alive(int(worker_pid))
    # Only now, so that the many passes which end well do not pay for it.
    from squadron_gen.runtime.hosting.worker.recovery import after_kill

    after_kill(run, state, int(driver), was_stopped=was_stopped)


if __name__ == "__main__":
    main(*sys.argv[1:])
