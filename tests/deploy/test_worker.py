"""The central case: a run outlives its worker, and its files go with it."""

import signal
import uuid

import pytest

from tests.support.hosts import git
from tests.support.project import eventually

PIPELINE = """
deploy:
  git: {name: Night Shift, email: night@example.invalid}
  repository: {branch: main}
  setup:
    - echo setup >> "$STEPS"
steps:
  - id: edit
    run: |
      echo edit >> "$STEPS"
      git switch --quiet --create work
      echo committed > first.txt && git add first.txt && git commit --quiet -m First
      echo edited >> notes.txt
      echo new > untracked.txt
  - id: approve
    gate: Keep the edit?
  - id: publish
    when: $approve.approved
    run: |
      echo publish >> "$STEPS"
      git add --all && git commit --quiet -m Second && git push --quiet origin work
      cat first.txt notes.txt untracked.txt
      printenv PREFECT_API_AUTH_STRING || true
"""
KEYS = """
args: {api_token: {required: true}}
secrets: {TOKEN: BLOCK}
deploy:
  git: {name: Night Shift, email: night@example.invalid}
  repository: {branch: main}
steps:
  - id: write
    run: |
      echo "$TOKEN" > .npmrc
      echo "token = $TOKEN" > settings.ini
      echo ${args.api_token} | tee -a notes.txt
      echo work > work.txt
  - {id: approve, gate: "Go on with ${write.stdout}?"}
  - id: commit
    run: |
      echo ${write.stdout} >> "$STEPS"
      echo "$TOKEN" > settings.ini
      git add settings.ini && git commit --quiet -m Settings
  - {id: push, run: git push --quiet origin HEAD}
"""


@pytest.mark.long
def test_an_edit_survives_the_gate_and_the_loss_of_its_worker(site, prefect):
    site.pipeline(PIPELINE)
    site.push({"notes.txt": "original\n"})
    first = site.worker()
    site.deploy()
    waiting = site.sq("run", "main.yaml", "--deployment", code=2)
    run = waiting.json["runId"]
    assert prefect.state(run)["name"] == "Suspended"
    assert site.saved_refs() == f"refs/squadron/{run}"

    prefect.form(run)
    first.destroy()
    site.worker()
    # The branch moves on meanwhile, and the run does not follow it.
    site.push({"notes.txt": "moved on\n"})
    done = site.resume("--token", waiting.token, "--approve", "yes", "--as", "reviewer")

    assert done.json["output"].split() == ["committed", "original", "edited", "new"]
    assert site.steps() == ["setup", "edit", "setup", "publish"]
    history = git(site.remote, "log", "--format=%s by %an", "work").split("\n")
    assert history == [
        "Second by Night Shift",
        "First by Night Shift",
        "Change by Author",
    ]
    assert site.saved_refs() == ""
    assert "| publish | completed |" in prefect.artifacts(run)[f"summary-{site.name}"]


@pytest.mark.long
def test_no_secret_reaches_the_remote(site, prefect):
    token, argument = f"npm_{uuid.uuid4().hex}", f"arg_{uuid.uuid4().hex}"
    prefect.block("secret", site.name, value=token)
    site.pipeline(KEYS.replace("BLOCK", site.name))
    site.push({"notes.txt": "original\n"})
    site.worker()
    site.deploy()
    given = "-p", f"api_token={argument}"
    waiting = site.sq("run", "main.yaml", "--deployment", *given, code=2)
    run = waiting.json["runId"]
    saved = git(site.remote, "diff", "--name-only", "main", f"refs/squadron/{run}")
    assert saved == "work.txt"

    failed = site.resume("--token", waiting.token, "--approve", "yes", code=1).json
    assert '"settings.ini" in a commit' in failed["error"]
    assert "the secret TOKEN" in failed["error"] and "push" not in failed["steps"]
    assert site.steps() == [argument]

    objects = git(site.remote, "cat-file", "--batch-all-objects", "--batch-check")
    blobs = [row.split()[0] for row in objects.splitlines() if " blob " in row]
    remote = "".join(git(site.remote, "cat-file", "blob", blob) for blob in blobs)
    logs = prefect.post("/logs/filter", logs={"flow_run_id": {"any_": [run]}})
    assert '"setup" should make' in "".join(log["message"] for log in logs)
    flow_run = prefect.http.get(f"/flow_runs/{run}").text
    kept = str([remote, logs, flow_run, prefect.inputs(run), prefect.artifacts(run)])
    assert "original" in kept and token not in kept and argument not in kept


@pytest.mark.long
def test_serve_carries_out_a_run_of_its_environment(project):
    setup = "{environments: {live: {git: {name: Live}}}}"
    # A step that uses Prefect itself must find the usual certificates.
    step = '{id: who, run: "echo $GIT_AUTHOR_NAME $PREFECT_API_SSL_CERT_FILE"}'
    project.write(f"name: s{uuid.uuid4().hex}\ndeploy: {setup}\nsteps: [{step}]")
    env = {"PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    served = project.start("serve", "main.yaml", "--env", "live", env=env, fresh=True)
    eventually(lambda: "Serving" in served.stderr or served.code is not None)
    assert served.code is None, served.stderr
    done = project.sq("run", "main.yaml", "--deployment", "--env", "live")
    assert done.json["output"] == "Live"
    served.signal(signal.SIGINT)
    served.wait()
