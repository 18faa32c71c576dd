"""Tools in a real run, whose process is killed."""

import json
import signal
import subprocess
import sys

import pytest

from squadron_gen.server.files import ServerFiles
from tests.support.mcp_pipelines import NOTES, pipeline
from tests.support.model_server import ModelServer, call
from tests.support.project import eventually, is_gone

pytestmark = pytest.mark.slow

PIPELINE = """
    name: NAME
    tools:
      publish:
        description: Publish
        run: echo $$ >> log; until test -e go; do sleep 0.1; done
        confirm: true
    steps:
      - id: fix
        retry: 3
        spawn: {agent: anthropic, model: sonnet, task: Go, tools: [publish]}
"""


def test_a_call_that_is_killed_midway_is_made_again_only_with_a_new_yes(project, name):
    project.write(PIPELINE.replace("NAME", name))
    with ModelServer(call("publish"), "Done.") as model:
        project.env |= model.env()
        first = project.sq("run", "main.yaml", code=2)
        run = first.json["runId"]
        driver = project.start("resume", "--token", first.token, "--approve", "yes")
        (pid,) = eventually(project.lines, "the call")
        driver.signal(signal.SIGKILL)
        eventually(lambda: is_gone(int(pid)), "the call to end")

        (project / "go").touch()
        second = project.sq("resume", run, code=2)
        assert "was cut off" in second.json["requiresApproval"]["prompt"]
        used = project.sq("resume", "--token", first.token, "--approve", "yes", code=1)
        assert "a token works once" in used.stderr and project.lines() == [pid]
        done = project.sq("resume", "--token", second.token, "--approve", "yes")
    assert (done.json["output"], len(project.lines())) == ("Done.", 2)
    assert len(model.requests) == 2


def test_a_server_and_its_children_end_when_the_run_is_killed(project, name):
    notes = NOTES | {"env": {"STUBBORN": "1"}}
    project.write(json.dumps(json.loads(pipeline({"notes": notes})) | {"name": name}))
    with ModelServer(call("notes__stall")) as model:
        driver = project.start("run", "main.yaml", env=model.env())
        eventually(lambda: model.requests, "the agent")
        pids = [*map(int, project.lines("pids"))]
        assert [*map(is_gone, pids)] == [False, False]
        driver.signal(signal.SIGKILL)
        eventually(lambda: all(map(is_gone, pids)), "the server to end")


def test_a_module_that_needs_a_sandbox_is_refused_before_its_first_step(
    project, name, api
):
    project.write(f"""
        name: {name}
        steps:
          - {{id: first, run: "echo first >> log"}}
          - spawn: {{agent: anthropic, model: sonnet, task: Go, permissions: sandboxed}}
            id: work
    """)
    project.sq("compile", "main.yaml")
    url = str(api.base_url).rstrip("/")
    env = {"PATH": "/no-programs", "PREFECT_API_URL": url}
    env["PREFECT_API_AUTH_STRING"] = ServerFiles().password()
    code = f"from generated.main import *; {name.replace('-', '_')}()"
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=project.folder,
        env=project.env | env,
        capture_output=True,
        text=True,
        check=False,
    )
    assert "install bubblewrap" in done.stderr and not project.lines()
