"""Send requests to a forge's API: in pages, with ETags, and within its rate limits."""

import base64
import threading
import time
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import httpx

from squadron_gen.common.durations import describe_duration
from squadron_gen.common.errors import UserError

Query = Mapping[str, str | int]

_REQUEST_SECONDS = 60
# After each failure of a read. Gitea may answer 500 for a moment after a push.
_READ_DELAYS = (0.5, 2, 5)
_UNSTATED_LIMIT_SECONDS = 60
_MOST_CACHED = 1024
_KEPT_HEADERS = ("link", "x-total-count")


class ForgeError(UserError):
    """`status` is that of the reply, or 0 if none came."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Unavailable(ForgeError):
    """The forge is down, out of reach or limiting us. A later try may work."""

    # When a rate limit ends, by this machine's clock.
    until: float | None = None


class Cached(NamedTuple):
    etag: str
    text: str
    headers: Mapping[str, str]


class Patience(NamedTuple):
    """How long a request may wait in all for a rate limit to end, and how it waits."""

    seconds: float = 300
    sleep: Callable[[float], None] = time.sleep


class _Writes:
    """One write at a time, for all the threads of a process."""

    lock = threading.Lock()
    last = -float("inf")


class RestApi:
    """`cache` is by URL. The forge confirms each entry, so it may be shared and stored."""

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        cache: MutableMapping[str, Cached],
        patience: Patience,
        write_gap: float,
    ) -> None:
        self.url, self.patience = url, patience
        self._cache, self._write_gap = cache, write_gap
        self._client = httpx.Client(headers=headers, timeout=_REQUEST_SECONDS)
        # The forge's own time at its latest reply.
        self.now = time.time()

    def close(self) -> None:
        self._client.close()

    def get(self, path: str, query: Query | None = None) -> Any:
        return _parsed(self._read(httpx.URL(self.url + path, params=query)))

    def pages(self, path: str, query: Query, key: str | None = None) -> Iterator[Any]:
        """The items of a list, or of the list under `key`, fetched as they are needed."""
        url, seen = httpx.URL(self.url + path, params=query), 0
        while True:
            response = self._read(url)
            data = _parsed(response)
            items = (data[key] if key else data) or []
            yield from items
            seen += len(items)
            if following := response.links.get("next"):
                # Only its query, so that no reply can send the token elsewhere.
                url = url.copy_with(query=httpx.URL(following["url"]).query)
            elif items and seen < int(response.headers.get("x-total-count", 0)):
                # Some of Gitea's lists give only their length.
                url = url.copy_set_param("page", int(url.params.get("page", 1)) + 1)
            else:
                return

    def text(self, url: str) -> str:
        return self._send("GET", httpx.URL(url), is_safe=True).text

    def probe(self, url: str) -> None:
        """Read from the forge's git service, which takes the token as a password."""
        token = self._client.headers["Authorization"].split()[-1]
        login = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        headers = {"Authorization": f"Basic {login}", "Accept": "*/*"}
        self._send("GET", httpx.URL(url), headers=headers, is_safe=True)

    def ask(self, url: str, body: object) -> Any:
        """A POST that changes nothing."""
        return _parsed(self._send("POST", httpx.URL(url), body, is_safe=True))

    def write(self, method: str, path: str, body: object) -> Any:
        """It is sent again only if it was refused, since a lost one may have been done."""
        with _Writes.lock:
            if (early := _Writes.last + self._write_gap - time.monotonic()) > 0:
                self.patience.sleep(early)
            try:
                response = self._send(method, httpx.URL(self.url + path), body)
            finally:
                _Writes.last = time.monotonic()
        return _parsed(response) if response.content else None

    def _read(self, url: httpx.URL) -> httpx.Response:
        cached = self._cache.get(str(url))
        condition = {"If-None-Match": cached.etag} if cached else {}
        response = self._send("GET", url, headers=condition, is_safe=True)
        if cached and response.status_code == httpx.codes.NOT_MODIFIED:
            return httpx.Response(
                200, text=cached.text, headers=cached.headers, request=response.request
            )
        if (etag := response.headers.get("etag")) and not _may_grow(url, response):
            for oldest in list(self._cache)[: -_MOST_CACHED + 1]:
                self._cache.pop(oldest, None)
            entry = Cached(etag, response.text, _paging_headers(response))
            self._cache[str(url)] = entry
        return response

    def _send(
        self,
        method: str,
        url: httpx.URL,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        *,
        is_safe: bool = False,
    ) -> httpx.Response:
        delays = list(_READ_DELAYS) if is_safe else []
        left = self.patience.seconds
        while True:
            try:
                return self._send_once(method, url, body, headers)
            except Unavailable as error:
                if error.until:
                    delay = max(1, error.until - time.time())
                elif delays:
                    delay = delays.pop(0)
                else:
                    raise
                if delay > left:
                    raise
            left -= delay
            self.patience.sleep(delay)

    def _send_once(
        self,
        method: str,
        url: httpx.URL,
        body: object,
        headers: Mapping[str, str] | None,
    ) -> httpx.Response:
        try:
            # A write that followed a redirect would arrive as a GET, and seem done.
            response = self._client.request(
                method,
                url,
                json=body,
                headers=headers,
                follow_redirects=method == "GET",
            )
        except httpx.RequestError as error:
            cause = str(error) or type(error).__name__
            raise Unavailable(f"cannot reach {self.url}: {cause}") from None
        with suppress(KeyError, ValueError):
            self.now = parsedate_to_datetime(response.headers["date"]).timestamp()
        if response.is_success or response.status_code == httpx.codes.NOT_MODIFIED:
            return response
        raise self._error(method, url, response)

    def _error(
        self, method: str, url: httpx.URL, response: httpx.Response
    ) -> ForgeError:
        status = response.status_code
        said = f"{url.host} answered {status} to {method} {url.path}"
        message = f"{said}: {_reason(response)}"
        if (seconds := self._limited_for(response)) is not None:
            wait = describe_duration(round(seconds))
            error = Unavailable(f"{message}. Its rate limit ends in {wait}", status)
            error.until = time.time() + seconds
            return error
        if response.is_server_error:
            return Unavailable(message, status)
        if response.is_redirect:
            message = (
                f'{said}; if the repository has moved, change "forge" or the remote'
            )
        elif status == httpx.codes.UNAUTHORIZED:
            message += ". The token is wrong, or has expired"
        return ForgeError(message, status)

    def _limited_for(self, response: httpx.Response) -> float | None:
        """In seconds. None if the reply is no rate limit."""
        status, headers = response.status_code, response.headers
        if status not in (httpx.codes.FORBIDDEN, httpx.codes.TOO_MANY_REQUESTS):
            return None
        if (after := headers.get("retry-after", "")).isdecimal():
            return int(after)
        reset = headers.get("x-ratelimit-reset", "")
        if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
            return max(0, int(reset) - self.now)
        is_limit = status != httpx.codes.FORBIDDEN or "rate limit" in response.text
        return _UNSTATED_LIMIT_SECONDS if is_limit else None


def _paging_headers(response: httpx.Response) -> dict[str, str]:
    headers = response.headers
    return {name: headers[name] for name in _KEPT_HEADERS if name in headers}


def _may_grow(url: httpx.URL, response: httpx.Response) -> bool:
    """Whether it is a full last page, whose ETag stays as it is when another begins."""
    if "next" in response.links or "per_page" not in url.params:
        return False
    data = _parsed(response)
    return isinstance(data, list) and len(data) >= int(url.params["per_page"])


def _parsed(response: httpx.Response) -> Any:
    try:
        return response.json()
    except ValueError:
        raise ForgeError(
            f"{response.url.copy_with(query=None)} did not answer as a forge does; check"
            ' "kind" and "url" under "forge"'
        ) from None


def _reason(response: httpx.Response) -> str:
    try:
        data = response.json()
        details = (
            each.get("message") or each.get("code") if isinstance(each, dict) else each
            for each in data.get("errors") or ()
        )
        reason = "; ".join(filter(None, [data.get("message"), *details]))
    except (ValueError, AttributeError, TypeError):
        reason = ""
    return reason.strip().rstrip(".") or response.reason_phrase
