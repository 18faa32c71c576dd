"""A deployed pass."""
