"""The tools that a model is given."""
