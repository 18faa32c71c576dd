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
OLD = "import unittest\n"
NEW = "def test_it():\n    assert {}\n"


@pytest.fixture
def work(project):
    write_files(
        work := project / "work", {".gitignore": "__pycache__\n.pytest_cache\n"}
    )
    git(work, "init", "-q", "-b", "main")
    git(work, "config", "user.name", "Test")
    git(work, "config", "user.email", "test@example.com")
    folders = [Path(sys.executable).parent, os.environ["PATH"]]
    project.env["PATH"] = os.pathsep.join(map(str, folders))
    # The example runs pytest, which needs none of the plugins installed here.
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    return work


def commit(work, files):
    write_files(work, files)
    git(work, "add", "-A")
    git(work, "commit", "-qm", "Start")


def test_their_own_tests_pass(project):
    tests = project.sq("test", EXAMPLES / "tests", "--json").json["tests"]
    passed = {Path(each["file"]) for each in tests if each["status"] == "passed"}
    assert passed == set(EXAMPLES.glob("tests/*.test.yaml"))


def test_issue_to_pull_request(project, github):
    github.writer.push("main", {"greeting": "hello\n"})
    work = github.writer.clone(project / "work")
    number = github.writer.open_issue("Greet in French", "Say bonjour.")
    pull, branch = number + 1, f"issue-{number}"
    example = (EXAMPLES / "issue-to-pull-request.yaml").read_text()
    project.write(example.replace("timeout: 2h", "every: 0.1s"))
    replies = rewrite("greeting", "salut\n"), "Done.", rewrite("greeting", "bonjour\n")
    with (
        ModelServer(*replies, "Done.") as model,
        github.running_ci(branch, lambda _: ["success"]),
    ):
        project.env |= model.env() | github.env | {"GITHUB_SERVER_URL": github.url}
        run = project.sq("run", project / "main.yaml", number, cwd=work, code=2).json
        github.tick()
        github.writer.review(pull, "reject", "Too casual")
        project.sq("resume", run["runId"], code=2)
        github.tick()
        github.writer.review(pull, "approve")
        project.sq("resume", run["runId"])

    assert "Say bonjour." in model.requests[0].prompt
    assert "Too casual" in model.requests[2].prompt
    assert github.git("show", "main:greeting") == "bonjour"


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
