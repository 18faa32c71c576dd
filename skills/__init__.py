"""Agent Skills that ship with the package."""
