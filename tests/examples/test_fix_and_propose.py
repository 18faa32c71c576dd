"""The shipped example, on a real repository with a real failing test."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.model_server import ModelServer, call
from tests.support.paths import ROOT
from tests.support.terminal import Terminal

EXAMPLES = ROOT / "examples"
PIPELINE = EXAMPLES / "fix-and-propose.yaml"
TITLE = 'Ignore case; don\'t run $(touch made) or "this"'
BODY = "Words were counted by case."


@pytest.fixture
def work(project, github):
    work = github.writer.clone(project / "work")
    shutil.copytree(EXAMPLES / "sample-project", work, dirs_exist_ok=True)
    code = work / "tally/counting.py"
    code.write_text(code.read_text().replace("text.casefold()", "text.strip()"))
    for command in ("add --all", "commit --message=Count", "push"):
        github.writer.git(work, *command.split())
    project.env |= github.env | {"GITHUB_SERVER_URL": github.url}
    folders = [Path(sys.executable).parent, os.environ["PATH"]]
    project.env["PATH"] = os.pathsep.join(map(str, folders))
    # The example runs pytest, which needs none of the plugins installed here.
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    return work


def test_the_pull_request_is_opened_once_after_the_waiting_driver_is_killed(
    project, work, github
):
    with ModelServer(
        call("edit", path="tally/counting.py", old="strip()", new="casefold()"),
        call("run-tests", path="tests/test_counting.py"),
        json.dumps({"title": TITLE, "body": BODY}),
    ) as model:
        project.env |= model.env()
        # Leaving the block kills the process that asks.
        with Terminal(project, "run", PIPELINE, "--cwd", work) as terminal:
            terminal.await_text("Approve?")
            assert BODY in terminal.text
        assert not github.pulls()

        project.sq("resume", PIPELINE, "latest", "--approve", "yes")

    (pull,) = github.pulls()
    assert pull["title"] == TITLE and BODY in pull["body"]
    assert github.git("log", "-1", "--format=%s", "fix-tests") == TITLE
    assert "casefold" in github.git("show", "fix-tests")
    first, _, tested = model.requests
    assert "1 failed" in first.prompt and "3 passed" in tested.text
    assert "shell" not in first.tools and not (work / "made").exists()
