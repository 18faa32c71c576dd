"""`squadron test --live --against`, with real git and a scripted model."""

import json
import shutil
from pathlib import Path

import pytest

from squadron_gen.testing.copies import ProjectCopy
from tests.support.hosts import git
from tests.support.model_server import Fail, ModelServer, call
from tests.support.paths import ROOT

PIPELINE = """\
name: main
agent: anthropic
args: {n: {required: true}}
steps:
  - {id: sort, spawn: {task: {file: prompt.md}, model: sonnet}}
"""
TESTS = """\
pipeline: main.yaml
tests:
  - {name: sorts, cases: cases.jsonl, minPassRate: 0.5}
"""
AGAINST = "test", "--live", "--against", "HEAD", "--json"


def write_cases(here, values):
    cases = ({"args": {"n": n}, "assert": {"output": "yes"}} for n in values)
    here.write("\n".join(map(json.dumps, cases)), "cases.jsonl")


@pytest.fixture
def model(here, monkeypatch, tmp_path_factory):
    """It answers yes if a case's value names the version that asks."""
    monkeypatch.setenv("SQUADRON_STATE_DIR", str(tmp_path_factory.mktemp("state")))
    here.write(PIPELINE)
    here.write("old ${args.n}", "prompt.md")
    here.commit()
    here.write("new ${args.n}", "prompt.md")
    here.write(TESTS, "main.test.yaml")

    def respond(seen):
        version, value = seen.prompt.split(" ", 1)
        if f"{version}:down" in value:
            return Fail(401, "no such key")
        return "yes" if version in value else "no"

    with ModelServer(respond=respond) as server:
        for name, value in server.env().items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.mark.parametrize(
    ("values", "counts", "verdict", "code"),
    [
        (["new"] * 6, (6, 0, 0), "better", 0),
        (["new", "old", "old new", "neither"], (1, 1, 2), "cannot tell", 0),
    ],
)
def test_the_report(here, model, values, counts, verdict, code):
    write_cases(here, values)
    before = here.files()
    done = here.sq(*AGAINST, "--model", "haiku", code=code)
    assert done.json["against"] == dict(
        zip(("better", "worse", "same"), counts, strict=True)
    )
    assert done.json["comparison"]["verdict"] == verdict
    assert f"Verdict: {verdict}" in done.stderr and here.files() == before
    assert "better  sorts: line 1: from 0 of 1 to 1 of 1" in done.stderr
    assert all("haiku" in seen.model for seen in model.requests)
    now, earlier = (done.json["comparison"][side] for side in ("now", "before"))
    assert now["passRate"] == sum("new" in each for each in values) / len(values)
    assert now["usage"]["inputTokens"] == 100 * len(values)
    assert now["usage"]["costUsd"] == earlier["usage"]["costUsd"] > 0


def test_worse_fails_even_where_the_pass_rate_would_do(here, model):
    write_cases(here, ["old"] * 6)
    here.edit("0.5", "0", "main.test.yaml")
    done = here.sq(*AGAINST, code=1)
    assert (done.json["failed"], done.json["comparison"]["pValue"]) == (0, 2 / 64)


def test_a_version_whose_model_never_answers_is_not_beaten(here, model):
    write_cases(here, ["new old:down", "new old"])
    done = here.sq(*AGAINST)
    assert done.json["against"] == {"better": 0, "worse": 0, "same": 1}
    assert "left out  sorts: line 1: a version got no answer" in done.stderr


def test_nor_is_one_that_the_budget_never_reached(here, model):
    write_cases(here, ["new old"] * 2)
    done = here.sq(*AGAINST, "--budget", 0.00001, code=1)
    assert set(done.json["against"].values()) == {0} and len(model.requests) == 1
    assert "left out  2 case(s): the --budget was spent" in done.stderr


def test_a_failed_try_leaves_its_transcript(here, model, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "made-up-4821")
    write_cases(here, ["x"])
    here.write("A fixture, with made-up-4821", "notes.txt")
    model.respond = None
    model.queue(call("read", path="notes.txt"), call("read", path="cases.jsonl"), "no")
    done = here.sq("test", "--live", "--json", code=1)
    (path,) = done.json["tests"][0]["cases"][0]["transcripts"]
    text = Path(path).read_text()
    assert f"transcript of line 1: {path}" in done.stderr
    assert "new x" in text and "A fixture, with ***" in text and "made-up" not in text
    assert '"assert"' not in model.requests[-1].text


def test_each_version_has_its_own_files_and_both_have_the_cases(here, model):
    look = "  - {id: look, run: 'cat version ${args.n}; git log --all --format=%s'}\n"
    here.write(PIPELINE + look)
    here.write("1\n", "version")
    here.commit()
    here.write("2\n", "version")
    here.write("input\n", "data/new.txt")
    here.commit()
    here.edit("minPassRate: 0.5", "mode: integration", "main.test.yaml")
    case = {
        "args": {"n": "data/new.txt"},
        "assert": {"output": "2\ninput" + "\nnext" * 3},
    }
    here.write(json.dumps(case), "cases.jsonl")
    done = here.sq("test", "--live", "--against", "HEAD~", "--json")
    (path,) = done.json["tests"][0]["cases"][0]["before"]["transcripts"]
    assert r'actual:   "1\ninput\nnext\nnext"' in Path(path).read_text()


def test_an_edit_to_the_conventions_is_compared_too(here, model):
    write_cases(here, ["x"])
    here.write("Be agreeable", "AGENTS.md")
    model.respond = lambda seen: "yes" if "agreeable" in str(seen.body) else "no"
    assert here.sq(*AGAINST).json["against"]["better"] == 1


def test_what_cannot_be_compared_is_named(here, model):
    write_cases(here, ["new"])
    said = here.sq("test", "--live", "--against", "nope", code=1).stderr
    assert 'git has no commit "nope"' in said and not model.requests
    assert "go with --live" in here.sq("test", "--against", "HEAD", code=1).stderr
    # The earlier version would really run a command that its mock no longer names.
    here.write(PIPELINE + "  - {id: before, run: touch ran}")
    here.commit()
    here.edit("id: before", "id: after")
    mocked = "mode: integration, mocks: {run: {after: {output: 'yes'}}}"
    here.edit("minPassRate: 0.5", mocked, "main.test.yaml")
    done = here.sq(*AGAINST, code=1)
    assert 'it needs the step "after"' in done.stderr and done.json["passed"] == 1


def test_a_copy_has_no_later_commit_under_any_name(here, tmp_path_factory):
    here.write("1", "file")
    here.commit()
    here.git("tag", "-am", "First", "v1")
    first = here.git("rev-parse", "HEAD").strip()
    here.write("the answer", "file")
    here.commit()
    here.git("tag", "v2")
    here.git("update-ref", "refs/remotes/origin/main", "HEAD")
    here.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/main")
    here.git("switch", "-qc", "work", first)
    here.write("stashed", "file")
    here.git("stash", "-q")
    for commit in None, first:
        with ProjectCopy(tmp_path_factory.mktemp("copy"), commit).for_try() as root:
            objects = git(root, "cat-file", "--batch-all-objects", "--batch-check")
            kinds = sorted(line.split()[1] for line in objects.splitlines())
            assert kinds == ["blob", "commit", "tag", "tree"]
            assert git(root, "rev-parse", "main", "origin/HEAD").split() == [first] * 2
            assert git(root, "status", "--short", "--branch") == "## work"


def test_a_copy_keeps_links_and_shields_what_they_lead_to(here, tmp_path_factory):
    (outside := tmp_path_factory.mktemp("outside") / "notes").write_text("mine")
    here.write("Use tabs", "docs/style.md")
    (here / "CLAUDE.md").symlink_to(here / "docs/style.md")
    (here / "AGENTS.md").symlink_to(outside)
    here.git("init", "-q")
    with ProjectCopy(tmp_path_factory.mktemp("copy")).for_try() as root:
        assert (root / "CLAUDE.md").resolve() == root / "docs/style.md"
        assert not (root / "AGENTS.md").resolve().is_relative_to(root)
        (root / "AGENTS.md").write_text("changed")
    assert outside.read_text() == "mine"


def test_a_shallow_clone_can_be_copied(here, tmp_path_factory, monkeypatch):
    for text in "12":
        here.write(text, "file")
        here.commit()
    clone = tmp_path_factory.mktemp("clone")
    here.git("clone", "-q", "--depth=1", here.folder.as_uri(), str(clone))
    monkeypatch.chdir(clone)
    with ProjectCopy(tmp_path_factory.mktemp("copy")).for_try([Path("file")]) as root:
        assert git(root, "log", "--format=%s") == "next"
        assert not (root / "file").exists() and not git(root, "status", "--short")


def test_the_example(here, model):
    for name in "label-issue.yaml", "prompts/label-issue.md":
        here.write((ROOT / "examples" / name).read_text(), name)
    shutil.copytree(ROOT / "examples/tests", here / "tests")
    here.commit()
    here.edit("Label", "With care, label", "prompts/label-issue.md")
    model.respond = lambda seen: json.dumps(
        {"label": "feature" if "With care" in seen.prompt else "bug"}
    )
    done = here.sq(*AGAINST, "tests/label-issue.test.yaml", "-k", "wish ")
    assert done.json["against"] == {"better": 2, "worse": 0, "same": 0}
