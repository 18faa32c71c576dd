"""The shipped examples, with real git and Prefect, and a scripted model."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.hosts import git
from tests.support.model_server import ModelServer, rewrite
from tests.support.paths import ROOT
from tests.support.project import write_files

EXAMPLES = ROOT / "examples"
# In place of GitHub's client. Its checks are pending twice.
GH = """#!/bin/sh
echo "$@" >>"$CALLS"
case "$1 $2" in
  "issue view") echo '{"title": "Greet in French", "body": "Say bonjour."}' ;;
  "pr create") printf 'Creating\\npull/1\\n' ;;
  "pr checks") test "$(grep -c checks "$CALLS")" -ge 3 || exit 8; echo passed ;;
esac
"""
OLD = "import unittest\n"
NEW = "def test_it():\n    assert {}\n"


@pytest.fixture
def work(project):
    write_files(
        work := project / "work", {".gitignore": "__pycache__\n.pytest_cache\n"}
    )
    git(project.folder, "init", "-q", "--bare", "origin.git")
    git(work, "init", "-q", "-b", "main")
    git(work, "config", "user.name", "Test")
    git(work, "config", "user.email", "test@example.com")
    git(work, "remote", "add", "origin", project / "origin.git")
    project.write(GH, "bin/gh")
    (project / "bin/gh").chmod(0o755)
    folders = [project / "bin", Path(sys.executable).parent, os.environ["PATH"]]
    project.env["PATH"] = os.pathsep.join(map(str, folders))
    # The example runs pytest, which needs none of the plugins installed here.
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    project.env["CALLS"] = str(project / "calls")
    return work


def commit(work, files):
    write_files(work, files)
    git(work, "add", "-A")
    git(work, "commit", "-qm", "Start")


def test_their_own_tests_pass(project):
    assert "7 passed" in project.sq("test", EXAMPLES / "tests").stderr


def test_issue_to_pull_request(project, work):
    commit(work, {"greeting": "hello\n"})
    with ModelServer(
        rewrite("greeting", "salut\n"),
        "Done.",
        rewrite("greeting", "bonjour\n"),
        "Done.",
    ) as model:
        project.env |= model.env()
        pipeline = EXAMPLES / "issue-to-pull-request.yaml"
        first = project.sq(
            "run", pipeline, 7, "-p", "every=0.1s", cwd=work, code=2
        ).json
        run = first["runId"]
        assert "+salut" in first["requiresApproval"]["preview"]
        project.sq("resume", run, "--approve", "no", "--comment", "Too casual", code=2)
        done = project.sq("resume", run, "--approve", "yes").json

    assert "Too casual" in model.requests[2].prompt
    assert "Too casual" in project.sq("runs", "show", run).stdout
    assert done["output"] == "passed"
    _, created, *checks = project.lines("calls")
    assert created.endswith(run) and checks == ["pr checks pull/1"] * 3
    assert git(project / "origin.git", "show", "issue-7:greeting") == "bonjour"
    assert len(git(work, "worktree", "list").splitlines()) == 1
    shown = project.sq("logs", run, "checks").stdout
    assert "gh pr checks" in shown and shown.count("passed") == 1


@pytest.mark.parametrize(
    ("names", "broken", "limit", "counts", "again"),
    [
        ("ab", "a", 3, "1 passed, 1 flagged, 0 not run", ["--flagged"]),
        pytest.param(
            "abcd",
            "ac",
            2,
            "1 passed, 2 flagged, 1 not run",
            [],
            marks=pytest.mark.slow,
        ),
    ],
)
def test_migrate_files(project, work, names, broken, limit, counts, again):
    commit(work, {f"test_{name}.py": OLD for name in names})
    asked = []

    def respond(seen):
        if len(seen.messages) > 1:
            return "Done."
        asked.append(name := seen.prompt.split("test_")[1][0])
        text = NEW.format(name not in broken)
        return rewrite(f"test_{name}.py", text)

    with ModelServer(respond=respond) as model:
        project.env |= model.env()
        words = "run", EXAMPLES / "migrate-files.yaml", "-p", f"give-up-after={limit}"
        first = project.sq(*words, cwd=work, code=3 if again else 1)
        assert f"migrate: {counts};" in first.stderr and "d" not in asked
        broken, asked[:] = "", []
        second = project.sq("resume", first.json["runId"], *again)

    assert f"migrate: {len(names)} passed, 0 flagged, 0 not run;" in second.stderr
    assert "".join(asked) == names.replace("b", "")
    assert {git(work, "show", f"HEAD:test_{name}.py") for name in names} == {
        NEW.format(True).strip()
    }
    shown = project.sq("runs", "show", first.json["runId"], "--json").json
    assert shown["status"] == "completed"


def test_release_notes(project, work):
    (work / "examples").mkdir()
    shutil.copy(EXAMPLES / "release_tools.py", work / "examples")
    commit(work, {})
    with ModelServer("It starts.") as model:
        project.env |= model.env()
        done = project.sq("run", EXAMPLES / "release-notes.yaml", cwd=work).json
    assert "these 1 commits:\nStart" in model.requests[0].prompt
    assert (
        work / done["output"]
    ).read_text() == "It starts.\n\nWith thanks to Author.\n"
