"""Sets of gates as bits, since each of thousands of steps has one."""

from collections.abc import Iterator
from dataclasses import dataclass

# Shared by all sets, so that those of two versions can be compared.
_BITS: dict[str, int] = {}
_KEYS: list[str] = []


@dataclass(frozen=True)
class GateSet:
    bits: int = 0

    @staticmethod
    def of(*keys: str) -> "GateSet":
        for key in keys:
            if key not in _BITS:
                _BITS[key] = len(_KEYS)
                _KEYS.append(key)
        return GateSet(sum(1 << _BITS[key] for key in set(keys)))

    def __or__(self, other: "GateSet") -> "GateSet":
        return GateSet(self.bits | other.bits) if other.bits else self

    def __sub__(self, other: "GateSet") -> "GateSet":
        return GateSet(self.bits & ~other.bits)

    def __bool__(self) -> bool:
        return bool(self.bits)

    def __contains__(self, key: str) -> bool:
        return key in _BITS and bool(self.bits >> _BITS[key] & 1)

    def __iter__(self) -> Iterator[str]:
        left = self.bits
        while left:
            yield _KEYS[(left & -left).bit_length() - 1]
            left &= left - 1
