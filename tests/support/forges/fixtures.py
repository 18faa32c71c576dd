"""`forge` is a new repository, once on each forge. Gitea's turn is a slow test.

Mark a test `private_repository` for one that takes a token to read.
"""

import textwrap

import pytest

from tests.support.forges import TOOLS


@pytest.fixture(scope="session")
def gitea_server():
    from tests.support.forges.gitea import Gitea

    if not TOOLS:
        pytest.skip("run scripts/test-forge")
    with Gitea() as server:
        yield server


def _repository(server, request, monkeypatch):
    is_private = bool(request.node.get_closest_marker("private_repository"))
    repository = server.repository(private=is_private)
    monkeypatch.setenv(repository.variable, repository.bot.token)
    monkeypatch.setattr("squadron_gen.runtime.steps.wait._SETTLING_SECONDS", 0)
    return repository


@pytest.fixture
def gitea(gitea_server, request, monkeypatch, short_ca_bundle):
    return _repository(gitea_server, request, monkeypatch)


@pytest.fixture
def github(tmp_path_factory, request, monkeypatch, short_ca_bundle):
    from tests.support.forges.github_server import GitHub

    monkeypatch.setattr("squadron_gen.forge.github.WRITE_GAP", 0)
    with GitHub(tmp_path_factory.mktemp("github")) as server:
        yield _repository(server, request, monkeypatch)


@pytest.fixture(params=["github", pytest.param("gitea", marks=pytest.mark.slow)])
def forge(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def on_forge(offline, tmp_path):
    """As `offline`, for steps that run in a clone of a repository, which is `run.clone`.

    With `held`, the run waits at a gate before them, so that a test can prepare it.
    """

    def start(repository, steps, args=None, *, top="", held=False):
        if not (clone := tmp_path / "clone").exists():
            repository.writer.clone(clone)
        steps = textwrap.dedent(steps)
        steps = f"- {{id: held, gate: Begin?}}\n{steps}" if held else steps
        text = f"name: main\n{repository.key}\n{top}\nsteps:\n{steps}"
        run = offline(text, args, cwd=str(clone))
        run.clone = clone
        return run

    return start
