"""Make the client for a forge."""

from collections.abc import MutableMapping

from squadron_gen.common.errors import UserError
from squadron_gen.forge import gitea, github
from squadron_gen.forge.client import ForgeClient
from squadron_gen.forge.rest import Cached, Patience, RestApi
from squadron_gen.forge.settings import Location

# For the clients of one process, so that each poll can use the last one's ETags.
_CACHE: dict[str, Cached] = {}


def connect(
    location: Location,
    token: str,
    patience: Patience | None = None,
    cache: MutableMapping[str, Cached] = _CACHE,
) -> ForgeClient:
    """It sends nothing yet."""
    if not (token.isascii() and token.isprintable() and token.split() == [token]):
        raise UserError("the forge's token holds a space or an unusual character")
    headers = {"Authorization": f"Bearer {token}", "User-Agent": "squadron-gen"}
    patience = patience or Patience()
    if location.kind == "gitea":
        api = RestApi(gitea.api_url(location.url), headers, cache, patience, 0)
        return gitea.Gitea(location, api)
    url, headers = github.api_url(location.url), headers | github.HEADERS
    api = RestApi(url, headers, cache, patience, github.WRITE_GAP)
    return github.GitHub(location, api)
