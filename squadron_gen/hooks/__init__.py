"""A project's own checks, run after each action and before a commit."""
