"""The shipped example, on a real repository with a real failing test."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.model_server import ModelServer, call
from tests.support.paths import ROOT
from tests.support.terminal import Terminal

EXAMPLES = ROOT / "examples"
PIPELINE = EXAMPLES / "mend-and-propose.yaml"
TITLE = 'Ignore case; don\'t run $(touch made) or "this"'
# In place of GitHub's client: it notes its arguments, one to a line.
GH = '#!/bin/sh\nprintf "%s\\n" "$@" >>../gh-calls\necho pull/1\n'


def git(folder, *args):
    return subprocess.check_output(["git", "-C", folder, *args], text=True).strip()


@pytest.fixture
def work(project):
    shutil.copytree(EXAMPLES / "sample-project", work := project / "work")
    code = work / "tally/counting.py"
    code.write_text(code.read_text().replace("text.casefold()", "text.strip()"))
    git(project.folder, "init", "-q", "--bare", "origin.git")
    git(work, "init", "-q", "-b", "main")
    git(work, "config", "user.name", "Test")
    git(work, "config", "user.email", "test@example.com")
    git(work, "remote", "add", "origin", project / "origin.git")
    git(work, "add", "-A")
    git(work, "commit", "-qm", "Count words")
    project.write(GH, "bin/gh")
    (project / "bin/gh").chmod(0o755)
    folders = [project / "bin", Path(sys.executable).parent, os.environ["PATH"]]
    project.env["PATH"] = os.pathsep.join(map(str, folders))
    # The example runs pytest, which needs none of the plugins installed here.
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    return work


def test_the_pull_request_is_opened_once_after_the_waiting_driver_is_killed(
    project, work
):
    with ModelServer(
        call("edit", path="tally/counting.py", old="strip()", new="casefold()"),
        call("run-tests", path="tests/test_counting.py"),
        call("open-pr", title=TITLE, body="Words were counted by case."),
        "Opened pull/1.",
    ) as model:
        project.env |= model.env()
        # Leaving the block kills the process that asks.
        with Terminal(project, "run", PIPELINE, "--cwd", work) as terminal:
            terminal.await_text("Approve?")
            assert "Words were counted by case." in terminal.text
        assert not project.lines("gh-calls")

        done = project.sq("resume", PIPELINE, "latest", "--approve", "yes").json

    assert done["output"] == "Opened pull/1."
    assert project.lines("gh-calls") == [
        *("pr", "create", f"--title={TITLE}", "--body=Words were counted by case.")
    ]
    assert (
        git(project / "origin.git", "log", "-1", "--format=%s", "mend-tests") == TITLE
    )
    assert "casefold" in git(project / "origin.git", "show", "mend-tests")
    first, _, tested, _ = model.requests
    assert "1 failed" in first.prompt and "3 passed" in tested.text
    assert "shell" not in first.tools and not (work / "made").exists()
