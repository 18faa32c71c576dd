"""Jinja templates for generated modules."""
