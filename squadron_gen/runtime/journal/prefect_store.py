"""Keep a journal in a flow run's inputs, and say what a failed request means."""

import gc
import string
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TypeVar
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.settings import get_current_settings

from squadron_gen.runtime.journal.stores import PrefectUnavailable, Store, Stored

_PAGE, _CLOUD_PAGE = 5_000, 200
# A database takes some 32,000 values in one query.
_MOST_EXCLUDED = 20_000
_KEY_CHARACTERS = string.ascii_lowercase + string.digits + "-"
_RATE_LIMIT_SECONDS = 900
_LONG_VALUE = 200_000

T = TypeVar("T")


@contextmanager
def reaching(url: object) -> Iterator[None]:
    """Turn a failed request into a message."""
    try:
        yield
    except httpx.HTTPError as error:
        cause = _cause(error)
        raise PrefectUnavailable(f"cannot use Prefect at {url}: {cause}") from error


def _cause(error: httpx.HTTPError) -> str:
    if not isinstance(error, httpx.HTTPStatusError):
        return str(error) or type(error).__name__
    response = error.response
    said = f"it answered {response.status_code} {response.reason_phrase}"
    # A refusal gives its reason; a fault of the server's own only repeats the status.
    reason = " ".join(response.text.split())[:300] if response.is_client_error else ""
    return f"{said}: {reason}" if reason else said


def _past_rate_limit(request: Callable[[], T]) -> T:
    """Prefect's client gives up after five 429s, which would lose a step's result."""
    give_up = time.monotonic() + _RATE_LIMIT_SECONDS
    while True:
        try:
            return request()
        except httpx.HTTPStatusError as error:
            limited = error.response.status_code == httpx.codes.TOO_MANY_REQUESTS
            if not limited or time.monotonic() > give_up:
                raise
            asked = error.response.headers.get("Retry-After", "")
            time.sleep(int(asked) if asked.isdecimal() else 5)


class InputStore(Store):
    def __init__(self, client: SyncPrefectClient | None, run_id: UUID) -> None:
        self._given, self._run_id = client, run_id
        # Only Prefect Cloud takes a key.
        self.is_rate_limited = bool(get_current_settings().api.key)
        self._longest_page = 2

    def __reduce__(self) -> tuple[object, ...]:
        """On another machine, it uses the client of the task that it came with."""
        return (
            InputStore,
            (None, self._run_id),
            {"is_rate_limited": self.is_rate_limited},
        )

    @cached_property
    def _client(self) -> SyncPrefectClient:
        return self._given or get_client(sync_client=True)

    def read(self, prefix: str, without: Collection[str] = ()) -> dict[str, Stored]:
        """In pages. There is no offset, so each request leaves out the keys so far."""
        found: dict[str, Stored] = {}
        known = {key for key in without if key.startswith(prefix)}
        while len(excluded := known | found.keys()) <= _MOST_EXCLUDED:
            page = self._page(prefix, excluded)
            found |= page
            # A server may cap a page at any size, but not below one that it has sent.
            if len(page) < self._longest_page:
                return found
            self._longest_page = len(page)
        for character in _KEY_CHARACTERS:
            found |= self.read(prefix + character, known)
        return found

    def _page(self, prefix: str, excluded: set[str]) -> dict[str, Stored]:
        limit = _CLOUD_PAGE if self.is_rate_limited else _PAGE
        self.reads += 1
        request = partial(self._client.filter_flow_run_input, self._run_id)
        with reaching(self._client.api_url):
            found = _past_rate_limit(partial(request, prefix, limit, excluded))
        return {
            each.key: Stored(
                each.value, each.created.timestamp() if each.created else time.time()
            )
            for each in found
        }

    def create(self, key: str, value: str) -> bool:
        request = partial(self._client.create_flow_run_input, self._run_id, key, value)
        with reaching(self._client.api_url):
            try:
                _past_rate_limit(request)
            except httpx.HTTPStatusError as error:
                if error.response.status_code != httpx.codes.CONFLICT:
                    raise
                return False
        if len(value) > _LONG_VALUE:
            # A request and its response refer to each other, and so keep the body alive.
            gc.collect(0)
        return True
