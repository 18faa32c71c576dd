"""Count what a run spends on models, against what it may."""

import threading
from dataclasses import dataclass

from squadron_gen.agents.protocol import Allowance, Usage


@dataclass(frozen=True)
class Budget:
    """What a run may spend before it asks a person. Each approval grants as much again."""

    usd: float | None = None
    tokens: int | None = None

    def __str__(self) -> str:
        usd = [f"${self.usd:g}"] if self.usd else []
        return " or ".join(usd + ([f"{self.tokens:,} tokens"] if self.tokens else []))


class Ledger:
    """Shared by the run's threads. A task on another machine gets a snapshot."""

    def __init__(self, earlier: Usage | None = None) -> None:
        self.budget = Budget()
        self.grants, self._floor = 0, Usage()
        self._total = earlier or Usage()
        self._running: dict[str, Usage] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return Ledger, (self.total,), {"budget": self.budget, "_floor": self._floor}

    def update(self, address: str, so_far: Usage) -> None:
        with self._lock:
            self._running[address] = so_far

    def settle(self, address: str, usage: Usage) -> None:
        with self._lock:
            self._running.pop(address, None)
            self._total += usage

    @property
    def total(self) -> Usage:
        with self._lock:
            return sum(self._running.values(), self._total)

    def grant(self, number: int, spent: Usage) -> None:
        """Start the budget afresh from what had been spent by this approval."""
        with self._lock:
            if number > self.grants:
                self._floor, self.grants = spent, number

    def allowance(self) -> Allowance:
        total, floor = self.total, self._floor
        usd, tokens = self.budget.usd, self.budget.tokens
        return Allowance(
            usd=None if usd is None else usd + floor.cost_usd - total.cost_usd,
            tokens=None if tokens is None else tokens + _tokens(floor) - _tokens(total),
        )


def _tokens(usage: Usage) -> int:
    return usage.input_tokens + usage.output_tokens
