"""Send an SDK's calls through the proxy that the step's own variables name."""

import os
import urllib.request
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import httpx2

_NAMES = ("all_proxy", "http_proxy", "https_proxy", "no_proxy")


def proxy_options(env: Mapping[str, str], url: str | None) -> dict[str, Any]:
    """For the HTTP client, which by itself reads only this process's variables."""
    own = {
        name.lower().removesuffix("_proxy"): value
        for name, value in env.items()
        if name.lower() in _NAMES and value != os.environ.get(name)
    }
    if not own:
        return {}
    proxies = urllib.request.getproxies() | own
    # A cloud's usual address is not known here, and is never plain HTTP.
    address = urlsplit(url or "https://")
    proxy = proxies.get(address.scheme) or proxies.get("all")
    is_exempt = urllib.request.proxy_bypass_environment(  # type: ignore[attr-defined]
        address.netloc, proxies
    )
    transport = None
    if proxy and not is_exempt:
        whole = proxy if "://" in proxy else f"http://{proxy}"
        transport = httpx2.AsyncHTTPTransport(proxy=whole)
    # As exact as the entry that the process's NO_PROXY may have made, so it wins.
    pattern = f"{address.scheme}://{address.netloc}"
    return {"mounts": {pattern: transport}}
