"""`squadron gc` of deployed runs, by Prefect Cloud's rules."""

import json
import uuid

import pytest

from tests.support.hosts import git

pytestmark = pytest.mark.slow
GC = "gc", "--older-than", "2999-01-01", "--yes", "--json"


def test_runs_refs_and_alarms_go_and_a_waiting_run_finishes(site, prefect, door):
    site.pipeline("""
        args: {ask: {required: true}}
        steps:
          - {id: edit, run: "echo ${args.ask} | tee made.txt"}
          - {id: approve, gate: {prompt: "Ship ${args.ask}?", timeout: 1d}}
          - {id: ship, run: cat made.txt >> $STEPS}
        """)
    site.push()
    site.worker()
    site.deploy()
    prompt = f"prompt-{uuid.uuid4().hex}"
    rejected, deleted, waiting = (
        site.sq("run", "main.yaml", "--deployment", "-p", f"ask={ask}", code=2).json[
            "runId"
        ]
        for ask in (prompt, prompt, "later")
    )
    site.resume(rejected, "--approve", "no", code=3)
    # As Prefect Cloud does, once its retention period is over.
    for run in prefect.runs(site.name):
        if deleted in f"{run['id']} {run['idempotency_key']}":
            prefect.http.delete(f"/flow_runs/{run['id']}")
    assert len(site.saved_refs().split()) == 3

    site.go_through(door)
    done = site.sq(*GC).json
    assert [each["runId"] for each in done["runs"]] == [rejected]
    kept = {each["name"].rpartition("/")[2] for each in done["kept"]}
    assert kept == {rejected, deleted} and len(site.saved_refs().split()) == 3
    assert prompt not in json.dumps(prefect.runs(site.name)) + prefect.logs(rejected)

    site.sq(*GC, "--saved-work")
    assert site.saved_refs() == f"refs/squadron/{waiting}"
    assert prompt not in git(site.remote, "log", "--all", "--patch", "-m")
    assert site.sq("costs", "--pipeline", site.name, "--json").json["runs"] == 2
    assert "removed run" in site.resume(rejected, code=1).stderr
    assert not door.refusals
    site.resume(waiting, "--approve", "yes")
    assert site.steps() == ["later"]
