"""The tools that a step grants its agent."""
