"""Fixtures for a repository, the sample project in it, and the agents who work there."""

import os
import shutil
import textwrap
from dataclasses import replace
from pathlib import Path

import pytest

from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.project.library import find_pipeline
from tests.support.builders import Builders
from tests.support.model_server import ModelServer
from tests.support.paths import ROOT
from tests.support.repositories import commit, git
from tests.support.team import Team

SAMPLE = ROOT / "examples" / "sample-project"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    folder = tmp_path / "home"
    folder.mkdir()
    (folder / ".gitconfig").write_text(
        "[user]\nname = Test\nemail = test@example.com\n"
        # Each commit would otherwise start one more process.
        "[maintenance]\nauto = false\n"
    )
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("SQUADRON_STATE_DIR", str(tmp_path / "state"))
    return folder


@pytest.fixture
def plain(tmp_path, home):
    """An empty folder that is in no repository."""
    (tmp_path / "project").mkdir()
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CEILING_DIRECTORIES": str(tmp_path),
    }
    return Workspace(tmp_path / "project", env)


@pytest.fixture
def repo(plain):
    """A repository with no commit and no project documents."""
    git(plain, "init", "-b", "main", "--template=")
    return plain


@pytest.fixture
def sample(plain, tmp_path_factory):
    """The sample project, committed. It is built once, and copied for each test."""
    built = replace(plain, folder=tmp_path_factory.getbasetemp() / "built-sample")
    if not built.folder.exists():
        shutil.copytree(SAMPLE, built.folder)
        git(built, "init", "-b", "main", "--template=")
        commit(built, "Start")
    shutil.copytree(built.folder, plain.folder, dirs_exist_ok=True)
    # The index still describes the files that these were copied from.
    git(plain, "update-index", "--refresh")
    return plain


@pytest.fixture
def team(monkeypatch, short_ca_bundle):
    """Scripted agents, behind every model."""
    agents = Team()
    with ModelServer(respond=agents) as server:
        for name, value in server.env().items():
            monkeypatch.setenv(name, value)
        agents.server = server
        yield agents


@pytest.fixture
def play(sample, team, offline):
    """Runs a built-in pipeline, or a list of steps, on the sample project."""

    def start(pipeline, launch=None, **args):
        if ":" in pipeline:
            head = "name: main\nparams: {slice: '101'}\nmodel: sonnet\nsteps:\n"
            text = head + textwrap.dedent(pipeline)
        else:
            text = find_pipeline(pipeline, sample.folder).read_text()
        return offline(text, args, cwd=str(sample.folder), **(launch or {}))

    return start


@pytest.fixture
def sq(sample, team, project):
    """Runs `squadron` in the sample project, with the test run's own Prefect server."""
    state = Path(os.environ["SQUADRON_TEST_SCRATCH"], "state")
    project.env = os.environ | {"SQUADRON_STATE_DIR": str(state)}
    project.folder = sample.folder
    return project.sq


@pytest.fixture
def builders(team):
    """Puts agents who build whole slices in front of the team."""
    team.server.respond = agents = Builders(team)
    return agents
