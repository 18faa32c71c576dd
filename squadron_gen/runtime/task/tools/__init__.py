"""The tools and MCP servers that a pipeline gives its agents."""
