"""The README and the manual print what they show, when followed as they are written."""

import os

import pytest
from markdown_it import MarkdownIt

from squadron_gen.server.files import ServerFiles
from tests.support.hosts import BIN, QUICK_START, free_port
from tests.support.manual_reader import Reader, fits
from tests.support.paths import ROOT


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


@pytest.mark.long
def test_recipes(tmp_path, env, api):
    with Reader(tmp_path, env) as reader:
        reader.follow(ROOT / "docs/recipes.md")
    assert reader.latest != "latest"


@pytest.mark.parametrize("page", ["policy.md", "squadron-steps.md"])
def test_pages_with_a_diagnostic(tmp_path, env, page):
    with Reader(tmp_path, env) as reader:
        reader.follow(ROOT / "docs" / page)
    assert reader.commands[-1].process.returncode == 1


def test_readme(here):
    blocks = MarkdownIt().parse((ROOT / "README.md").read_text())
    pipeline, diagnostic, diff, flow = [
        block.content for block in blocks if block.info in ("yaml", "console", "python")
    ][:4]

    def check(shown, code):
        command, output = shown.removeprefix("$ squadron ").split("\n", 1)
        done = here.sq(*command.split(), code=code)
        assert done.stderr + done.stdout == output

    here.write(pipeline, "fix.yaml")
    here.commit()
    assert here.sq("compile", "fix.yaml", "--stdout").stdout.endswith(f"\n\n{flow}")
    here.edit("$mend", "$mned", "fix.yaml")
    check(diagnostic, code=1)
    here.write(pipeline.replace("preview:", "onReject: continue, preview:"), "fix.yaml")
    check(diff, code=0)


def test_only_times_ids_and_gaps_may_differ():
    assert fits("a (58b8d32a) 0.1s\n...\nz", "a (0123abcd) 12.5s\nb\nc\nz\n")
    assert not fits("2 passed", "1 passed")
    assert not fits("a", "a\nwarning: b")
    assert not fits("a\n...\nz", "a\nb")
