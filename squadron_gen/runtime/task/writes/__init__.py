"""Hold an agent to the paths that it may write."""
