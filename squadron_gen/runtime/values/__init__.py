"""Plain data: results, addresses, budgets and fingerprints."""
