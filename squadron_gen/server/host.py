"""The private server's process: Prefect's own app, until nobody has used it for a while."""

import gc
import signal
import socket
import sys
import threading
import time
from pathlib import Path

import uvicorn

from squadron_gen.server.files import ServerFiles


def _retire_when_idle(server: uvicorn.Server, files: ServerFiles, idle: float) -> None:
    used = time.time()
    while files.users.exists():
        # The lock is kept once the server has decided to go, so nobody joins it.
        files.lock.acquire()
        if server.should_exit or not server.started or files.live_users():
            used = time.time()
        if time.time() - max(used, files.users.stat().st_mtime) > idle:
            break
        files.lock.release()
        time.sleep(min(5, idle / 2))
    server.should_exit = True
    # A shutdown that hung would hold the lock, and so block every later command.
    signal.alarm(10)


def main(folder: str, descriptor: str, idle_seconds: str) -> None:
    # Prefect's app is millions of objects that stay, which each collection would visit.
    gc.disable()
    from prefect.server.api.server import create_app

    config = uvicorn.Config(
        create_app(final=True),
        log_level="warning",
        timeout_keep_alive=75,
        # Over loopback, compressing each event only costs time.
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=3,
    )
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    server = uvicorn.Server(config)
    watched = server, ServerFiles(Path(folder)), float(idle_seconds)
    threading.Thread(target=_retire_when_idle, args=watched, daemon=True).start()
    server.run([socket.socket(fileno=int(descriptor))])


if __name__ == "__main__":
    main(*sys.argv[1:])
