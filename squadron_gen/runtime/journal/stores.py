"""What a journal needs of the place where its records are kept."""

import time
from collections.abc import Collection
from typing import NamedTuple, Protocol

from squadron_gen.common.errors import UserError


class Stored(NamedTuple):
    value: str
    created: float


class Store(Protocol):
    """Nothing is ever deleted, so that a worker needs no right to."""

    is_rate_limited: bool = False
    # How many requests its reads have taken.
    reads: int = 0

    def read(self, prefix: str, without: Collection[str] = ()) -> dict[str, Stored]:
        """`without` are keys that the reader has already."""

    def create(self, key: str, value: str) -> bool:
        """False if the key is taken. Of several racing writers exactly one wins."""


class MemoryStore(Store):
    def __init__(self) -> None:
        self._stored: dict[str, Stored] = {}

    def read(self, prefix: str, without: Collection[str] = ()) -> dict[str, Stored]:
        return {
            key: value
            for key, value in list(self._stored.items())
            if key.startswith(prefix) and key not in without
        }

    def create(self, key: str, value: str) -> bool:
        stored = Stored(value, time.time())
        return self._stored.setdefault(key, stored) is stored

    def delete(self, key: str) -> None:
        self._stored.pop(key, None)


class PrefectUnavailable(UserError):
    """Prefect's API cannot be reached, or refuses a request."""
