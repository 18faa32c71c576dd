"""Aliases, profiles, prices, and the choice of a model for a step."""
