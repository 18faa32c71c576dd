"""What a run with no `budget` may spend before it asks, by the setting that changes it."""

DEFAULT_BUDGET = {"budget.usd": 25, "budget.unpriced_tokens": 20_000_000}
# Where only dollars are counted, a model with no price is charged at the rate of those two.
UNPRICED_TOKENS_PER_USD = (
    DEFAULT_BUDGET["budget.unpriced_tokens"] / DEFAULT_BUDGET["budget.usd"]
)
