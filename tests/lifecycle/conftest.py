import os
import shutil
from pathlib import Path

import pytest

from squadron_gen.lifecycle.workspace import Workspace
from tests.lifecycle.support import commit, git

SAMPLE = Path(__file__).parents[2] / "examples" / "sample-project"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    folder = tmp_path / "home"
    folder.mkdir()
    (folder / ".gitconfig").write_text(
        "[user]\nname = Test\nemail = test@example.com\n"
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
def sample(repo):
    """The sample project, committed."""
    shutil.copytree(SAMPLE, repo.folder, dirs_exist_ok=True)
    commit(repo, "Start")
    return repo
