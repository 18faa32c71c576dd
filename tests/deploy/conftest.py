"""The server for these tests. `scripts/test-deployed` turns the slow ones on."""

import pytest

from tests.support.doubles import CloudDoor
from tests.support.hosts import IS_FULL, PROXY, Prefect, Site


@pytest.fixture(scope="session")
def prefect(request, tmp_path_factory):
    if IS_FULL:
        folder = tmp_path_factory.mktemp("prefect")
        server = Prefect.start(folder / "server")
        proxy = server.put_behind(PROXY, folder / "proxy") if PROXY else None
        yield server
        if proxy:
            proxy.kill()
        server.service.kill()
    else:
        # The one that the other tests have started already.
        from squadron_gen.server.files import ServerFiles

        url = str(request.getfixturevalue("api").base_url).removesuffix("/api/")
        yield Prefect(url, ServerFiles().password())


@pytest.fixture
def door(prefect):
    with CloudDoor(prefect.url, auth=prefect.auth) as door:
        yield door


@pytest.fixture
def site(tmp_path, prefect):
    site = Site(tmp_path, prefect)
    yield site
    site.end_processes()
