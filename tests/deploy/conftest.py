"""The server for these tests. `scripts/test-deployed` turns the slow ones on."""

import os
import subprocess

import pytest

from tests.support.hosts import Prefect, Site

IS_FULL = "SQUADRON_TEST_DEPLOYED" in os.environ


@pytest.fixture(scope="session")
def prefect(request, tmp_path_factory):
    if IS_FULL:
        server = Prefect.start(tmp_path_factory.mktemp("prefect") / "server")
        yield server
        server.service.kill()
    else:
        # The one that the other tests have started already.
        from squadron_gen.server.files import ServerFiles

        url = str(request.getfixturevalue("api").base_url).removesuffix("/api/")
        yield Prefect(url, ServerFiles().password())


@pytest.fixture
def site(tmp_path, prefect):
    site = Site(tmp_path, prefect)
    yield site
    site.end_processes()


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    """A folder of SSH keys. Its `signers` gives `author`'s key a second name too."""
    folder = tmp_path_factory.mktemp("keys")
    for name in ("author", "reviewer", "stranger"):
        options = ["-q", "-t", "ed25519", "-N", "", "-C", name, "-f", folder / name]
        subprocess.run(["ssh-keygen", *options], check=True)
    listed = {"author,alias": "author", "reviewer": "reviewer"}
    rows = (
        f"{who} {(folder / f'{key}.pub').read_text()}" for who, key in listed.items()
    )
    (folder / "signers").write_text("".join(rows))
    return folder
