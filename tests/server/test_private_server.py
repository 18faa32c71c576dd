"""The private server."""

import os
import stat

import httpx
import psutil
import pytest

from squadron_gen.server.files import ServerFiles
from squadron_gen.server.private import ensure_server, wait_until_ready
from tests.support.project import eventually


def test_it_is_on_loopback_behind_a_private_password(project, api):
    status = project.sq("server", "status", "--json").json
    assert stat.S_IMODE(os.stat(status["passwordFile"]).st_mode) == 0o600
    server = psutil.Process(status["pid"])
    assert {c.laddr.ip for c in server.net_connections() if c.status == "LISTEN"} == {
        "127.0.0.1"
    }
    assert httpx.post(f"{status['url']}/api/flow_runs/filter").status_code == 401
    assert api.get("/admin/settings").json()["server"]["analytics_enabled"] is False
    assert project.sq("ui").stdout.strip() == status["url"]
    assert "is using the server" in project.sq("server", "stop", code=1).stderr


@pytest.mark.long
def test_it_goes_once_nobody_uses_it(tmp_path):
    files = ServerFiles(tmp_path / "server")
    server = ensure_server(files, idle=0.5)
    try:
        wait_until_ready(files, server)
        assert ensure_server(files).process.pid == server.process.pid
        with files.lock:
            (files.users / str(os.getpid())).unlink()
        eventually(lambda: not files.running(), "the server to go")
    finally:
        server.process.kill()
