"""A run's records, and the stores that keep them."""
