"""One scratch home and one Prefect server for the whole test run, workers included."""

import functools
import gc
import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.support.forges.fixtures import (  # noqa: F401
    forge,
    gitea,
    gitea_server,
    github,
    on_forge,
)
from tests.support.paths import SCRATCH

KEPT = ("PATH", "LANG", "TMPDIR", "PYTHON", "PYTEST", "PIP_", "SSL_", "SQUADRON_TEST_")


def pytest_configure(config):
    # A background job ignores SIGINT, and so would the processes that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Prefect and the SDKs make millions of objects, which each collection would visit.
    gc.set_threshold(100_000)
    config.addinivalue_line("markers", "long: takes over ten seconds, so starts early")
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


def pytest_collection_modifyitems(items):
    # A long test that began last would leave the other workers idle.
    items.sort(key=lambda item: not item.get_closest_marker("long"))


def pytest_collection_finish():
    # All that has been imported stays, so no collection need visit it.
    gc.freeze()


def pytest_sessionfinish():
    # Pytest and Python end with full collections, which would take seconds.
    gc.freeze()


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
def here(tmp_path, monkeypatch, capfd):
    """The same, with `squadron` run in this process, for commands that need no server."""
    from tests.support.in_process import Here

    return Here(tmp_path, monkeypatch, capfd)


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


@pytest.fixture
def name():
    """Tests share a server, so each names its pipeline apart."""
    return f"p-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def short_ca_bundle(monkeypatch):
    """Each client of a model would spend 50 ms on certificates that HTTP never needs."""
    monkeypatch.setenv("SSL_CERT_FILE", str(_one_certificate()))


@functools.cache
def _one_certificate():
    from squadron_gen.server.files import ServerFiles

    return ServerFiles(Path(os.environ[SCRATCH], "certificates")).short_ca_bundle()


@pytest.fixture
def model(monkeypatch, short_ca_bundle):
    """A scripted model for whole pipelines."""
    from tests.support.model_server import ModelServer

    with ModelServer() as server:
        for name, value in server.env().items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def warned(monkeypatch):
    """The warnings that the person who started a run would be shown."""
    from squadron_gen.runtime.task.output import Reporter

    messages = []
    monkeypatch.setattr(Reporter, "note", lambda _, level, text: messages.append(text))
    return messages


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    """A folder of SSH keys. Its `signers` gives `author`'s key a second name too."""
    folder = tmp_path_factory.mktemp("keys")
    for name in ("author", "reviewer", "stranger"):
        options = ["-q", "-t", "ed25519", "-N", "", "-C", name, "-f", folder / name]
        subprocess.run(["ssh-keygen", *options], check=True)
    listed = {"author,alias": "author", "reviewer": "reviewer"}
    rows = (
        f"{who} {(folder / f'{key}.pub').read_text()}" for who, key in listed.items()
    )
    (folder / "signers").write_text("".join(rows))
    return folder
