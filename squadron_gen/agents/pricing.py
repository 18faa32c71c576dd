"""Turn token counts into usage, at a model's price if it has one."""

import re
from dataclasses import dataclass

from squadron_gen.agents import catalog
from squadron_gen.agents.catalog import Price
from squadron_gen.agents.protocol import Usage


@dataclass(frozen=True)
class Tokens:
    """What one call used. `input` leaves out the cached tokens."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


def find_price(model: str, profile: str | None = None) -> Price | None:
    """The price on an alias for this model, or else in the table of prices."""
    # Programs put a provider in front of an id, and vendors a date behind it.
    bare = model.partition("/")[2] if profile is None else ""
    names = [model, bare, re.sub(r"-\d{8}$", "", bare or model)]
    for alias in catalog.aliases().entries.values():
        if alias.pricing and alias.model in names and profile in (None, alias.profile):
            return alias.pricing
    prices = catalog.prices()
    return next((prices[name] for name in names if name in prices), None)


def priced(
    tokens: Tokens, model: str, price: Price | None, reported: float | None = None
) -> Usage:
    """Usage at `price`, or else at the cost that the provider `reported`."""
    read = tokens.input + tokens.cache_read + tokens.cache_write
    if price is None:
        unpriced = (model,) if reported is None else ()
        return Usage(read, tokens.output, reported or 0.0, unpriced)
    rates = (
        (tokens.input, price.input),
        (tokens.output, price.output),
        (tokens.cache_read, price.cache_read),
        (tokens.cache_write, price.cache_write),
    )
    cost = sum(count * (price.input if rate is None else rate) for count, rate in rates)
    return Usage(read, tokens.output, cost / 1_000_000)
