"""What a run with no `budget` may spend before it asks, by the setting that changes it."""

DEFAULT_BUDGET = {"budget.usd": 25, "budget.unpriced_tokens": 20_000_000}
