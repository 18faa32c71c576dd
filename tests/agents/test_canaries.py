"""No planted key reaches a model, or anything that a local run stores."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.adapters import ADAPTERS, SDKS, using
from tests.support.canaries import Canaries
from tests.support.offline import OfflineRun
from tests.support.paths import SCRATCH
from tests.support.private_files import repository


@pytest.fixture
def canaries(agent, server, work, tmp_path):
    canaries = Canaries(agent, tmp_path / "keys")
    server.respond = canaries.respond
    subprocess.run(canaries.plant, shell=True, cwd=repository(work), check=True)
    agent.env |= canaries.env | {"PATH": agent.env["PATH"] + os.pathsep + os.defpath}
    return canaries


@using(*SDKS)
def test_no_key_is_sent_or_journaled(agent, server, canaries, work, monkeypatch):
    for name, value in agent.env.items():
        monkeypatch.setenv(name, value)
    run = OfflineRun(work, json.dumps(canaries.pipeline(name="main")), {}, {}, {})
    canaries.check_requests(server)
    canaries.check("the journal", stored := repr(vars(run.store)))
    assert canaries.ordinary in stored


@pytest.mark.slow
@using(*ADAPTERS)
def test_no_key_is_sent_printed_or_stored(agent, server, canaries, project, work, api):
    # The one whose server is running. It has Prefect's database.
    state = Path(os.environ[SCRATCH], "state")
    project.env |= agent.env | {"SQUADRON_STATE_DIR": str(state)}
    (work / "main.yaml").write_text(json.dumps(canaries.pipeline(name="main")))
    done = project.sq("run", "main.yaml", cwd=work, code=2)
    logs = project.sq("logs", done.json["runId"], cwd=work)
    canaries.check_requests(server)
    canaries.check("the output", done.stdout + done.stderr + logs.stdout)
    assert canaries.check_files(state) > 0
