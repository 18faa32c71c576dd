"""The README and the manual print what they show, when followed as they are written."""

import os
import shutil

import pytest
from markdown_it import MarkdownIt

from squadron_gen.server.files import ServerFiles
from tests.support.hosts import BIN, QUICK_START, free_port
from tests.support.manual_reader import Reader, fits
from tests.support.paths import ROOT

FIRST_COMMIT = "git init -q -b main && git add . && git commit -q -m Begin"


@pytest.fixture
def env():
    return os.environ | {
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "GIT_AUTHOR_NAME": "test",
        "GIT_COMMITTER_NAME": "test",
        "EMAIL": "test@example.com",
    }


@pytest.mark.long
def test_tutorial(tmp_path, env, api):
    changes = {
        "http://127.0.0.1:4200": str(api.base_url).removesuffix("/api/"),
        "8765": str(free_port()),
    }
    env["PREFECT_API_AUTH_STRING"] = ServerFiles().password()
    env["PREFECT_WORKER_QUERY_SECONDS"] = "0.5"
    with Reader(tmp_path, env | QUICK_START, changes) as reader:
        reader.follow(ROOT / "docs/getting-started.md")
    # One entry from the local run, and one from the worker's.
    assert (tmp_path / "shop/CHANGELOG.md").read_text() == "Added a changelog.\n" * 2


@pytest.fixture
def reader(tmp_path, env):
    """Stands in a repository with one commit."""
    with Reader(tmp_path, env) as reader:
        start = f"mkdir shop && cd shop && echo 1.3 > VERSION && {FIRST_COMMIT}"
        reader.run(start, "", keeps_running=False)
        yield reader


@pytest.mark.parametrize("name", ["pipelines", "repeating", "testing"])
def test_guides_that_need_no_server(reader, name):
    before = len(reader.commands)
    reader.follow(ROOT / f"docs/guides/{name}.md")
    assert len(reader.commands) > before


@pytest.mark.long
@pytest.mark.parametrize("name", ["approvals", "running"])
def test_guides_with_a_run(api, reader, name):
    reader.follow(ROOT / f"docs/guides/{name}.md")
    assert reader.latest != "latest"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lifecycle", "steps", "branches"])
def test_pages_on_the_sample_project(tmp_path, env, name):
    shutil.copytree(ROOT / "examples/sample-project", tmp_path / "sample")
    with Reader(tmp_path, env) as reader:
        reader.run(f"cd sample && {FIRST_COMMIT}", "", keeps_running=False)
        reader.follow(ROOT / f"docs/squadron/{name}.md")
    assert len(reader.commands) > 1


@pytest.mark.parametrize(
    "page", ["guides/reviewing-changes.md", "reference/squadron-steps.md"]
)
def test_pages_with_a_diagnostic(reader, page):
    reader.follow(ROOT / "docs" / page)
    assert reader.commands[-1].process.returncode == 1


def test_readme(here):
    blocks = MarkdownIt().parse((ROOT / "README.md").read_text())
    shown = {block.info: block.content for block in blocks if block.type == "fence"}
    here.write(shown["yaml"], "issue.yaml")
    here.commit()
    Reader.edit(here / "issue.yaml", shown["diff"].splitlines(True)[1:])
    command, output = shown["console"].removeprefix("$ squadron ").split("\n", 1)
    assert fits(output, here.sq(*command.split()).stdout)


def test_only_times_ids_and_gaps_may_differ():
    assert fits("a (58b8d32a) 0.1s\n...\nz", "a (0123abcd) 12.5s\nb\nc\nz\n")
    assert not fits("2 passed", "1 passed")
    assert not fits("a", "a\nwarning: b")
    assert not fits("a\n...\nz", "a\nb")
