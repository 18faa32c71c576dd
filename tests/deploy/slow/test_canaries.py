"""No planted key reaches a model, Prefect's database or the remote from a worker."""

import json
import os

import pytest

from squadron_gen.common.folders import state_dir
from tests.support.adapters import ADAPTERS, SDKS, Agent, case
from tests.support.agent_programs import program_env
from tests.support.canaries import Canaries
from tests.support.hosts import BIN, IS_FULL
from tests.support.model_server import ModelServer

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("adapter", [*map(case, ADAPTERS)])
def test_no_key_is_sent_stored_or_pushed(site, prefect, adapter, tmp_path):
    canaries = Canaries(Agent(adapter, site.folder, {}), tmp_path / "keys")
    with ModelServer(respond=canaries.respond) as server:
        if adapter in SDKS:
            env = server.env()
        else:
            env = program_env(adapter, server, tmp_path / "home")
        env["PATH"] = os.pathsep.join([env.get("PATH", str(BIN)), str(BIN), os.defpath])
        deploy = {"repository": {"branch": "main"}, "setup": [canaries.plant]}
        site.write(json.dumps(canaries.pipeline(name=site.name, deploy=deploy)))
        site.sq("compile", "main.yaml")
        site.push()
        worker = site.worker(env=env | canaries.env)
        site.deploy()
        done = site.sq("run", "main.yaml", "--deployment", code=2)
    canaries.check_requests(server)
    canaries.check("the output", done.stdout + done.stderr + worker.log.read_text())
    with_database = prefect.service.folder if IS_FULL else state_dir()
    assert canaries.check_files(with_database) > 0
    assert site.saved_refs()
    canaries.check_objects(site.remote)
