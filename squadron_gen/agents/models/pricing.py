"""Turn token counts into usage, at a model's price if it has one."""

import re
from dataclasses import dataclass

from squadron_gen.agents.models import catalog
from squadron_gen.agents.models.catalog import Price
from squadron_gen.agents.protocol import Usage
from squadron_gen.common.values import Json, int_at


@dataclass(frozen=True)
class Tokens:
    """What one call used. `input` leaves out the cached tokens."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    @property
    def read(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @classmethod
    def counted(cls, usage: Json, *paths: str) -> "Tokens":
        """From JSON, given the path to each count in the order of the fields."""
        return cls(*(int_at(usage, path) for path in paths))


def find_price(model: str, profile: str | None = None) -> Price | None:
    """The price on an alias for this model, or else in the table of prices."""
    # Programs put a provider in front of an id, and vendors a date behind it.
    bare = model.partition("/")[2] if profile is None else ""
    names = [model, bare, re.sub(r"-\d{8}$", "", bare or model)]
    for alias in catalog.aliases().entries.values():
        if alias.pricing and alias.model in names and profile in (None, alias.profile):
            return alias.pricing
    if profile == "local":
        return Price(input=0, output=0)
    prices = catalog.prices()
    return next((prices[name] for name in names if name in prices), None)


def usage_of(
    tokens: Tokens, model: str, price: Price | None, reported: float | None = None
) -> Usage:
    """Usage at the cost that the provider `reported`, or else at `price`."""
    read = tokens.read
    # Programs report a cost of zero for a model that they have no price for.
    if reported:
        return Usage(read, tokens.output, reported)
    if price is None:
        return Usage(read, tokens.output, unpriced=(model,))
    rates = price.long if price.long and read > price.long.over else price
    items = (
        (tokens.input, rates.input),
        (tokens.output, rates.output),
        (tokens.cache_read, rates.cache_read),
        (tokens.cache_write, rates.cache_write),
    )
    cost = sum(count * (rates.input if rate is None else rate) for count, rate in items)
    return Usage(read, tokens.output, cost / 1_000_000)
