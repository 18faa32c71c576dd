"""One scratch home and one Prefect server for the whole test run, workers included."""

import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

SCRATCH = "SQUADRON_TEST_SCRATCH"
KEPT = ("PATH", "LANG", "TMPDIR", "PYTHON", "PYTEST", "PIP_", "SSL_", "SQUADRON_TEST_")


def pytest_configure(config):
    # A background job ignores SIGINT, and so would the processes that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.owns_scratch = SCRATCH not in os.environ
    if config.owns_scratch:
        os.environ[SCRATCH] = tempfile.mkdtemp(prefix="squadron-tests-")
    scratch = Path(os.environ[SCRATCH])
    # Nothing of the developer's own keys, profiles or settings reaches a test.
    for name in [name for name in os.environ if not name.startswith(KEPT)]:
        del os.environ[name]
    (scratch / "home").mkdir(exist_ok=True)
    os.environ.update(
        HOME=str(scratch / "home"),
        PREFECT_HOME=str(scratch / "prefect"),
        SQUADRON_STATE_DIR=str(scratch / "state"),
        PREFECT_SERVER_ANALYTICS_ENABLED="false",
        DO_NOT_TRACK="1",
    )


def pytest_unconfigure(config):
    if config.owns_scratch:
        from squadron_gen.server.files import ServerFiles
        from squadron_gen.server.private import stop_server

        stop_server(ServerFiles())
        shutil.rmtree(os.environ[SCRATCH], ignore_errors=True)


@pytest.fixture
def project(tmp_path):
    """A folder in which to write pipelines and run `squadron` in real processes."""
    from tests.support.project import Project

    folder = Project(tmp_path)
    yield folder
    folder.end_processes()


@pytest.fixture
def offline(tmp_path):
    """Runs a pipeline's generated module with real commands and no server."""
    from tests.support.offline import OfflineRun

    def start(text, args=None, files=None, **launch):
        return OfflineRun(tmp_path, text, args or {}, files or {}, launch)

    return start


@pytest.fixture(scope="session")
def api():
    """A client of the shared server, for what Prefect's UI would show or send."""
    from prefect.client.base import PrefectHttpxSyncClient

    from squadron_gen.server.files import ServerFiles
    from squadron_gen.server.private import ensure_server, wait_until_ready

    files = ServerFiles()
    wait_until_ready(files, server := ensure_server(files))
    auth = tuple(files.password().split(":"))
    # Prefect's own, which tries again when the server says that its database is busy.
    with PrefectHttpxSyncClient(
        base_url=f"{server.url}/api", auth=auth, timeout=60, raise_on_all_errors=False
    ) as client:
        yield client
