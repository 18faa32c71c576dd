"""A script that outlives a pass which is killed: RUN STATE DRIVER WORKER_PID.

A process worker that is told to stop kills its flows outright, and leaves their runs
Running. This waits on stdin, which the pass holds, and says so to Prefect in its place.
"""

import signal
import sys
import time
from contextlib import suppress

import psutil

# A worker that was killed along with its flow is gone by then. One that stops is not.
_MOMENT_SECONDS = 0.05


def main(run: str, state: str, driver: str, worker_pid: str) -> None:
    for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
        signal.signal(number, signal.SIG_IGN)
    if sys.stdin.read():
        return
    time.sleep(_MOMENT_SECONDS)
    was_stopped = False
    with suppress(psutil.Error):
        was_stopped = psutil.Process(int(worker_pid)).status() != psutil.STATUS_ZOMBIE
    # Only now, so that the many passes which end well do not pay for it.
    from squadron_gen.runtime.hosting.worker.recovery import after_kill

    after_kill(run, state, int(driver), was_stopped=was_stopped)


if __name__ == "__main__":
    main(*sys.argv[1:])
