"""Deployments that were made by hand, and flows that call a pipeline."""

import sys

import pytest

from tests.support.hosts import until

pytestmark = pytest.mark.slow

GATED = """
args: {word: hello}
steps:
  - {id: before, run: 'echo before >> "$STEPS"'}
  - {id: approve, gate: {prompt: Go?, onReject: fail}}
  - {id: after, run: "echo ${args.word}"}
"""
PARENT = """
import os, sys
from prefect import flow
from prefect.deployments import run_deployment
from squadron_gen.calling import run_pipeline
from squadron_gen.runtime import PipelineFailed

@flow(name=f"{sys.argv[1]}-parent")
def parent(name):
    said = [run_deployment(f"{name}/{name}", poll_interval=1).state.message]
    said.append(run_pipeline(f"{name}/{name}", {"word": "yes"}, poll_interval=1).output)
    try:
        run_pipeline(f"{name}/{name}", poll_interval=1)
    except PipelineFailed as failure:
        said.append(failure.outcome.error)
    with open(os.environ["STEPS"] + ".said", "w") as file:
        print(*said, sep="\\n", file=file)

parent(sys.argv[1])
"""


def test_a_parent_waits_through_a_gate_and_no_subflow_begins(site, prefect):
    site.pipeline(GATED)
    site.push()
    site.worker()
    site.deploy()
    site.service([sys.executable, "-c", PARENT, site.name])
    answered = set()

    def waiting():
        runs = prefect.runs(site.name)
        return {
            run["id"] for run in runs if run["state_name"] == "Suspended"
        } - answered

    for answer, code in (("yes", 0), ("no", 1)):
        until(waiting, "a gate")
        (run,) = waiting()
        answered.add(run)
        site.resume(run, "--approve", answer, code=code)
    (parent,) = prefect.runs(f"{site.name}-parent")
    prefect.reach_state(parent["id"], "Completed")
    refusal, output, error = (
        site.log.with_name(f"{site.log.name}.said").read_text().splitlines()
    )
    assert "call it with squadron_gen.calling.run_pipeline" in refusal
    assert output == "yes" and "was rejected" in error
    assert site.steps() == ["before", "before"]


def test_a_deployment_made_by_hand_has_to_choose_its_environment(site, prefect):
    for name in ("base", "live"):
        prefect.block("secret", f"{site.name}-{name}", value=f"the-{name}-key")
    site.pipeline(f"""
        deploy:
          secrets: {{KEY: {site.name}-base}}
          environments: {{production: {{secrets: {{KEY: {site.name}-live}}}}}}
        steps: [{{id: use, run: 'echo "$KEY" >> "$STEPS"'}}]
        """)
    site.push()
    site.worker()
    site.deploy()
    ours = prefect.deployment(site.name)

    def by_hand(name, env):
        same = ("flow_id", "entrypoint", "work_pool_name")
        made = prefect.post(
            "/deployments/",
            name=name,
            job_variables={"env": env},
            pull_steps=ours["pull_steps"][:1],
            **{key: ours[key] for key in same},
        )
        return prefect.post(f"/deployments/{made['id']}/create_flow_run")["id"]

    refused = {
        "does not choose an environment": by_hand("none", {}),
        "the pipeline has production": by_hand(
            "typo", {"SQUADRON_ENVIRONMENT": "prod"}
        ),
    }
    for words, run in refused.items():
        prefect.reach_state(run, "Failed")
        assert words in prefect.state(run)["message"]
    chosen = by_hand("chosen", {"SQUADRON_ENVIRONMENT": "production"})
    prefect.reach_state(chosen, "Completed")
    site.sq("run", "main.yaml", "--deployment")
    assert site.steps() == ["the-live-key", "the-base-key"]


def test_a_worker_refuses_approvers_that_it_cannot_verify(site, prefect):
    site.pipeline(GATED)
    site.push()
    site.worker()
    site.deploy("--directory", str(site.folder))
    site.pipeline(GATED.replace("onReject: fail", "approvers: [lead]"))
    said = site.sq("run", "main.yaml", "--deployment", code=1).json["error"]
    assert "cannot tell who answers" in said and not site.steps()
