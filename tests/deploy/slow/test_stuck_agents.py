"""Usage limits, `--continue` and `--done`, on real workers."""

import json
import re
import subprocess
import time

import pytest

from tests.support.agent_programs import program_env
from tests.support.hosts import git, until
from tests.support.limits import limit_for, subscribed
from tests.support.model_server import ModelServer, call
from tests.support.project import is_gone

pytestmark = pytest.mark.slow

HEAD = """
deploy: {repository: {branch: main}}
tools:
  build:
    description: Build it
    run: echo built >> "$STEPS"; echo kept > made; echo built-it
steps:
"""
LIMITED = """
  - id: fix
    spawn: {agent: %s, task: Mend it, model: sonnet, tools: [build]}
  - {id: after, run: cat made >> "$STEPS"}
"""
STUCK = """
  - id: fix
    spawn:
      {agent: anthropic, task: Mend it, model: sonnet, maxTurns: 2, writes: [src/]}
  - {id: ask, gate: Ship it?}
  - {id: after, run: 'cat src/a.txt src/b.txt >> "$STEPS"; od -An -tx1 src/c >> "$STEPS"'}
"""


def worker_env(adapter, model, site):
    if adapter == "anthropic":
        return model.env()
    env = program_env(adapter, model, site.root / "agent-home") | subscribed(model)
    # The worker has a home of its own, and finds the program in its package.
    return {name: value for name, value in env.items() if name not in ("HOME", "PATH")}


@pytest.mark.parametrize("adapter", ["anthropic", "claude-code"])
def test_a_limit_frees_the_worker_and_the_run_finishes_by_itself(
    site, prefect, adapter
):
    site.pipeline(HEAD + LIMITED % adapter)
    site.push({".squadron.toml": '[wait]\nsuspend_after = "5s"\n'})
    build = call("build" if adapter == "anthropic" else "mcp__squadron__build")
    times = []

    def respond(seen):
        times.append(time.time())
        return [build, limit_for(adapter, 62), "Done."][len(times) - 1]

    with ModelServer(respond=respond) as model:
        site.worker(env=worker_env(adapter, model, site))
        site.deploy()
        waiting = site.sq("run", "main.yaml", "--deployment", code=2)
        run = waiting.json["runId"]
        assert prefect.state(run)["name"] == "Suspended" and waiting.json["wakesAt"]
        assert "usage limit to reset: fix" in waiting.stderr
        pid = json.loads(prefect.inputs(run)["sq-driver-1"])["pid"]
        until(lambda: is_gone(pid), "the end of the pass's process")
        assert len(times) == 2
        prefect.reach_state(run, "Completed")
    assert site.steps() == ["built", "kept"]
    assert len(times) == 3 and times[2] - times[1] > 61
    last = model.requests[-1].text
    assert "Mend it" in last and "built-it" in last and "has been lost" not in last
    logs = site.sq("logs", run, "fix").stdout
    assert "a usage limit is reached" in logs
    assert ("claude --resume" in logs) == (adapter == "claude-code")


def test_a_message_and_then_work_by_hand_reach_the_worker(site, prefect):
    site.pipeline(HEAD + STUCK)
    site.push()
    writes = [
        call("write", path=f"src/{name}.txt", content="half\n") for name in "axby"
    ]
    with ModelServer(*writes) as model:
        site.worker(env=model.env())
        site.deploy()
        run = site.sq("run", "main.yaml", "--deployment", code=1).json["runId"]
        site.resume(run, "--continue", "Try the cache", code=1)
        assert all(t in model.requests[-1].text for t in ("Mend it", "Try the cache"))

        refused = site.sq("resume", run, "--done", "fix", code=1)
        (commands,) = re.findall("git fetch .*", refused.stderr)
        subprocess.run(commands, shell=True, cwd=site.folder, check=True)
        site.write("whole\n", "src/a.txt")
        (site / "src/c").write_bytes(b"\xe9\r\n")
        site.write("mine", "notes.md")
        failed = site.sq("resume", run, "--done", "fix", code=1)
        assert "notes.md is outside `writes`" in failed.json["error"]

        (site / "notes.md").unlink()
        asked = site.sq("resume", run, "--done", "fix", "--as", "ada", code=2)
        assert "from before the failure: prefect.yaml." in asked.stderr
        assert "src/c" in str(asked.json["requiresApproval"]["changes"])
        site.resume("--token", asked.token, "--approve", "yes")
    assert site.steps() == ["whole", "half", "e9", "0d", "0a"]
    assert len(model.requests) == 4
    git(site.folder, "add", "src")
    git(site.folder, "commit", "--message=Fix")
    assert "fix: finished BY HAND by ada" in site.sq("audit").stdout
