"""Start, find and stop the private Prefect server that commands share."""

import http.client
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress

import psutil

from squadron_gen.common.errors import UserError
from squadron_gen.server.files import ServerFiles, ServerProcess, check_database

IDLE_SECONDS = 30 * 60
_START_SECONDS = 300
# The server outlives the command, so it gets none of the command's keys.
_INHERITED = ("PATH", "HOME", "LANG", "TMPDIR", "TZ", "LD_LIBRARY_PATH")


def ensure_server(
    files: ServerFiles,
    on_start: Callable[[], None] = lambda: None,
    idle: float = IDLE_SECONDS,
) -> ServerProcess:
    """The server's process, started if need be. It may not answer yet."""
    with files.locked():
        files.join()
        if server := files.running():
            return server
        check_database(files.folder, every_page=True)
        on_start()
        return _start(files, idle)


def _start(files: ServerFiles, idle: float) -> ServerProcess:
    try:
        # The same port as last time, so that links and live runs go on working.
        listener = socket.create_server(("127.0.0.1", files.last_port()))
    except OSError:
        listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    env = {
        k: v for k, v in os.environ.items() if k in _INHERITED or k.startswith("PYTHON")
    }
    env |= {
        "PREFECT_HOME": str(files.folder),
        "PREFECT_API_URL": f"http://127.0.0.1:{port}/api",
        "PREFECT_API_AUTH_STRING": files.password(),
        "PREFECT_SERVER_API_AUTH_STRING": files.password(),
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(files.folder / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
        # One transaction for each state of each task would hold up the journal's writes.
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
        "DO_NOT_TRACK": "1",
    }
    arguments = [str(files.folder), str(listener.fileno()), str(idle)]
    with listener, files.log.open("wb") as log:
        process = psutil.Popen(
            [sys.executable, "-m", "squadron_gen.server.host", *arguments],
            cwd=files.folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    files.note(server := ServerProcess(process, port))
    return server


def wait_until_ready(files: ServerFiles, server: ServerProcess) -> None:
    give_up = time.monotonic() + _START_SECONDS
    while time.monotonic() < give_up and files.running():
        connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)
        with closing(connection), suppress(OSError, http.client.HTTPException):
            connection.request("GET", "/api/health")
            if connection.getresponse().status == http.HTTPStatus.OK:
                return
        time.sleep(0.2)
    last = files.log.read_text(errors="replace").strip().rpartition("\n")[2]
    raise UserError(
        f"the local Prefect server did not start: {last}\nIts log is {files.log}"
    )


def stop_server(files: ServerFiles) -> bool:
    """False if it was not running."""
    with files.locked():
        if not (server := files.running()):
            return False
        with suppress(psutil.NoSuchProcess):
            server.process.terminate()
            give_up = time.monotonic() + 15
            while files.running() and time.monotonic() < give_up:
                time.sleep(0.1)
            if files.running():
                server.process.kill()
    return True
