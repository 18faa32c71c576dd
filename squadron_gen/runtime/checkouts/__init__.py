"""The folder and the git branch that a run works in, which are part of its state."""
