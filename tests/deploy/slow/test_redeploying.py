"""Schedules, odd events and a plain `prefect deploy`, on a real server."""

import os
import subprocess
import sys
import uuid
from datetime import UTC, datetime

import pytest

from tests.support.hosts import until

pytestmark = pytest.mark.slow

STEPS = """steps: [{id: note, run: 'echo ran >> "$STEPS"'}]\n"""
SHARED = """\
build:
  - prefect.deployments.steps.run_shell_script: {id: own, script: echo shared}
"""


def test_a_redeploy_keeps_the_pace_and_prefect_alone_takes_no_old_code(site, prefect):
    def plain_deploy():
        command = [sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"]
        options = {"cwd": site.folder, "env": os.environ | site.reach, "text": True}
        return subprocess.run(command, capture_output=True, check=False, **options)

    site.pipeline(STEPS + "deploy: {schedules: [{interval: 7d}]}")
    site.push({"prefect.yaml": SHARED})
    site.deploy()
    made = prefect.deployment(site.name)
    # As a release that named no anchor left it.
    earlier = {"interval": 604800, "anchor_date": "2025-03-05T15:20:00Z"}
    path = f"/deployments/{made['id']}/schedules/{made['schedules'][0]['id']}"
    prefect.http.patch(path, json={"schedule": earlier}).raise_for_status()
    assert "keep  " in site.deploy().stderr

    text = (site / "prefect.yaml").read_text()
    site.push({"prefect.yaml": text + '    version: "{{ own.stdout }}"\n'})
    assert (done := plain_deploy()).returncode == 0, done.stdout + done.stderr
    made = prefect.deployment(site.name)
    assert made["version"] == "shared"
    assert made["schedules"][0]["schedule"]["anchor_date"] == earlier["anchor_date"]

    site.push({"code.txt": "changed"})
    refused = plain_deploy()
    assert refused.returncode and "squadron deploy" in refused.stdout + refused.stderr
    assert prefect.deployment(site.name)["updated"] == made["updated"]


def test_an_odd_payload_gives_the_default_or_a_failed_run(site, prefect):
    site.pipeline("""
        args: {depth: {type: number, default: 1}, ref: {type: string, required: true}}
        steps: [{id: note, run: 'echo ${args.ref}:${args.depth} >> "$STEPS"'}]
        deploy:
          triggers:
            - expect: [NAME.pushed]
              args: {depth: "{{ event.payload.n }}", ref: "{{ event.payload.branch }}"}
    """.replace("NAME", site.name))
    site.deploy()
    site.worker()
    payloads = [{"branch": "a", "n": None}, {"n": 2}, {"branch": "c", "n": "many"}]
    for count, payload in enumerate(payloads, 1):
        event = {
            "id": str(uuid.uuid4()),
            "occurred": datetime.now(UTC).isoformat(),
            "event": f"{site.name}.pushed",
            "resource": {"prefect.resource.id": "repository"},
            "payload": payload,
        }
        prefect.http.post("/events", json=[event]).raise_for_status()
        until(lambda count=count: len(prefect.runs(site.name)) == count, "a run", 60)
    good, lacking, wrong = sorted(
        prefect.runs(site.name), key=lambda run: run["created"]
    )
    prefect.await_state(good["id"], "Completed")
    assert (
        "event.payload.branch"
        in prefect.await_state(lacking["id"], "Failed")["message"]
    )
    assert "depth" in prefect.await_state(wrong["id"], "Failed")["message"]
    assert site.steps() == ["a:1"]
