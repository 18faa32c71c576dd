"""Deploy, run, wait and resume through a door that limits as Prefect Cloud's does."""

import httpx
import pytest

from tests.support.doubles import CloudDoor

pytestmark = pytest.mark.slow

PIPELINE = """
steps:
  - id: large
    run: echo large >> "$STEPS"; yes '"\\"\\"\\"\\"' | head -n 600000
  - id: approve
    gate: {prompt: Count them?, preview: $large.stdout}
  - id: count
    run: wc -c
    input: $large.stdout
"""


def test_a_run_through_the_door(site, prefect):
    with CloudDoor(prefect.url, per_second=6) as door:
        site.reach = door.env()
        assert httpx.get(f"{site.reach['PREFECT_API_URL']}/health").status_code == 401
        door.refusals.clear()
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
    assert door.refusals.keys() == {429}
    assert door.largest > 2_000_000
    run = done.json["runId"]
    logs = {"flow_run_id": {"any_": [run]}}
    assert len(prefect.post("/logs/filter", logs=logs)) < 150
    assert "squadron.gate.waiting" in [event["event"] for event in prefect.events(run)]
