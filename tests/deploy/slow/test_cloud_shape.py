"""Deploy, run, wait and resume through a door that limits as Prefect Cloud's does."""

import httpx
import pytest

from tests.support import cloud_rules
from tests.support.doubles import CloudDoor, Inbox

pytestmark = pytest.mark.slow

PIPELINE = """
steps:
  - id: large
    run: echo large >> "$STEPS"; yes '"\\"\\"\\"\\"' | head -n 600000
  - id: approve
    gate: {prompt: Count them?, preview: $large.stdout, timeout: 1h}
  - id: count
    run: wc -c
    input: $large.stdout
"""


def test_a_run_through_the_door(site, prefect):
    with CloudDoor(prefect.url, per_second=12) as door:
        site.go_through(door)
        assert httpx.get(f"{site.reach['PREFECT_API_URL']}/health").status_code == 401
        door.refusals.clear(), door.faults.clear()
        site.pipeline(PIPELINE)
        site.deploy()
        site.worker()
        # More in a row than Prefect's client will try.
        door.squeeze = 14
        waiting = site.sq("run", "main.yaml", "--deployment", code=2)
        done = site.resume("--token", waiting.token, "--approve", "yes")

    printed = done.json["steps"]["large"]["output"] + "\n"
    assert done.json["output"] == len(printed) > 5_500_000
    assert site.steps() == ["large"]
    assert door.squeeze == 0
    assert door.refusals[429] > 14
    assert not door.faults, set(door.faults)
    assert 400_000 < door.largest < 451_000
    run = done.json["runId"]
    states = sorted(each["state_name"] for each in prefect.runs(site.name))
    assert states == ["Completed", "Unneeded"]
    logs = {"flow_run_id": {"any_": [run]}}
    assert len(prefect.post("/logs/filter", logs=logs)) < 150
    assert "squadron.gate.waiting" in [event["event"] for event in prefect.events(run)]


def left_of_a_trial(prefect):
    kinds = "flows", "deployments", "automations", "artifacts"
    found = [each for kind in kinds for each in prefect.post(f"/{kind}/filter")]
    return [each for each in found if "squadron-doctor" in str(each)]


def count_runs(prefect):
    """Less the one by which all deploys take turns."""
    lock = {"name": {"any_": ["squadron-automation-lock"]}}
    return prefect.post("/flow_runs/count") - prefect.post(
        "/flow_runs/count", flow_runs=lock
    )


def test_doctor_tries_a_run_and_removes_it(site, prefect):
    with Inbox() as slack:
        prefect.block("slack-webhook", site.name, url=f"json://{slack.address}")
        runs = count_runs(prefect)
        lines = site.sq("doctor", "--cloud", "--notify", site.name).stdout.splitlines()
    assert len(lines) == 14 and all(line.startswith("✓ held: ") for line in lines)
    (alert,) = slack.bodies
    assert b"needs no answer" in alert
    assert not left_of_a_trial(prefect) and count_runs(prefect) == runs


def test_doctor_names_what_is_broken_and_goes_on(site, prefect, door, monkeypatch):
    site.go_through(door)
    monkeypatch.setattr(cloud_rules, "VALUE_BYTES", 100_000)
    report = site.sq("doctor", "--cloud", code=1).stdout
    assert "✗ broken: a run starts, and suspends" in report and "422" in report
    assert "- not tried: an answer in the form" in report
    assert report.splitlines()[-1].startswith("✓ held: all that was made")
    assert not left_of_a_trial(prefect)
