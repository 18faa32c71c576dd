"""What a deployment comes to in Prefect, and what its runs leave there."""

import json
import uuid
from datetime import UTC, datetime

import pytest

from tests.support.hosts import git, until

pytestmark = pytest.mark.slow

STEPS = """
args: {count: {type: number, default: 1}, word: {type: string, default: none}}
steps:
  - {id: note, run: 'echo ${args.count} ${args.word} >> "$STEPS"'}
"""


def test_schedules_and_triggers_start_runs_and_can_be_taken_away(site, prefect):
    site.pipeline(STEPS + f"""
deploy:
  tags: [nightly]
  concurrency: 2
  args: {{word: "no"}}
  schedules: [{{interval: 20, args: {{count: 7}}}}]
  triggers:
    - expect: [{site.name}.pushed]
      args: {{count: "{{{{ event.payload.n }}}}"}}
""")
    site.deploy()
    made = prefect.deployment(site.name)
    assert set(made["tags"]) == {"nightly", "squadron-caps:usd=250,per=day,waiting=25"}
    assert made["global_concurrency_limit"]["limit"] == 2
    event = {
        "id": str(uuid.uuid4()),
        "occurred": datetime.now(UTC).isoformat(),
        "event": f"{site.name}.pushed",
        "resource": {"prefect.resource.id": "repository"},
        "payload": {"n": 42},
    }
    prefect.http.post("/events", json=[event]).raise_for_status()
    worker = site.worker()
    until(lambda: {"7", "42"} <= set(site.steps()), "both kinds of run")
    worker.kill()
    assert set(site.steps()) == {"7", "42", "no"}
    # What tells a run that no person started.
    assert all(
        run["auto_scheduled"] or run["created_by"]["type"] == "AUTOMATION"
        for run in prefect.runs(site.name)
    )

    site.pipeline(STEPS)
    site.deploy()
    made = prefect.deployment(site.name)
    keys = ("tags", "schedules", "parameters", "global_concurrency_limit")
    assert {key: made[key] for key in keys if made[key]} == {}
    assert prefect.get(f"/automations/related-to/prefect.deployment.{made['id']}") == []


def test_deploy_refuses_what_the_server_lacks_and_writes_nothing(site, prefect):
    site.pipeline(STEPS + "deploy: {secrets: {KEY: absent}}")
    wrong_pool = site.sq("deploy", "main.yaml", "--pool", f"{site.name}x", code=1)
    assert f'did you mean "{site.name}"' in wrong_pool.stderr
    assert "secret/absent" in site.deploy(code=1).stderr
    site.pipeline(STEPS)
    assert "slack-webhook/absent" in site.deploy("--notify", "absent", code=1).stderr
    assert not (site / "prefect.yaml").exists()
    assert (
        "is not deployed" in site.sq("run", "main.yaml", "--deployment", code=1).stderr
    )
    site.pipeline(STEPS + "deploy: {schedules: [{rrule: sometimes}]}")
    assert "Invalid RRule" in site.deploy(code=1).stderr


def test_a_managed_pool_is_told_what_to_install(site, prefect):
    runtime = "squadron-gen @ git+https://example.invalid/squadron-gen@0123abc"
    pool = f"{site.name}-managed"
    prefect.post("/work_pools/", name=pool, type="prefect:managed")
    site.pipeline(STEPS + f"deploy: {{packages: ['{runtime}', pytest]}}")
    site.push()
    refused = site.sq("deploy", "main.yaml", "--pool", pool, code=1)
    assert "a folder of this machine" in refused.stderr
    git(site.folder, "remote", "set-url", "origin", "https://example.invalid/shop.git")
    site.sq("deploy", "main.yaml", "--pool", pool)
    variables = prefect.deployment(site.name)["job_variables"]
    assert variables["pip_packages"] == [runtime.replace(" ", ""), "pytest"]


def test_results_and_secrets_stay_out_of_prefect(site, prefect):
    storage = site.root / "storage"
    prefect.block("local-file-system", site.name, basepath=str(storage))
    prefect.block("secret", site.name, value="hunter2-hunter2")
    site.pipeline(f"""
        results: local-file-system/{site.name}
        deploy:
          secrets: {{KEY: {site.name}}}
        steps:
          - {{id: find, run: 'echo "$KEY" >> "$STEPS"; echo "confi""dential $KEY"'}}
          - {{id: copy, transform: $find.stdout}}
          - {{id: approve, gate: Go on?}}
          - {{id: again, run: cat, input: $copy.json}}
        """)
    site.worker()
    site.deploy()
    run = site.sq("run", "main.yaml", "--deployment", code=2).json["runId"]
    assert site.resume(run, "--approve", "yes").json["output"] == "confidential ***"
    assert site.steps() == ["hunter2-hunter2"]

    until(lambda: "Completed()" in prefect.logs(run), "the last log line")
    in_prefect = json.dumps(
        [prefect.inputs(run), prefect.logs(run), prefect.artifacts(run)]
    )
    assert "confidential" not in in_prefect
    assert "hunter2" not in in_prefect
    assert any("confidential ***" in file.read_text() for file in storage.iterdir())
