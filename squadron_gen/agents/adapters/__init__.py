"""Speak to a provider's API, or to an agent program."""
