"""The shipped examples, with real git and Prefect, and a scripted model."""

import json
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


@pytest.fixture
def clone(project, work, github):
    """Of a repository on the forge. `work` has put pytest on the path."""
    github.writer.push("main", {".gitignore": (work / ".gitignore").read_text()})
    clone = github.writer.clone(project / "clone")
    git(clone, "config", "user.name", "Test")
    git(clone, "config", "user.email", "test@example.com")
    return clone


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
        assert f"squadron resume {first.json['runId']} --flagged" in first.stderr
        broken, asked[:] = "", []
        second = project.sq("resume", first.json["runId"], *again)

    assert f"migrate: {len(names)} passed, 0 flagged, 0 not run;" in second.stderr
    assert "--flagged" not in second.stderr
    assert "".join(asked) == names.replace("b", "")
    assert {git(work, "show", f"HEAD:test_{name}.py") for name in names} == {
        NEW.format(True).strip()
    }
    shown = project.sq("runs", "show", first.json["runId"], "--json").json
    assert shown["status"] == "completed"


@pytest.mark.slow
def test_branch_per_issue(project, clone, github):
    for title in ("A bug in sums", "How do I add?", "A bug too hard"):
        github.writer.label(github.writer.open_issue(title), "triage")

    def respond(seen):
        if "a request or a question" in seen.prompt:
            return json.dumps({"kind": "bug" if "A bug" in seen.prompt else "question"})
        if len(seen.messages) > 1:
            return "Done."
        return rewrite("test_sums.py", NEW.format("too hard" not in seen.prompt))

    with ModelServer(respond=respond) as model:
        project.env |= model.env() | github.env | {"GITHUB_SERVER_URL": github.url}
        done = project.sq("run", EXAMPLES / "branch-per-issue.yaml", cwd=clone, code=3)

    fixed, asked = done.json["output"]["sorted"]
    assert fixed["pullRequest"].endswith("/4") and len(github.pulls()) == 1
    assert (asked, done.json["output"]["failed"]) == (
        {"number": 2, "kind": "question"},
        [3],
    )
    assert github.git("diff", "--name-only", "main", "fix-1") == "test_sums.py"
    assert git(clone, "branch", "--show-current") == "main"
    assert not git(clone, "status", "--porcelain")


@pytest.mark.slow
def test_upgrade_dependencies(project, clone, github):
    # With no package index here, other commands take the place of uv's.
    outdated = json.dumps([{"name": "rich", "version": "1", "latest_version": "2"}])
    example = (EXAMPLES / "upgrade-dependencies.yaml").read_text()
    project.write(
        example.replace(
            "uv pip list --outdated --format json", f"|\n      echo '{outdated}'"
        )
        .replace("uv lock --upgrade-package", "echo > uv.lock")
        .replace("uv run ", "")
        .replace("HEAD -- .", "HEAD -- . && cat test_it.py && true")
    )
    scores = [40, 90, 70]

    def respond(seen):
        if "Score this" in seen.prompt:
            return json.dumps({"score": int(seen.prompt.split("assert ")[1][:2])})
        if len(seen.messages) > 1:
            return "Done."
        return rewrite("test_it.py", NEW.format(scores.pop()))

    with ModelServer(respond=respond) as model:
        project.env |= model.env() | github.env | {"GITHUB_SERVER_URL": github.url}
        done = project.sq("run", project / "main.yaml", cwd=clone).json

    assert done["output"]["upgraded"] == ["rich"] and not scores
    assert "assert 90" in github.git("show", "upgrade-dependencies:test_it.py")
    assert "Upgraded: rich" in github.pulls()[0]["body"]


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
