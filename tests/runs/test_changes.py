"""The run's change on the command line."""

import os
import subprocess
import sys

import pytest

from squadron_gen.server.files import ServerFiles
from tests.support.bounded import committed
from tests.support.hosts import git
from tests.support.project import SQUADRON, answer, eventually
from tests.support.terminal import Terminal

PIPELINE = """
name: NAME
steps:
  - {id: work, run: "printf 'x = 2\\\\r\\\\n' > app.py; seq 300 > numbers.txt"}
  - {id: approve, gate: Ship?}
  - {id: deploy, run: echo staging >> log}
"""


@pytest.fixture
def repo(project, name):
    pipeline = PIPELINE.replace("NAME", name)
    files = {"main.yaml": pipeline, "app.py": "x = 1\n", ".gitignore": "log\n"}
    return committed(project.folder, files)


def test_runs_diff_prints_what_git_would(project, repo, api):
    waiting = project.sq("run", "main.yaml", code=2)
    run = waiting.json["runId"]
    assert "2 files changed since the run began (+301 -1)" in waiting.stderr
    cut, first_line = (waiting.stderr.index(s) for s in ("is cut", "diff --git"))
    assert cut < first_line and "\n+300" not in waiting.stderr
    found = api.post(
        "/artifacts/filter", json={"artifacts": {"flow_run_id": {"any_": [run]}}}
    )
    key = f"change-{waiting.token[-8:]}"
    (artifact,) = [each for each in found.json() if each["key"] == key]
    assert "\n+300\n" in artifact["data"]
    forms = api.post(f"/flow_runs/{run}/input/filter", json={"prefix": "paused-"})
    assert f"/artifacts/artifact/{artifact['id']})" in forms.text
    git(repo, "add", "--all")
    assert project.sq("runs", "diff", run).stdout.strip() == git(repo, "diff", "HEAD")

    path = project / "main.yaml"
    path.write_text(path.read_text().replace("staging", "production"))
    again = answer(project, waiting.token, code=2)
    asked = again.json["requiresApproval"]
    assert [file["path"] for file in asked["changes"]["files"]] == ["main.yaml"]
    assert "echo production" in asked["differs"] and project.lines() == []
    answer(project, again.token)
    assert project.lines() == ["production"]


@pytest.mark.long
def test_a_terminal_asks_again_at_once(project, repo):
    with Terminal(project, "run", "main.yaml") as terminal:
        terminal.await_text("Approve?")
        (repo / "app.py").write_text("x = '\u202e'\n")
        terminal.type("yes\n")
        terminal.await_text("1 file changed since the last yes")
        terminal.await_text("x = '\\u202e'")
        eventually(lambda: terminal.text.count("Approve?") == 2)
        assert project.lines() == []
        terminal.type("yes\n")
        terminal.finish(0)
    assert project.lines() == ["staging"]


@pytest.mark.long
def test_our_own_redirected_output_voids_no_yes(project, repo):
    script = f"""
        "{SQUADRON}" run main.yaml --events events.jsonl > first.json 2> first.log
        run=$(sed -n 's/.*"runId": "\\(.*\\)".*/\\1/p' first.json)
        "{SQUADRON}" resume "$run" --approve yes 2>&1 | tee second.log
    """
    subprocess.run(
        ["sh", "-c", script], check=False, cwd=repo, env=project.env, timeout=300
    )
    assert "2 files changed" in (repo / "first.log").read_text()
    assert project.lines() == ["staging"]


def test_with_results_the_patch_stays_out_of_prefect(
    project, name, api, tmp_path_factory
):
    storage = tmp_path_factory.mktemp("storage")
    save = f"LocalFileSystem(basepath={str(storage)!r}).save({name!r})"
    settings = {
        "PREFECT_API_URL": str(api.base_url),
        "PREFECT_API_AUTH_STRING": ServerFiles().password(),
    }
    script = f"from prefect.filesystems import LocalFileSystem; {save}"
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | settings, check=True
    )
    pipeline = f"""
name: {name}
results: local-file-system/{name}
steps:
  - id: work
    run: rev word > "$(printf 'caf\\351')"
  - {{id: approve, gate: Ship?}}
"""
    committed(project.folder, {"main.yaml": pipeline, "word": "laitnedifnoc\n"})
    run = project.sq("run", "main.yaml", code=2).json["runId"]
    own = {"artifacts": {"flow_run_id": {"any_": [run]}}}
    artifacts = api.post("/artifacts/filter", json=own).text
    inputs = api.post(
        f"/flow_runs/{run}/input/filter", json={"prefix": "", "limit": 200}
    ).text
    assert "change-" in artifacts and "patch-" in inputs
    assert "confidential" not in artifacts + inputs
    assert "\n+confidential\n" in project.sq("runs", "diff", run).stdout
