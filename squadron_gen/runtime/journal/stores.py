"""What a journal needs of the place where its records are kept."""

import time
from typing import NamedTuple, Protocol

from squadron_gen.common.errors import UserError


class Stored(NamedTuple):
    value: str
    created: float


class Store(Protocol):
    is_rate_limited: bool = False

    def read(self, prefix: str) -> dict[str, Stored]: ...

    def create(self, key: str, value: str) -> bool:
        """False if the key is taken. Of several racing writers exactly one wins."""

    def delete(self, key: str) -> None: ...


class MemoryStore(Store):
    def __init__(self) -> None:
        self._stored: dict[str, Stored] = {}

    def read(self, prefix: str) -> dict[str, Stored]:
        return {k: v for k, v in list(self._stored.items()) if k.startswith(prefix)}

    def create(self, key: str, value: str) -> bool:
        stored = Stored(value, time.time())
        return self._stored.setdefault(key, stored) is stored

    def delete(self, key: str) -> None:
        self._stored.pop(key, None)


class PrefectUnavailable(UserError):
    """Prefect's API cannot be reached, or refuses a request."""
