"""Calls that wait for a person, and budgets, on workers and on Dask."""

import pytest

from tests.support.hosts import DASK, free_port, until
from tests.support.model_server import ModelServer, call

pytestmark = pytest.mark.slow

TOOLS = """
agent: anthropic
tools:
  publish:
    description: Publish a file
    args: {path: {type: string, required: true}}
    run: echo "$(cat -- ${path})$PLACE" >> "$STEPS"
    confirm: true
"""
DEPLOYED = """
deploy: {repository: {branch: main}}
steps:
  - id: fix
    spawn: {task: Mend it, model: sonnet, tools: [publish, ask]}
"""
BRANCHES = """
steps:
  - id: both
    budget: {tokens: 200}
    parallel:
      branches:
        left: [{id: fix, spawn: {task: Mend it, model: sonnet, tools: [publish]}}]
        right: [{id: other, run: "true"}]
"""
WORK = call("write", path="new.txt", content="draft"), call("publish", path="new.txt")


def test_an_agents_edits_survive_its_gate_and_the_loss_of_its_worker(site, prefect):
    site.pipeline(TOOLS + DEPLOYED)
    site.push()
    with ModelServer(*WORK, call("ask", question="More?"), "Done.") as model:
        first = site.worker(env=model.env())
        site.deploy()
        waiting = site.sq("run", "main.yaml", "--deployment", code=2)
        run = waiting.json["runId"]
        assert prefect.state(run)["name"] == "Suspended"
        assert site.saved_refs() == f"refs/squadron/{run}"
        first.destroy()
        site.worker(env=model.env())
        asked = site.resume("--token", waiting.token, "--approve", "yes", code=2)
        answer = "--approve", "yes", "--input", "answer=That is all"
        done = site.resume("--token", asked.token, *answer)
    assert (done.json["output"], site.steps()) == ("Done.", ["draft"])
    assert len(model.requests) == 4 and "That is all" in model.requests[-1].text


def test_a_call_and_a_containers_budget_wait_on_dask(site):
    site.write(f"name: wide{TOOLS}{BRANCHES}")
    address = f"tcp://127.0.0.1:{free_port()}"
    quiet = "--no-dashboard", "--dashboard-address=127.0.0.1:0"
    site.service([*DASK, "scheduler", f"--host={address}", *quiet])
    reads = [call("read", path=path) for path in ("new.txt", "./new.txt")]
    with ModelServer(*WORK, *reads, "Done.") as model:
        argv = [*DASK, "worker", address, "--host=127.0.0.1", "--no-nanny", *quiet]
        worker = site.service(argv, model.env() | {"PLACE": "-on-dask"})
        until(lambda: "Registered" in worker.log.read_text(), "a Dask worker")
        env = model.env() | {"SQUADRON_DASK_ADDRESS": address}
        waiting = site.sq("run", "main.yaml", env=env, code=2)
        assert waiting.json["requiresApproval"]["preview"] == {"path": "new.txt"}
        yes = "resume", "latest", "--approve", "yes"
        for tokens in 240, 480:
            (prompt,) = site.sq(*yes, env=env, code=2).tokens
            assert '"both" is spent' in prompt and f"{tokens} tokens so far" in prompt
        assert site.sq(*yes, env=env).json["usage"]["outputTokens"] == 100
    assert site.steps() == ["draft-on-dask"]
