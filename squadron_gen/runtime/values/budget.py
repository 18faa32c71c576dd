"""Count what a run spends on models, against what it and its steps may."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple

from squadron_gen.agents.protocol import Allowance, Usage
from squadron_gen.common.default_budget import UNPRICED_TOKENS_PER_USD

# How often a run at work looks at what the other runs of its deployment have spent.
CHECK_SECONDS = 30


@dataclass(frozen=True)
class Budget:
    """What may be spent before a person is asked. Each approval allows the same amount again."""

    usd: float | None = None
    tokens: int | None = None
    # Counts only the steps that used a model with no price.
    unpriced_tokens: int | None = None

    def __str__(self) -> str:
        limits = (
            self.usd and f"${self.usd:g}",
            self.tokens and f"{self.tokens:,} tokens",
            self.unpriced_tokens and f"{self.unpriced_tokens:,} unpriced tokens",
        )
        return " or ".join(each for each in limits if each)

    def within(self, other: "Budget") -> "Budget":
        """The lower of each limit."""
        pairs = zip(astuple(self), astuple(other), strict=True)
        return Budget(*(min(filter(None, pair), default=None) for pair in pairs))


class Cap(NamedTuple):
    """A budget, and the address of the step that it is for. The run's own is empty."""

    address: str
    budget: Budget

    def covers(self, address: str) -> bool:
        """Every attempt of a container counts."""
        inside = f"{self.address}/", f"{self.address}@"
        return not self.address or f"{address}/".startswith(inside)


def with_cap(caps: Sequence[Cap], new: Cap) -> tuple[Cap, ...]:
    """An address has one gate, so two budgets of one step become one."""
    if all(cap.address != new.address for cap in caps):
        return (*caps, new)
    return tuple(
        (
            Cap(cap.address, cap.budget.within(new.budget))
            if cap.address == new.address
            else cap
        )
        for cap in caps
    )


class BudgetGrant(NamedTuple):
    """The latest approval of a cap, and what had been spent by then."""

    number: int = 0
    spent: Usage = Usage()
    unpriced_tokens: int = 0


class SpentCap(NamedTuple):
    """A deployment's budget is spent, up to the end of its period."""

    why: str
    until: float


class Ledger:
    """Shared by the run's threads. A task on another machine gets a snapshot."""

    def __init__(self, earlier: Iterable[tuple[str, Usage]] = ()) -> None:
        self._settled = list(earlier)
        self._running: dict[str, Usage] = {}
        self._grants: dict[str, BudgetGrant] = {}
        # The `counted_usd` at which this run would use up its deployment's budget.
        self.ceiling: float | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        state = {"_grants": dict(self._grants), "ceiling": self.ceiling}
        return Ledger, (self._entries(),), state

    def update(self, address: str, so_far: Usage) -> None:
        with self._lock:
            self._running[address] = so_far

    def settle(self, address: str, usage: Usage) -> None:
        with self._lock:
            self._running.pop(address, None)
            self._settled += [(address, usage)] if usage != Usage() else []

    def _entries(self) -> list[tuple[str, Usage]]:
        with self._lock:
            return [*self._settled, *self._running.items()]

    @property
    def total(self) -> Usage:
        return sum((usage for _, usage in self._entries()), Usage())

    @property
    def counted_usd(self) -> float:
        """The total cost, with a charge for the models that have no price."""
        unpriced = self.unpriced_tokens(Cap("", Budget()))
        return self.total.cost_usd + unpriced / UNPRICED_TOKENS_PER_USD

    def spent(self, cap: Cap) -> Usage:
        return sum((usage for at, usage in self._entries() if cap.covers(at)), Usage())

    def unpriced_tokens(self, cap: Cap) -> int:
        entries = self._entries()
        return sum(_tokens(u) for at, u in entries if u.unpriced and cap.covers(at))

    def last_grant(self, cap: Cap) -> BudgetGrant:
        return self._grants.get(cap.address, BudgetGrant())

    def grant(self, cap: Cap, grant: BudgetGrant) -> None:
        """Start the budget afresh from what had been spent by this approval."""
        with self._lock:
            if grant.number > self.last_grant(cap).number:
                self._grants[cap.address] = grant

    @property
    def is_at_ceiling(self) -> bool:
        return self.allowance(()).spent

    def is_spent(self, cap: Cap) -> bool:
        return self._left([cap], None).spent

    def allowance(self, caps: Sequence[Cap]) -> Allowance:
        """The least that is left under any of them, or under the ceiling."""
        return self._left(caps, self.ceiling)

    def _left(self, caps: Sequence[Cap], ceiling: float | None) -> Allowance:
        usd = [] if ceiling is None else [round(ceiling - self.counted_usd, 9)]
        tokens = []
        for cap in caps:
            spent, floor = self.spent(cap), self.last_grant(cap).spent
            if cap.budget.usd is not None:
                usd.append(cap.budget.usd + floor.cost_usd - spent.cost_usd)
            if cap.budget.tokens is not None:
                tokens.append(cap.budget.tokens + _tokens(floor) - _tokens(spent))
            if cap.budget.unpriced_tokens is not None:
                used = self.unpriced_tokens(cap) - self.last_grant(cap).unpriced_tokens
                tokens.append(cap.budget.unpriced_tokens - used)
        return Allowance(min(usd, default=None), min(tokens, default=None))


def _tokens(usage: Usage) -> int:
    return usage.input_tokens + usage.output_tokens
