"""The server, the remote or the worker lets a deployed run down, or its gate meets work."""

import json
import shlex
import time

import pytest

from tests.support.doubles import Inbox
from tests.support.hosts import Prefect, Site, free_port, until
from tests.support.project import write_files

pytestmark = pytest.mark.slow

GATED = """
steps:
  - {id: build, run: 'echo build >> "$STEPS"'}
  - {id: ask, gate: Go?}
  - {id: ship, run: 'echo ship >> "$STEPS"'}
"""


@pytest.fixture
def inbox():
    with Inbox() as inbox:
        yield inbox


def deploy(site, inbox, text):
    site.pipeline(text)
    site.push()
    site.prefect.block("webhook", site.name, url=inbox.url, method="POST")
    site.deploy("--notify", f"webhook/{site.name}")


def alert(inbox, number):
    return json.loads(until(lambda: inbox.bodies[number:], "the alert", 120)[0])


def states(prefect, run):
    return [
        each["name"] for each in prefect.get(f"/flow_run_states/?flow_run_id={run}")
    ]


def test_a_gate_alerts_at_once_and_its_command_works(site, prefect, inbox):
    text = """
steps:
  - id: both
    parallel:
      branches:
        asks:
          - {id: ask, gate: {prompt: Go?}}
          - {id: make, run: 'echo made >> "$STEPS"'}
        works:
          - {id: poll, run: 'until grep -qs made "$STEPS"; do sleep 0.2; done'}
"""
    deploy(site, inbox, text)
    site.worker()
    following = site.start("run", "main.yaml", "--deployment")
    told = alert(inbox, 0)
    until(lambda: "--approve no" in following.stderr, "the gate on the terminal", 60)
    _, _, *options = shlex.split(told["command"])
    assert site.resume(*options).json["status"] == "completed"
    assert following.wait().code == 0
    assert "Suspended" not in states(prefect, told["runId"])
    assert len(inbox.bodies) == 1


def test_a_remote_that_is_out_of_reach_is_named(site, inbox):
    deploy(site, inbox, GATED)
    site.worker()
    run = site.sq("run", "main.yaml", "--deployment", code=2).json["runId"]
    away = site.remote.rename(site.root / "away.git")
    failed = site.resume(run, "--approve", "yes", code=1).json
    told = alert(inbox, 1)
    assert told["step"] is None and f"could not clone {site.remote}" in told["error"]
    for said in failed["error"], site.sq("logs", run).stdout:
        assert "Failed to clone" in said and "status code" not in said
    away.rename(site.remote)
    site.resume(run)
    assert site.steps() == ["build", "ship"] and len(inbox.bodies) == 2


# As a release has that came before all of our pull steps, or before one's inputs.
@pytest.mark.parametrize("check", [None, "def require_edition(edition): return {}"])
def test_a_worker_that_is_too_old_is_named(site, inbox, check):
    deploy(site, inbox, GATED)
    first = site.worker()
    run = site.sq("run", "main.yaml", "--deployment", code=2).json["runId"]
    first.destroy()
    packages = "squadron_gen", "squadron_gen/deploy"
    write_files(site.root / "old", {f"{name}/__init__.py": "" for name in packages})
    if check:
        write_files(site.root / "old", {"squadron_gen/deploy/worker_check.py": check})
    site.worker(env={"PYTHONPATH": str(site.root / "old")})
    site.resume(run, "--approve", "yes", code=1)
    told = alert(inbox, 1)
    assert told["step"] is None
    for said in told["error"], site.sq("logs", run).stdout:
        assert "squadron-gen is missing, or too old" in said


def test_a_run_goes_on_through_a_restart_of_its_server(tmp_path, inbox, monkeypatch):
    port = free_port()
    monkeypatch.setattr("tests.support.hosts.free_port", lambda: port)
    prefect = Prefect.start(tmp_path / "server")
    site = Site(tmp_path, prefect)
    try:
        text = """
deploy: {resumeOnCrash: 1}
steps:
  - id: work
    run: echo work >> "$STEPS"; until grep -q go "$STEPS"; do sleep 1; done
    timeout: 15m
  - {id: bad, run: exit 7}
"""
        deploy(site, inbox, text)
        site.worker()
        run = prefect.start_run(site.name)
        until(site.steps, "the step")
        time.sleep(5)
        prefect.service.kill()
        time.sleep(130)
        prefect = Prefect.start(tmp_path / "server")
        # By then a server has judged the heartbeats, even one that hears no event.
        time.sleep(45)
        assert states(prefect, run)[-1] == "Running"
        with site.log.open("a") as log:
            log.write("go\n")
        prefect.reach_state(run, "Failed", 200)
        # It is not held back for an event that the server has forgotten.
        assert alert(inbox, 0)["step"] == "bad"
        assert "Crashed" not in states(prefect, run) and site.steps() == ["work", "go"]
    finally:
        site.end_processes()
        prefect.service.kill()


def test_a_run_that_was_taken_for_lost_says_that_it_is_alive(site, prefect, inbox):
    wait = 'echo work >> "$STEPS"; until grep -q go "$STEPS"; do sleep 0.2; done'
    deploy(site, inbox, f"steps: [{{id: work, run: '{wait}'}}, {{id: ask, gate: Go?}}]")
    site.worker()
    run = prefect.start_run(site.name)
    until(site.steps, "the step")
    lost = {"type": "CRASHED", "message": "Its worker has sent no heartbeat for 90 s."}
    prefect.post(f"/flow_runs/{run}/set_state", state=lost)
    prefect.reach_state(run, "Running", 60)
    site.log.write_text("go")
    prefect.await_state(run, "Suspended")
