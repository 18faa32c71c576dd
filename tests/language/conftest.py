import pytest

from tests.support.repositories import commit, write
from tests.support.sample_project import home, plain, repo  # noqa: F401


@pytest.fixture
def in_repo(repo, offline):  # noqa: F811
    """As `offline`, in a repository that has one commit."""
    write(repo, "README", "Hello\n")
    commit(repo, "Start")
    return lambda text, **args: offline(text, args, cwd=str(repo.folder))
